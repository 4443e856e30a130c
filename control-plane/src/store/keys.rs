//! The registry's encrypted keyring, and who uses its keys.

use sqlx::{query, query_as};

use super::{Executor, Result};

#[derive(sqlx::FromRow)]
pub struct SealedKeyring {
    pub keyring_id: String,
    pub keyring: Vec<u8>,
}

/// Counts of the sidecars whose anchors are out of date.
pub struct Outdated {
    pub with_lease: i64,
    pub without_lease: i64,
}

#[derive(sqlx::FromRow)]
pub struct ProfileLease {
    pub profile: String,
    pub lease_seconds: i32,
}

/// Adds the registry's row if there is none, and locks it until the transaction ends. A new row has no keyring.
pub async fn lock_or_create(db: impl Executor<'_>) -> Result<Option<SealedKeyring>> {
    let sql = "
        INSERT INTO registry DEFAULT VALUES
        ON CONFLICT (only_row)
        DO UPDATE SET only_row = true
        RETURNING keyring_id, keyring";
    let row = query_as(sql);
    let (keyring_id, keyring): (String, Option<Vec<u8>>) = row.fetch_one(db).await?;
    Ok(keyring.map(|keyring| SealedKeyring { keyring_id, keyring }))
}

pub async fn read(db: impl Executor<'_>) -> Result<SealedKeyring> {
    Ok(query_as("SELECT keyring_id, keyring FROM registry")
        .fetch_one(db)
        .await?)
}

pub async fn write(db: impl Executor<'_>, sealed: SealedKeyring) -> Result<()> {
    query("UPDATE registry SET keyring = $1, keyring_id = $2")
        .bind(sealed.keyring)
        .bind(sealed.keyring_id)
        .execute(db)
        .await?;
    Ok(())
}

/// Counts the unrevoked sidecars whose anchors are older than `serial`.
pub async fn count_outdated(db: impl Executor<'_>, serial: u64) -> Result<Outdated> {
    let sql = "
        SELECT count(*) FILTER (WHERE leased), count(*) FILTER (WHERE NOT leased)
        FROM fleet
        WHERE anchors < $1 AND revoked_at IS NULL";
    let counts = query_as(sql);
    let (with_lease, without_lease) = counts.bind(serial.cast_signed()).fetch_one(db).await?;
    Ok(Outdated {
        with_lease,
        without_lease,
    })
}

/// The profiles that list this server, and so hold keys for its tokens.
pub async fn profiles_listing(db: impl Executor<'_>, server: &str) -> Result<Vec<ProfileLease>> {
    let sql = "
        SELECT profile, lease_seconds
        FROM policies
        JOIN profiles f ON f.name = profile
        WHERE spec -> 'servers' ? $1 OR profile IN (SELECT profile FROM canaries c WHERE c.spec -> 'servers' ? $1)
        ORDER BY 1";
    let profiles = query_as(sql);
    Ok(profiles.bind(server).fetch_all(db).await?)
}
