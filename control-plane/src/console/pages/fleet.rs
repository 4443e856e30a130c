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
            @if let Some(person) = &sidecar.person {
                small { (truncated(person)) }
            }
            small.mono { (text(&sidecar.id)) }
        },
        html! {
            (badge(sidecar.state()))
            @if let Some(why) = &sidecar.refusal {
                small { (text(why)) }
            }
        },
        links("profiles", [&sidecar.profile]),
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

fn revoke_form(request: &PageRequest) -> Markup {
    let submitted = request.submitted(&["revoke"]);
    let fields = html! {
        (required_input(submitted, "id", "Its id", ""))
        (required_input(submitted, "reason", "Reason", ""))
        button.danger name="action" value="revoke" { "Revoke it" }
    };
    post_form(request, "line", fields)
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let query = SidecarQuery {
        behind: None,
        lacking: None,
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
        @if request.actor.can_somewhere(Permission::Respond) {
            (card("Shut a sidecar out", revoke_form(&request)))
        }
    };
    Ok(Page::new("Fleet", body)
        .about("A sidecar that is out of reach serves calls until its lease ends.")
        .into())
}

pub async fn handle_form(request: Arc<PageRequest>) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Respond>>()?;
    let id: String = request.form.required("id")?;
    let sidecar = request.service().revoke_sidecar(&id, &actor).await?;
    let lease = sidecar.lease_until.filter(|_| sidecar.leased);
    let warning = lease.map(|until| format!("If it is hostile or out of reach, it can serve until {until}."));
    Ok(Reply::done(
        request.here(),
        Notice::new(format!("Revoked sidecar {id}.")).warning(warning),
    ))
}
