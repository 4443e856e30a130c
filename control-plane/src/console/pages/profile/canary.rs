//! A profile's canary beside its other sidecars, and the decision to promote it or roll it back.

use std::collections::BTreeSet;

use picket_domain::model::{Arm, CanaryDetail};
use picket_proto::{to_json, token};

use super::Editor;
use crate::console::pages::change;
use crate::console::pages::prelude::*;

fn digest(detail: &CanaryDetail) -> String {
    token::digest(to_json(&(&detail.about, &detail.differences)))
}

fn share(count: u64, arm: &Arm) -> String {
    format!(
        "{} ({:.1}%)",
        number(count),
        100.0 * count as f64 / arm.calls.max(1) as f64
    )
}

fn comparison(CanaryDetail { canary, rest, .. }: &CanaryDetail) -> Markup {
    let both = |name: &str, cell: &dyn Fn(&Arm) -> String| [text(name), text(cell(canary)), text(cell(rest))];
    let mut rows = vec![
        both("Sidecars", &|arm| number(arm.sidecars)),
        both("Calls", &|arm| number(arm.calls)),
        both("Approved by a person", &|arm| share(arm.approved, arm)),
        both("Refused", &|arm| share(arm.refused.values().sum(), arm)),
    ];
    for defence in BTreeSet::from_iter(canary.refused.keys().chain(rest.refused.keys())) {
        let refused = |arm: &Arm| share(arm.refused.get(defence).copied().unwrap_or(0), arm);
        rows.push(both(&format!("Refused by {defence}"), &refused));
    }
    table("Comparison", ["Since it started", "Canary#", "The rest#"], rows, "")
}

pub async fn card_of(editor: &Editor<'_>) -> Result<Markup> {
    let request = editor.request;
    let detail = request.service().canary(&request.name, &request.actor).await?;
    let about = &detail.about;
    let fields = html! {
        input type="hidden" name="seen" value=(digest(&detail));
        (disable_enter_key())
        (optional_input(request.submitted(&["promote", "roll-back"]), "reason", "Reason", ""))
        button name="action" value="roll-back" { "Roll it back" }
        button.primary name="action" value="promote" { "Promote it" }
    };
    let body = html! {
        p.muted { (text(&about.started_by)) " sent it to " (text(&about.audience)) " at " (time(about.started_at)) "." }
        @if detail.canary.sidecars == 0 {
            p.notice.warn { "No running sidecar is in this canary, so it shows nothing yet." }
        }
        div.columns {
            (change::differences(&detail.differences))
            (comparison(&detail))
        }
        @if request.actor.can_somewhere(Permission::Prepare) {
            (post_form(request, "line", fields))
        }
    };
    Ok(card("Give this change to every sidecar?", body))
}

pub async fn handle_form(request: &PageRequest) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Prepare>>()?;
    let service = request.service();
    request.check_seen(
        &digest(&service.canary(&request.name, &request.actor).await?),
        "the canary",
    )?;
    if request.action() == "promote" {
        service.promote_canary(&request.name, &actor).await?;
        return Ok(Reply::with_notice(request, "Promoted the canary."));
    }
    service.roll_back_canary(&request.name, &actor).await?;
    Ok(Reply::with_notice(request, "Rolled the canary back."))
}
