//! A server's deprecation windows, each beside who still calls it, and the forms that set and lift them.

use picket_domain::model::{Deprecate, ServerDetail, Usage};
use picket_mcp::definition::DefinitionKind;
use picket_proto::policy::{Phase, Window};
use picket_proto::time::Time;

use super::prelude::*;

const MAX_CALLERS: usize = 10;

fn timeline(what: &str, window: &Window) -> Markup {
    let now = window.phase(crate::clock::now().millis());
    let steps = [
        (Phase::Planned, "In use", None),
        (Phase::Notice, "Callers are warned", window.notice),
        (Phase::Sunset, "Calls are refused", Some(window.sunset)),
    ];
    html! {
        p {
            strong { (text(what)) }
            @if let Some(next) = &window.replacement {
                " is replaced by " (text(next))
            }
        }
        ol.timeline {
            @for (phase, words, from) in steps {
                li aria-current=[(phase == now).then_some("step")] {
                    (words)
                    @if from.is_some() {
                        small { "from " (time(from)) }
                    }
                }
            }
        }
    }
}

async fn callers(request: &PageRequest, tool: Option<&str>) -> Result<Markup> {
    let all = request
        .service()
        .recent_callers(&request.name, tool, &request.actor)
        .await?;
    let row = |usage: &Usage| {
        [
            truncated(&usage.caller),
            links("profiles", [&usage.profile]),
            text(number(usage.calls)),
            text(number(usage.after_sunset)),
            time(usage.last_call),
        ]
    };
    let headings = ["Caller", "Profile", "Calls#", "After the sunset#", "Last"];
    Ok(html! {
        h3 { "Who has called it in the last 30 days" }
        (table("Callers", headings, all.iter().take(MAX_CALLERS).map(row), "Nobody."))
        @if all.len() > MAX_CALLERS {
            p.muted { "These are the latest of " (number(all.len())) ". " (message("`picket deprecation list` has the rest.")) }
        }
    })
}

/// A window as its form has it. A time at midnight is only a date.
fn as_fields(window: &Window) -> Fields {
    let date = |time: Time| time.to_string().replace("T00:00:00Z", "");
    Fields::default()
        .with("sunset", date(window.sunset))
        .with("notice", window.notice.map(date).unwrap_or_default())
        .with("replacement", window.replacement.as_deref().unwrap_or_default())
}

/// `which` names the tool, and `buttons` act on it.
fn form(
    request: &PageRequest,
    detail: &ServerDetail,
    values: Option<&Fields>,
    which: Markup,
    buttons: Markup,
) -> Markup {
    let fields = html! {
        input type="hidden" name="seen" value=(detail.spec_digest);
        div.fields {
            (which)
            (required_input(values, "sunset", "Refuse calls from", "2027-03-01"))
            (optional_input(values, "notice", "Warn callers from", "Now, if empty"))
            (optional_input(values, "replacement", "What replaces it", "SERVER or SERVER/TOOL"))
        }
        div.line {
            (optional_input(values, "reason", "Reason", ""))
            (buttons)
        }
    };
    html! {
        @if request.actor.can_somewhere(Permission::Prepare) {
            (post_form(request, "stack", fields))
        }
    }
}

async fn window_card(
    request: &PageRequest,
    detail: &ServerDetail,
    tool: Option<&str>,
    window: &Window,
) -> Result<Markup> {
    let stored = as_fields(window);
    let submitted = request
        .submitted(&["deprecate", "lift"])
        .filter(|form| form.get("tool") == tool);
    let which = html! { input type="hidden" name="tool" value=[tool]; };
    let buttons = html! {
        button name="action" value="deprecate" { "Change the window" }
        button name="action" value="lift" { "Lift it" }
    };
    Ok(html! {
        section.card {
            (timeline(tool.unwrap_or(&request.name), window))
            (callers(request, tool).await?)
            (form(request, detail, submitted.or(Some(&stored)), which, buttons))
        }
    })
}

/// For the server, or a tool, that has no window yet.
async fn new_window_card(request: &PageRequest, detail: &ServerDetail) -> Result<Markup> {
    let spec = &detail.server.spec;
    let tools = detail.pins.iter().filter(|pin| pin.kind == DefinitionKind::Tool);
    let names: std::collections::BTreeSet<_> = tools.map(|pin| pin.name.as_str()).collect();
    let whole = spec.deprecation.is_none().then_some(("", "The whole server"));
    let free = names
        .into_iter()
        .filter(|name| !spec.tool_deprecations.contains_key(*name));
    let options: Vec<_> = whole.into_iter().chain(free.map(|name| (name, name))).collect();
    let submitted = request.submitted(&["deprecate"]);
    let which = html! { label { "What to deprecate" (select("tool", value_of(submitted, "tool"), options.clone())) } };
    let buttons = html! { button.primary name="action" value="deprecate" { "Deprecate it" } };
    let body = html! {
        @if whole.is_some() {
            (callers(request, None).await?)
        }
        (form(request, detail, submitted, which, buttons))
    };
    Ok(html! { @if !options.is_empty() { (card("Plan an end", body)) } })
}

pub async fn tab(request: &PageRequest, detail: &ServerDetail) -> Result<Markup> {
    let spec = &detail.server.spec;
    let mut windows = Vec::from_iter(spec.deprecation.iter().map(|window| (None, window)));
    windows.extend(
        spec.tool_deprecations
            .iter()
            .map(|(tool, window)| (Some(tool.as_str()), window)),
    );
    let (windows, pager) = paged(request, &windows);
    Ok(html! {
        @for (tool, window) in windows {
            (window_card(request, detail, *tool, window).await?)
        }
        (pager)
        (new_window_card(request, detail).await?)
    })
}

pub async fn handle_form(request: &PageRequest) -> Result<Reply> {
    let actor = request.authorize_action::<can::InTeam<can::Prepare>>()?;
    let form = &request.form;
    let detail = request.service().server(&request.name, &request.actor).await?;
    request.check_seen(&detail.spec_digest, &format!("server {}", request.name))?;
    let window = match request.action() {
        "lift" => None,
        _ => Some(Window {
            notice: form.parsed("notice")?,
            sunset: form.required("sunset")?,
            replacement: form.parsed("replacement")?,
        }),
    };
    let tool = form.get("tool").map(Into::into);
    let applied = request
        .service()
        .deprecate(&request.name, Deprecate { tool, window }, &actor)
        .await?;
    Ok(Reply::applied(request.here(), &applied))
}
