//! The servers that joined machines reach without Picket.

use std::collections::BTreeSet;

use picket_domain::export::direct::{By, Row, rows};
use picket_domain::export::joined;
use picket_domain::model::{DirectQuery, DirectReport, Paging};

use super::prelude::*;

async fn every_report(request: &PageRequest) -> Result<Vec<DirectReport>> {
    let mut reports = Vec::new();
    let mut paging = Paging {
        cursor: None,
        limit: Paging::MAX,
    };
    loop {
        let page = request
            .service()
            .direct_servers(&DirectQuery { person: None }, &paging, &request.actor)
            .await?;
        reports.extend(page.items);
        paging.cursor = page.next_cursor;
        if paging.cursor.is_none() {
            return Ok(reports);
        }
    }
}

/// `hosts` are those of the remote servers.
fn server_row(request: &PageRequest, row: &Row, hosts: &BTreeSet<&str>) -> [Markup; 4] {
    let label = joined(&row.servers);
    let address = format!("https://{label}/mcp");
    let name = row.names.first().map_or("", String::as_str);
    [
        html! { strong { (truncated(&label)) } small { "called " (truncated(joined(&row.names))) } },
        text(number(row.people.len())),
        truncated(joined(&row.people)),
        html! {
            @if !hosts.contains(&*label) {
                span.muted { (message("`picket direct intake` reads it on your machine")) }
            } @else if request.actor.can_somewhere(Permission::Submit) {
                a href=(url("/console/submit", &[("name", name), ("url", &address)])) { "Start an intake" }
            }
        },
    ]
}

pub async fn view(request: Arc<PageRequest>) -> Result<Reply> {
    let reports = every_report(&request).await?;
    let servers = reports.iter().flat_map(|report| &report.servers);
    let hosts = servers.filter_map(|server| server.host.as_deref()).collect();
    let is_by_person = request.query.get("by").is_some();
    let all = rows(&reports, if is_by_person { By::Person } else { By::Server });
    let (shown, pager) = paged(&request, &all);
    let if_empty = "No joined machine reports a server that it reaches directly.";
    let person_row = |row: &Row| [&row.people, &row.machines, &row.clients, &row.servers].map(text_list);
    let body = html! {
        section.card {
            @if is_by_person {
                (table("People", ["Person", "Machines", "Clients", "Servers"], shown.iter().map(person_row), if_empty))
            } @else {
                @let listed = shown.iter().map(|row| server_row(&request, row, &hosts));
                (table("Servers", ["Server", "People#", "Who", "Action"], listed, if_empty))
            }
            (pager)
        }
    };
    Ok(Page::new("Going round Picket", body)
        .about("Clients on joined machines are set to reach these directly, so no defence sees those calls.")
        .controls(link_tabs(&request, "by", &[("", "By server"), ("person", "By person")]))
        .into())
}
