//! Prepares a local sidecar to enrol with its control plane.

use picket_control_plane::rest::NewJoinToken;
use picket_domain::model::{Settings, Token};
use picket_platform::files;
use picket_proto::time::Seconds;

use super::PROFILE;
use crate::api::Api;
use crate::home::Home;

pub const JOIN_TOKEN: &str = "join.token";

/// Writes a join token. A sidecar's state that belongs to another database is set aside, not lost.
pub async fn write_join_token(home: &Home, api: &Api) -> anyhow::Result<()> {
    let Token { token } = api
        .post(
            &["profiles", PROFILE, "join-tokens"],
            &NewJoinToken {
                lifetime: Seconds(600),
                laptops: false,
            },
        )
        .await?;
    let Settings { registry, .. } = api.get(&["settings"]).await?;
    let state = home.join("sidecar");
    if picket_sidecar::registry_of(&state).is_some_and(|enrolled_with| enrolled_with != registry) {
        let old_state = home.join(&format!("sidecar.{}", jiff::Timestamp::now().as_second()));
        tracing::warn!(
            "this is another database, so the sidecar starts afresh; its old state is in {}",
            old_state.display()
        );
        std::fs::rename(&state, old_state)?;
    }
    let note = picket_sidecar::enrolment_note(&state);
    if files::read(&note)? != Some(registry.into_bytes()) {
        files::remove(&note)?;
    }
    home.save_secret(JOIN_TOKEN, &token)
}
