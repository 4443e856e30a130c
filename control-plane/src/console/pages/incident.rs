//! Cuts a server off, and shows the fleet's acknowledgements as they come.

use picket_proto::policy::{Disconnect, Target};
use picket_proto::time::Time;

use super::fleet;
use super::kit::*;
use crate::api::{Revision, Rollout, ServerQuery, SidecarQuery, WhichTool};

pub fn cause(it: &Disconnect) -> Markup {
    html! { "Disconnected by " (text(&it.by)) " at " (time(Time::from_millis(it.at))) ": " (text(&it.reason)) "." }
}

pub async fn start(visit: Arc<Visit>) -> Result<Reply> {
    let (store, query) = (visit.store(), ServerQuery { text: visit.query.parsed("text")?, only: None });
    let first = crate::api::Paging { cursor: None, limit: 8 };
    let (page, servers) = (store.disconnects(&visit.paging()).await?, store.servers(&query, &first).await?);
    let off = |it: &Disconnect| {
        let what = html! { @match it.target.server() { Some(name) => a href={ "/console/incident/" (name) } { (text(&it.target)) }, None => (text(&it.target)) } };
        [what, time(Time::from_millis(it.at)), text(&it.by), text(&it.reason)]
    };
    let found = servers.items.iter().map(|it| {
        [
            html! { a.name href={ "/console/incident/" (it.name) } { strong { (it.name) } } },
            badge(it.state()),
            text(&it.publisher),
            brief(&it.purpose),
        ]
    });
    let body = html! {
        section.card {
            div.spread { h2 { "Which server?" } (search(&visit, "Name, publisher, purpose or address")) }
            (table("Servers", ["Server", "State", "Publisher", "Purpose"], found, "No server matches."))
            @if servers.next_cursor.is_some() { p.muted { "There are more. Search to narrow them down." } }
        }
        (card("Off now", html! {
            (table("Disconnects", ["What", "Since", "By", "Reason"], page.items.iter().map(off), "Nothing is disconnected."))
            (pager(&visit, page.next_cursor))
        }))
    };
    Page::new("Incident", body).about("Cut a server off first, and then see what it touched.").show()
}

/// Against the newest policy, so that no address or old page can make it say "off" too soon.
async fn acknowledgements(visit: &Visit) -> Result<Markup> {
    let Rollout { sidecars, behind, .. } = visit.store().rollout(Revision { revision: i64::MAX }).await?;
    let lagging = match behind {
        0 => None,
        _ => Some(
            visit
                .store()
                .sidecars(&SidecarQuery { behind: Some(i64::MAX), ..SidecarQuery::default() }, &visit.paging())
                .await?,
        ),
    };
    Ok(html! {
        div.spread role="status" {
            h2 { (number(sidecars - behind)) " of " (number(sidecars)) " sidecars have acknowledged" }
            @if behind == 0 { span.badge.good { "Off everywhere" } } @else { span.badge.warn { "Not off everywhere yet" } }
        }
        progress aria-label="Acknowledged" max=(sidecars.max(1)) value=(sidecars.max(1) - behind) {}
        @if let Some(page) = lagging {
            p.muted { "Each of these can reach it until it acknowledges, or its lease ends." }
            (fleet::sidecars(&page.items, "They have just caught up.")) (pager(visit, page.next_cursor))
        }
    })
}

pub async fn view(visit: Arc<Visit>) -> Result<Reply> {
    let it = visit.store().server_in(&visit.store().pool, &visit.name).await?;
    let (name, typed) = (it.name.as_str(), visit.typed(&["disconnect"]));
    let is_cut = it.disconnect.is_some() || !it.disconnected_tools.is_empty();
    let progress = if is_cut { acknowledgements(&visit).await? } else { Markup::default() };
    let is_own = |off: &&Disconnect| matches!(off.target, Target::Server { publisher: None, .. });
    let reconnect = |tool: Option<&String>| {
        let typed = visit.typed(&["reconnect"]).filter(|it| it.get("tool") == tool.map(|it| &**it));
        post(
            &visit,
            "line",
            html! {
                @if let Some(tool) = tool { input type="hidden" name="tool" value=(tool); }
            @else if let Some(off) = &it.disconnect { input type="hidden" name="seen" value=(off.id); }
                (input(typed, "reason", "Why it is safe again", "", true))
                button name="action" value="reconnect" { "Reconnect " (brief(tool.map_or(name, |it| it))) }
            },
        )
    };
    let body = html! {
        div #state .stack data-live="1" {
            @if let Some(off) = &it.disconnect { p.notice.bad { (cause(off)) } }
            @else if is_cut { p.notice.warn { "Only these tools are cut off: " (list(&it.disconnected_tools)) } }
            @else { p.notice.plain { "It is not disconnected." } }
            @if is_cut { section.card { (progress) } }
        }
        @if it.disconnect.is_none() { (card("Disconnect it", html! {
            p.muted { "Calls in flight end, and their results are withheld. It is in these profiles: " (list(&it.profiles)) "." }
            @if visit.may(may::RESPOND) { (post(&visit, "line", html! {
                label { "Reason" input name="reason" required autofocus autocomplete="off" value=[typed.and_then(|it| it.get("reason"))]; }
                (input(typed, "tool", "Only this tool", "The whole server, if empty", false))
                button.danger name="action" value="disconnect" { "Disconnect" }
            })) } @else { (needs("responder", "disconnect it")) }
        })) }
        (card("What it touched", html! { div.spread {
            p.muted { "Who called it, where they wrote afterwards, and which credentials to rotate." }
            a.button.primary[is_cut] href={ "/console/incident/" (name) "/radius" } { "See the blast radius" }
        } }))
        @if is_cut && visit.may(may::DECIDE) { (card("When it is over", html! {
            @if it.disconnect.as_ref().filter(is_own).is_some() { (reconnect(None)) }
            @else if it.disconnect.is_some() { p.muted { (prose("It is off because its publisher is; see `picket reconnect --help`.")) } }
            @for tool in &it.disconnected_tools { (reconnect(Some(tool))) }
        })) }
    };
    Page::new(format!("Incident: {name}"), body)
        .about(html! { (server(Some(name))) ", of " (text(&it.publisher)) ": " (text(&it.contact)) })
        .show()
}

pub async fn act(visit: Arc<Visit>) -> Result<Reply> {
    let (store, name, tool) = (visit.store(), &visit.name, WhichTool { tool: visit.form.get("tool").map(Into::into) });
    if visit.action() == "reconnect" {
        let (actor, standing) = (visit.acting(may::DECIDE)?, store.server_in(&store.pool, name).await?.disconnect);
        if tool.tool.is_none() && standing.is_some_and(|off| visit.form.get("seen") != Some(&off.id)) {
            return Err(Error::Conflict(format!(
                "{name} has been disconnected anew since this page was shown; look at it again"
            )));
        }
        store.reconnect(name, tool, &actor).await?;
        return visit.again("reconnected");
    }
    store.disconnect(name, tool, &visit.acting(may::RESPOND)?).await?;
    Ok(Reply::Go(format!("/console/incident/{name}")))
}
