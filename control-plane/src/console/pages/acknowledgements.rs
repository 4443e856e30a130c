//! How many sidecars have a disconnect, and which lack it.

use picket_domain::model::{Rollout, SidecarQuery};
use picket_proto::policy::Disconnect;

use super::fleet;
use super::prelude::*;

pub async fn show(request: &PageRequest, disconnect: &Disconnect) -> Result<Markup> {
    let service = request.service();
    let Rollout { sidecars, behind, .. } = service.disconnect_rollout(&disconnect.id, &request.actor).await?;
    let query = SidecarQuery {
        lacking: Some(disconnect.id.clone()),
        ..SidecarQuery::default()
    };
    let lagging = match behind {
        0 => None,
        _ => Some(service.sidecars(&query, &request.paging(), &request.actor).await?),
    };
    Ok(html! {
        div.spread role="status" {
            h2 { (number(sidecars - behind)) " of " (number(sidecars)) " sidecars have acknowledged" }
            @if behind == 0 {
                span.badge.good { "Off everywhere" }
            } @else {
                span.badge.warn { "Not off everywhere yet" }
            }
        }
        progress aria-label="Acknowledged" max=(sidecars.max(1)) value=(sidecars.max(1) - behind) {}
        @if let Some(page) = lagging {
            p.muted { "Each of these can go on until it acknowledges, or its lease ends." }
            (fleet::sidecar_table(&page.items, "They have just caught up."))
            (pager(request, page.next_cursor))
        }
    })
}
