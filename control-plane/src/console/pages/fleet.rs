//! The list of sidecars.

use picket_domain::model::{SidecarQuery, SidecarView};

use super::prelude::*;

const FILTERS: [(&str, &str); 5] = [
    ("", "All"),
    ("connected", "Connected"),
    ("out-of-reach", "Out of reach"),
    ("behind", "Old policy"),
    ("backlog", "Audit backlog"),
];

fn row(sidecar: &SidecarView) -> [Markup; 7] {
    let newer = sidecar
        .newest_policy
        .filter(|newest| sidecar.leased && *newest > sidecar.policy_number);
    [
        html! {
            (truncated(&sidecar.hostname))
            small.mono { (text(&sidecar.id)) }
        },
        html! {
            (badge(sidecar.state()))
            @if let Some(why) = &sidecar.refusal {
                small { (text(why)) }
            }
        },
        text(&sidecar.profile),
        html! {
            (text_or_dash(sidecar.version.as_ref().map(|version| format!("{version:.40}"))))
            @if sidecar.lacks_flow() {
                small { "does not enforce flow" }
            }
        },
        html! {
            (sidecar.policy_number)
            @if let Some(newest) = newer {
                span.muted { " of " (newest) }
                " " (badge("behind"))
            }
        },
        time(sidecar.lease_until.filter(|_| sidecar.leased)),
        text(number(sidecar.backlog)),
    ]
}

pub fn sidecar_table(all: &[SidecarView], if_empty: &str) -> Markup {
    table(
        "Sidecars",
        [
            "Sidecar",
            "State",
            "Profile",
            "Version",
            "Policy",
            "Lease until",
            "Audit backlog#",
        ],
        all.iter().map(row),
        if_empty,
    )
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let query = SidecarQuery {
        behind: None,
        remote: false,
        text: request.query.parsed("text")?,
        only: request.query.parsed("only")?,
    };
    let page = request
        .service()
        .sidecars(&query, &request.paging(), &request.actor)
        .await?;
    let is_filtered = query.text.is_some() || query.only.is_some();
    let if_empty = if is_filtered {
        "No sidecar matches."
    } else {
        "No sidecar has enrolled. Label a namespace, or start one with a token from `picket fleet token`."
    };
    let body = html! {
        div.spread {
            (link_tabs(&request, "only", &FILTERS))
            (search_box(&request, "Host, id, version or profile"))
        }
        section #sidecars .card data-live="3" {
            (sidecar_table(&page.items, if_empty))
            (pager(&request, page.next_cursor))
        }
    };
    Ok(Page::new("Fleet", body)
        .about("A sidecar that is out of reach serves calls until its lease ends.")
        .into())
}
