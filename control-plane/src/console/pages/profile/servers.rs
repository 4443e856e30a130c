//! A profile's servers, and the tools of each that it allows.

use std::collections::BTreeSet;

use picket_domain::model::{CatalogQuery, Paging, ServerDetail};
use picket_domain::registry::ProfileSpec;
use picket_mcp::definition::DefinitionKind;
use serde_json::{Value, json};

use super::Editor;
use crate::console::pages::change;
use crate::console::pages::prelude::*;

fn server_row(editor: &Editor<'_>, detail: &ServerDetail) -> Markup {
    let server = &detail.server;
    let name = server.name.as_str();
    let submitted = editor.submitted("servers");
    let allowed = editor.spec.tools.get(&server.name);
    let pinned = detail.pins.iter().filter(|pin| pin.kind == DefinitionKind::Tool);
    let tools: BTreeSet<_> = pinned
        .map(|pin| &pin.name)
        .chain(allowed.into_iter().flatten())
        .collect();
    let tick = |field: &str, value: &str, stored: bool, label: Markup| {
        let is_ticked = submitted.map_or(stored, |form| form.has_value(field, value));
        html! { label.tick { input type="checkbox" name=(field) value=(value) checked[is_ticked]; span { (label) } } }
    };
    html! {
        div.stack.step {
            input type="hidden" name="shown" value={ (name) " " (tools.len()) };
            div.spread {
                (tick("server", name, true, html! { strong { (name) } " " (badge(server.state)) }))
                a href=(page_of("servers", name)) { "About " (name) }
            }
            p.muted { (truncated(&server.purpose)) }
            details open[allowed.is_some()] {
                summary.link {
                    @match allowed {
                        Some(allowed) => { "Only " (allowed.len()) " of the tools of " (name) },
                        None => { "All " (counted(tools.len() as u64, "tool")) " of " (name) },
                    }
                }
                div.fields {
                    @for tool in &tools {
                        (tick(&format!("tool-{name}"), tool, allowed.is_none_or(|it| it.contains(*tool)), text(tool)))
                    }
                    @if allowed.is_some() {
                        (tick("every", name, false, html! { em { "Every tool, and any that is approved later" } }))
                    }
                }
            }
        }
    }
}

pub async fn tab(editor: &Editor<'_>) -> Result<Markup> {
    let request = editor.request;
    let service = request.service();
    let (names, pager) = paged(request, &editor.spec.servers);
    let mut rows = Vec::new();
    for name in names {
        rows.push(server_row(
            editor,
            &service.server(name.as_str(), &request.actor).await?,
        ));
    }
    let everything = Paging {
        cursor: None,
        limit: Paging::MAX,
    };
    let catalog = service
        .catalog(&CatalogQuery { text: None }, &everything, &request.actor.authorize()?)
        .await?;
    let others = catalog
        .items
        .iter()
        .filter(|entry| !editor.spec.servers.contains(&entry.name));
    let added = value_of(editor.submitted("servers"), "add");
    let fields = html! {
        @if rows.is_empty() {
            (empty_state("It has no server yet, so its agents have no tools."))
        }
        div.items { @for row in rows { (row) } }
        (pager)
        label.short {
            "Add a server"
            input name="add" list="approved" autocomplete="off" placeholder="Its name" value=[added];
        }
        datalist #approved { @for entry in others { option value=(entry.name) {} } }
    };
    Ok(card(
        "What its agents may use",
        editor.form("servers", "Preview the change", fields),
    ))
}

/// Servers that the page did not show stay as they are.
pub fn edit(form: &Fields, old: &ProfileSpec, spec: &mut Value) -> Result<()> {
    for (name, listed) in form.all("shown").filter_map(|shown| shown.split_once(' ')) {
        let ticked: Vec<_> = form.all(&format!("tool-{name}")).collect();
        let was_narrowed = old.tools.keys().any(|server| server.as_str() == name);
        let has_every_tool = form.has_value("every", name) || !was_narrowed && ticked.len().to_string() == listed;
        let is_kept = form.has_value("server", name);
        if !is_kept {
            change::edit_list(spec, "servers", |servers| servers.retain(|server| server != name));
        }
        change::set(
            spec,
            &["tools", name],
            json!((is_kept && !has_every_tool).then_some(ticked)),
        );
    }
    for name in form.words("add") {
        change::edit_list(spec, "servers", |servers| {
            if !servers.contains(&name.into()) {
                servers.push(name.into());
            }
        });
    }
    Ok(())
}
