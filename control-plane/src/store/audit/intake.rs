//! Stores each audit record once.

use std::collections::BTreeSet;

use picket_proto::audit::{BadBatch, Batch, Fresh, Head};
use picket_proto::grpc::Signed;
use picket_proto::policy::Millis;
use picket_proto::signing;
use picket_proto::time::Time;
use sqlx::{Connection, PgConnection, query, query_as};

use crate::authority::Sidecar;
use crate::error::{Error, Result};
use crate::store::{Store, revoked, tidy_id};
use crate::trail::{Columns, Owner, Seal, week_of};

pub struct Stored {
    /// The last record of the chain that is now in Postgres.
    pub through: u64,
    pub added: u64,
}

/// Little enough work for a disconnect not to notice it.
const RECORDS_PER_PIECE: usize = 200;
const DAY: Millis = 86_400_000;
const COPY: &str =
    "COPY audit_records (chain, seq, at, hash, body, call_id, decision, server, tool, caller, defence, access,
    scope, approved, whole, identity, shadowed, terms) FROM STDIN (FORMAT csv)";

/// A batch, ready to be written.
#[derive(Default)]
struct Filing {
    /// CSV, for one `COPY` each.
    pieces: Vec<Vec<u8>>,
    weeks: BTreeSet<Millis>,
    closed: Vec<Seal>,
    first_at: Option<Millis>,
}

fn array(items: Option<Vec<impl ToString>>) -> Option<String> {
    items.map(|items| format!("{{{}}}", items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")))
}

fn file(
    chain: i64,
    seal: &mut Seal,
    Fresh { mut after, records }: Fresh<'_>,
    bounds: (Millis, Millis),
) -> csv::Result<Filing> {
    let mut filing = Filing::default();
    for piece in records.chunks(RECORDS_PER_PIECE) {
        let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(filing.pieces.push_mut(Vec::new()));
        for &(head, body) in piece {
            let (time, it) = Columns::of(body);
            let (at, closed) = seal.add(std::mem::replace(&mut after, head), head, time, bounds);
            filing.closed.extend(closed);
            filing.weeks.insert(week_of(at));
            filing.first_at.get_or_insert(at);
            csv.serialize((
                (chain, head.seq, Time::from_millis(at), ["\\x", &hex::encode(head.hash)].concat(), body),
                [it.call_id, it.decision, it.server, it.tool, it.caller, it.defence, it.access, it.scope],
                (it.approved, it.whole, it.identity.map(|who| who.to_string()), array(it.shadowed), array(it.terms)),
            ))?;
        }
        csv.flush()?;
    }
    Ok(filing)
}

async fn close(db: &mut PgConnection, chain: i64, signed: Signed, last_at: Millis) -> Result<()> {
    let close =
        query("INSERT INTO audit_spans (chain, statement, signature, last_at) VALUES ($1, $2, $3, $4::timestamptz)");
    close
        .bind(chain)
        .bind(signed.statement)
        .bind(signed.signature)
        .bind(Time::from_millis(last_at).exact())
        .execute(db)
        .await?;
    Ok(())
}

impl Store {
    /// `turn` is waited for before each piece of work. The chain's row is locked throughout, so of two replicas that are
    /// sent one batch, the second finds it stored.
    pub async fn store_audit<Turn: Future<Output = ()>>(
        &self,
        sidecar: &Sidecar,
        batch: &Batch,
        turn: impl Fn() -> Turn,
    ) -> Result<Stored> {
        let (mut db, ()) = (self.pool.acquire().await?, turn().await);
        let owner =
            Owner { sidecar: sidecar.id.clone(), profile: sidecar.profile.to_string(), chain: tidy_id(&batch.chain) };
        let mut transaction = db.begin().await?;
        let locked = query_as(
            "INSERT INTO audit_chains AS c (sidecar, profile, chain, seq)
             SELECT $1, $2, $3, 0 WHERE NOT EXISTS (SELECT FROM sidecars WHERE id = $1 AND revoked_at IS NOT NULL)
             ON CONFLICT (sidecar, chain) DO UPDATE SET seq = c.seq
             RETURNING id, statement, signature, (extract(epoch FROM now()) * 1000)::bigint",
        );
        let locked =
            locked.bind(&owner.sidecar).bind(&owner.profile).bind(&owner.chain).fetch_optional(&mut *transaction);
        let (chain, statement, signature, now): (i64, Option<String>, Option<Vec<u8>>, Millis) =
            locked.await?.ok_or_else(revoked)?;
        let signed = statement.map(|statement| Signed { statement, signature: signature.unwrap_or_default() });
        let mut seal = self.open_seal(&mut transaction, chain, owner, signed).await?;
        let (before, mut earliest) = (seal.last, now - self.retention());
        // Another replica may keep less. None keeps less than a day, so this is seldom asked.
        if seal.last_at < now - DAY && !batch.records.is_empty() {
            earliest = earliest.max(self.horizon(&mut *transaction).await?);
        }
        let (after, added, filing) = tokio::task::block_in_place(|| {
            let fresh = batch.beyond(before).map_err(|bad| match bad {
                BadBatch::Altered(_) => Error::Invalid(bad.to_string()),
                BadBatch::Forked(_) => Error::Conflict(bad.to_string()),
            })?;
            let (after, added) = (fresh.after, fresh.records.len() as u64);
            let filing =
                file(chain, &mut seal, fresh, (earliest, now)).map_err(|error| Error::Internal(error.to_string()))?;
            Ok::<(Head, _, _), Error>((after, added, filing))
        })?;
        if added == 0 {
            transaction.rollback().await?;
            return Ok(Stored { through: before.seq, added });
        }
        let authority = self.authority();
        for closed in &filing.closed {
            close(&mut transaction, chain, authority.signer.sign(closed), closed.last_at).await?;
        }
        let (Signed { statement, signature }, exact) =
            (authority.signer.sign(&seal), |at: Millis| Time::from_millis(at).exact());
        let advance = query(
            "WITH advanced AS (UPDATE audit_chains SET (seq, statement, signature) = ($2, $3, $4) WHERE id = $1),
             gap AS (INSERT INTO audit_gaps SELECT $1, $5, $6::timestamptz WHERE $5 > 0)
             SELECT audit_open_week(week::timestamptz) FROM unnest($7::text[]) week",
        );
        let advance = advance.bind(chain).bind(seal.last.seq.cast_signed()).bind(statement).bind(signature);
        let advance = advance.bind((after.seq - before.seq).cast_signed()).bind(filing.first_at.map(exact));
        advance.bind(filing.weeks.into_iter().map(exact).collect::<Vec<_>>()).execute(&mut *transaction).await?;
        for piece in filing.pieces {
            turn().await;
            let mut copy = transaction.copy_in_raw(COPY).await?;
            copy.send(piece).await?;
            copy.finish().await?;
        }
        transaction.commit().await?;
        Ok(Stored { through: seal.last.seq, added })
    }

    /// A seal that is not the registry's is never signed over, which would make it good. It is kept, and marked.
    async fn open_seal(&self, db: &mut PgConnection, chain: i64, owner: Owner, signed: Option<Signed>) -> Result<Seal> {
        let Some(signed) = signed else { return Ok(Seal { owner, ..Seal::default() }) };
        let open = |keys: &[signing::PublicKey]| {
            signing::open::<Seal>(keys, &signed).ok().filter(|it| it.owner == owner && !it.is_closed)
        };
        if let Some(seal) = open(&self.authority().every_key) {
            return Ok(seal);
        }
        if let Some(seal) = open(&self.read_authority(&mut *db).await?.every_key) {
            return Ok(seal);
        }
        tracing::error!(
            "the seal of the audit records of sidecar {} is not this registry's; run `picket audit verify`",
            owner.sidecar
        );
        let last = signing::unchecked::<Seal>(&signed).map(|claimed| claimed.last).unwrap_or_default();
        close(db, chain, signed, Time::now().millis()).await?;
        Ok(Seal { follows_forgery: true, ..Seal { owner, last, ..Seal::default() }.successor() })
    }
}
