//! Corrects a tool's labels.

use picket_domain::error::Result;
use picket_domain::model::Applied;
use picket_domain::registry::{Kind, Resource};
use picket_proto::labels::LabelOverrides;

use super::{Authorized, Service, can, resources};

impl Service {
    /// Labels that are `None` stay as they are. This edits the server's spec, so a looser label is a loosening.
    pub async fn set_labels(
        &self,
        server: &str,
        tool: &str,
        labels: LabelOverrides,
        actor: &Authorized<can::InTeam<can::Prepare>>,
    ) -> Result<Applied> {
        let mut change = self.change(actor).await?;
        let stored = resources::require(change.db(), Kind::Server, server).await?;
        let mut edited = stored.next_edit_by(&actor.name);
        if let Resource::Server(_, spec) = &mut edited {
            let old = spec.labels.remove(tool).unwrap_or_default();
            let new = LabelOverrides {
                effect: labels.effect.or(old.effect),
                reach: labels.reach.or(old.reach),
                destinations: labels.destinations.or(old.destinations),
                bounded: labels.bounded.or(old.bounded),
                data: labels.data.or(old.data),
                text: labels.text.or(old.text),
            };
            spec.labels.insert(tool.into(), new);
        }
        change.submit_one(edited, stored).await
    }
}
