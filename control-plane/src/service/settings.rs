//! Shows the registry's settings, and changes the one that is stored: the sidecar's address.

use picket_domain::actor::Actor;
use picket_domain::error::{Error, Result};
use picket_domain::model::Settings;
use picket_domain::registry::listing::DEFAULT_SIDECAR_URL;
use serde_json::json;
use url::Url;

use super::{Authorized, Service, can, log};
use crate::store;

fn http_origin(url: &str) -> Result<String> {
    match Url::parse(url) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url.origin().ascii_serialization()),
        _ => Err(Error::Invalid(
            "the sidecar's address must be an http:// or https:// URL".into(),
        )),
    }
}

impl Service {
    pub(super) async fn sidecar_url(&self) -> Result<String> {
        Ok(store::settings::sidecar_url(&self.pool, DEFAULT_SIDECAR_URL).await?)
    }

    pub async fn settings(&self, actor: &Authorized<can::View>) -> Result<Settings> {
        self.settings_for(actor).await
    }

    async fn settings_for(&self, actor: &Actor) -> Result<Settings> {
        let sidecar_url = self.sidecar_url().await?;
        let governance = &self.governance;
        Ok(Settings {
            operator: actor.name.clone(),
            roles: actor.roles.clone(),
            team_roles: actor.team_roles.clone(),
            intake: governance.intake,
            allow_private: governance.allow_private.iter().map(ToString::to_string).collect(),
            scan_lifetime: governance.scan_lifetime,
            open_catalog: governance.open_catalog,
            sidecar_url,
            registry: self.authority().keyring.registry.clone(),
        })
    }

    pub async fn set_sidecar_url(&self, url: &str, actor: &Authorized<can::Administer>) -> Result<Settings> {
        self.write_sidecar_url(url, actor).await?;
        self.settings_for(actor).await
    }

    pub async fn set_sidecar_url_from_flag(&self, url: &str) -> Result<()> {
        self.write_sidecar_url(url, &Actor::system("--sidecar-url")).await
    }

    async fn write_sidecar_url(&self, url: &str, actor: &Actor) -> Result<()> {
        let origin = http_origin(url)?;
        let mut change = self.change(actor).await?;
        if store::settings::set_sidecar_url(change.db(), &origin).await? {
            change
                .log(log::entry("change", "registry", "settings").after(json!({"sidecarUrl": origin})))
                .await?;
        }
        change.commit().await?;
        Ok(())
    }
}
