//! The people who have joined machines, and what those machines report.

use picket_domain::actor::Actor;
use picket_domain::error::{Error, Result};
use picket_domain::model::{DirectQuery, DirectReport, Page, Paging, PersonRevoked, PersonView};
use picket_domain::text::sanitize;
use picket_proto::laptop::{DirectServer, MAX_DIRECT_SERVERS, Owner};
use picket_proto::names::Caller;
use picket_proto::policy::{Disconnect, Target};

use super::id_tokens::is_usable_name;
use super::{Authorized, Service, can, log};
use crate::keys::authority::Sidecar;
use crate::store::{self, Executor};

const MAX_INVENTORY_BYTES: usize = 1 << 20;

fn is_disconnected(disconnects: &[Disconnect], person: &str) -> bool {
    let own = Caller::of(person, None, None);
    disconnects
        .iter()
        .any(|disconnect| matches!(&disconnect.target, Target::Caller { caller } if own.is_named(caller)))
}

pub(super) async fn require_unrevoked(db: impl Executor<'_>, owner: &Owner) -> Result<()> {
    if is_disconnected(&store::disconnects::active(db).await?, &owner.name) {
        return Err(Error::Forbidden(format!(
            "{} has been cut off from Picket; ask whoever runs it",
            owner.name
        )));
    }
    Ok(())
}

fn sanitized(server: DirectServer) -> DirectServer {
    let clean = |text: String| format!("{:.200}", sanitize(&text));
    DirectServer {
        client: clean(server.client),
        name: clean(server.name),
        host: server.host.map(clean),
        program: server.program.map(clean),
        package: server.package.map(clean),
        version: server.version.map(clean),
    }
}

impl Service {
    pub async fn people(&self, paging: &Paging, _: &Authorized<can::View>) -> Result<Page<PersonView>> {
        let mut people = store::laptops::people(&self.pool, paging.after(), paging.rows()).await?;
        let disconnects = store::disconnects::active(&self.pool).await?;
        for person in &mut people {
            person.is_revoked = is_disconnected(&disconnects, &person.name);
        }
        Ok(paging.page(people, |person| person.name.clone()))
    }

    /// Disconnects the person as a caller, which also keeps them from joining, and shuts their machines out.
    pub async fn revoke_person(&self, name: &str, actor: &Authorized<can::Respond>) -> Result<PersonRevoked> {
        if !is_usable_name(name) {
            return Err(Error::Invalid(
                "that is not a person's name; see `picket person list`".into(),
            ));
        }
        let name = name.to_lowercase();
        let mut change = self.change(actor).await?;
        let caller = Caller::of(&name, None, None).as_str().to_owned();
        change.disconnect(Target::Caller { caller }).await?;
        for id in store::laptops::revoke_machines(change.db(), &name).await? {
            change.log(log::entry("revoke", "sidecar", &id)).await?;
        }
        let machines = store::laptops::machines(change.db(), &name).await?;
        let revision = change.commit().await?.revision;
        Ok(PersonRevoked { revision, machines })
    }

    pub async fn record_leaving(&self, sidecar: &Sidecar) -> Result<()> {
        let Some(owner) = &sidecar.owner else { return Ok(()) };
        let mut transaction = store::begin(&self.pool).await?;
        store::laptops::mark_left(&mut *transaction, &sidecar.id).await?;
        let actor = Actor {
            name: owner.name.clone(),
            ..Actor::default()
        };
        log::entry("leave", "sidecar", &sidecar.id)
            .write(&mut *transaction, &actor)
            .await?;
        Ok(transaction.commit().await?)
    }

    /// Only a joined machine's is kept.
    pub async fn report_direct_servers(&self, sidecar: &Sidecar, json: &str) -> Result<()> {
        if sidecar.owner.is_none() || json.len() > MAX_INVENTORY_BYTES {
            return Ok(());
        }
        let Ok(servers) = serde_json::from_str::<Vec<DirectServer>>(json) else {
            tracing::warn!("sidecar {} sent a list of servers that cannot be read", sidecar.id);
            return Ok(());
        };
        let servers: Vec<_> = servers.into_iter().take(MAX_DIRECT_SERVERS).map(sanitized).collect();
        Ok(store::laptops::upsert_direct(&self.pool, &sidecar.id, &servers).await?)
    }

    pub async fn direct_servers(
        &self,
        search: &DirectQuery,
        paging: &Paging,
        _: &Authorized<can::View>,
    ) -> Result<Page<DirectReport>> {
        let person = search.person.as_deref();
        let reports = store::laptops::direct(&self.pool, person, paging.after(), paging.rows()).await?;
        Ok(paging.page(reports, |report| report.sidecar.clone()))
    }
}
