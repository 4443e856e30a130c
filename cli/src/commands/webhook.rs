//! `picket webhook`: shows how each webhook is doing, and tests one.

use picket_control_plane::rest::Nothing;
use picket_domain::model::WebhookView;
use picket_domain::registry::WebhookFormat;

use crate::api::Api;
use crate::output::{self, Format, or_dash};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show what waits for each, what it has lost, and why it last failed
    List(Format),
    /// Send one a test event; fails if it is not taken
    Test { name: String },
}

impl Command {
    pub async fn run(self, api: &Api) -> anyhow::Result<()> {
        match self {
            Self::List(format) => {
                let header = ["NAME", "FORMAT", "WAITING", "LOST", "LAST TAKEN", "FAILING BECAUSE"];
                let empty = "There are no webhooks; an administrator can add one with `picket apply`.";
                format.list(&api.list(&["webhooks"]).await?, empty, header, row)
            }
            Self::Test { name } => {
                api.post::<Nothing>(&["webhooks", &name, "test"], &Nothing {}).await?;
                Ok(output::line(format!("Webhook {name} took the event."))?)
            }
        }
    }
}

fn row(webhook: &WebhookView) -> [String; 6] {
    [
        webhook.name.clone(),
        webhook
            .spec
            .as_ref()
            .map_or(WebhookFormat::Json, |spec| spec.format)
            .to_string(),
        webhook.waiting.to_string(),
        webhook.lost.to_string(),
        or_dash(webhook.delivered_at),
        or_dash(webhook.error.as_ref()),
    ]
}
