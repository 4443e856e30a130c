//! One resource's entries in the log of changes.

use picket_domain::model::{LogQuery, Logged};
use picket_domain::registry::Kind;

use super::prelude::*;

pub async fn tab(request: &PageRequest, kind: Kind) -> Result<Markup> {
    let query = LogQuery {
        name: Some(request.name.clone()),
        operator: None,
    };
    let page = request
        .service()
        .changes(&query, &request.paging(), &request.actor)
        .await?;
    let row = |change: &Logged| {
        [
            time(change.at),
            text(&change.action),
            text(&change.operator),
            text_or_dash(change.reason.as_ref()),
        ]
    };
    let rows = page.items.iter().filter(|change| change.kind == kind.noun()).map(row);
    let body = html! {
        section.card {
            (table("History", ["Time", "What", "Who", "Why"], rows, "Nothing more is on record."))
            (pager(request, page.next_cursor))
        }
    };
    Ok(body)
}
