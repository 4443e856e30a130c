//! The pieces that pages are built from. Whatever a server, a caller or an operator wrote goes through [`text`].

use maud::{Markup, html};
use picket_mcp::json::is_hidden;
use picket_proto::time::Time;

use super::request::{PAGE_SIZE, SignedIn};

const MAX_CELL_CHARS: usize = 90;
const MAX_LINKS: usize = 8;

/// Escaped text. A character that would be invisible, or would reorder others, is spelled out as `U+XXXX`.
pub fn text(text: impl ToString) -> Markup {
    let text = text.to_string();
    let is_invisible = |character: char| is_hidden(character) && character != '\n';
    html! {
        @for run in text.split_inclusive(is_invisible) {
            (run.trim_end_matches(is_invisible))
            @if let Some(last) = run.chars().next_back().filter(|last| is_invisible(*last)) {
                span.unseen { (format!("U+{:04X}", u32::from(last))) }
            }
        }
    }
}

/// One of Picket's own messages. What is between backticks is shown as code.
pub fn message(message: impl ToString) -> Markup {
    html! {
        @for (index, run) in message.to_string().split('`').enumerate() {
            @if index % 2 == 1 {
                code { (text(run)) }
            } @else {
                (text(run))
            }
        }
    }
}

pub fn text_or_dash(value: Option<impl ToString>) -> Markup {
    text(picket_domain::export::or_dash(value))
}

pub fn text_list(items: impl IntoIterator<Item = impl ToString>) -> Markup {
    text(picket_domain::export::joined(items))
}

/// Text shortened to fit a table's cell.
pub fn truncated(whole: impl ToString) -> Markup {
    let whole = whole.to_string();
    html! {
        (text(format!("{whole:.MAX_CELL_CHARS$}")))
        @if whole.chars().nth(MAX_CELL_CHARS).is_some() { "…" }
    }
}

pub fn time(time: impl Into<Option<Time>>) -> Markup {
    html! {
        @match time.into() {
            Some(time) => time datetime=(time.exact()) { (time.to_string().replace('T', " ").trim_end_matches('Z')) },
            None => "-",
        }
    }
}

/// A count, with commas between the thousands.
pub fn number(count: impl ToString) -> String {
    let digits = count.to_string();
    digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy)
        .collect::<Vec<_>>()
        .join(",")
}

/// A coloured label. A word means the same on every page, so the word chooses the colour.
pub fn badge(word: impl ToString) -> Markup {
    let word = word.to_string();
    let tone = match &*word {
        "approved" | "healthy" | "pass" | "ok" | "allowed" | "connected" | "granted" | "used" | "pinned" | "holds"
        | "dns" | "well-known" | "attested" | "active" | "passed" => "good",
        "unapproved" | "changed" | "degraded" | "partial" | "warn" | "warning" | "open" | "pending" | "write"
        | "notice" | "behind" | "no proof" | "stale" | "not yet withdrawn" | "canary" | "asked" => "warn",
        "disconnected" | "down" | "fail" | "refuse" | "refused" | "rejected" | "denied" | "lapsed" | "sunset"
        | "withdrawn" | "revoked" | "copied" | "refusing updates" | "out of reach" | "failing" | "missed" => "bad",
        _ => "plain",
    };
    html! { span.badge.(tone) { (text(word)) } }
}

/// A link to a server's page. The audit trail can hold names that are no server's, and those are plain text.
pub fn server_link(name: Option<&str>) -> Markup {
    match name.filter(|name| name.parse::<picket_proto::names::ServerName>().is_ok()) {
        Some(name) => html! { a.name href={ "/console/servers/" (name) } { (name) } },
        None => text_or_dash(name),
    }
}

/// A link to a page whose last segment is any name.
pub fn page_of(section: &str, name: &str) -> String {
    let name: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
    format!("/console/{section}/{}", name.replace('+', "%20"))
}

/// Links to the pages of resources of one kind.
pub fn links(section: &str, names: impl IntoIterator<Item = impl ToString>) -> Markup {
    let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    html! {
        @for (index, name) in names.iter().take(MAX_LINKS).enumerate() {
            @if index > 0 { ", " }
            a href=(page_of(section, name)) { (text(name)) }
        }
        @if names.len() > MAX_LINKS { " and " (number(names.len() - MAX_LINKS)) " more" }
        @if names.is_empty() { "-" }
    }
}

/// Such as `1 call` or `1,200 calls`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// What is shown in place of an empty list.
pub fn empty_state(if_empty: &str) -> Markup {
    html! { p.empty { (message(if_empty)) } }
}

/// A table, or `if_empty` if it has no rows. A heading that ends with `#` marks a column of numbers.
pub fn table<const N: usize>(
    label: &str,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Markup; N]>,
    if_empty: &str,
) -> Markup {
    let mut rows = rows.into_iter().peekable();
    html! {
        @if rows.peek().is_none() {
            (empty_state(if_empty))
        } @else {
            div.scroll tabindex="0" role="group" aria-label=(label) {
                table {
                    thead {
                        tr {
                            @for name in headings {
                                th.figure[name.ends_with('#')] scope="col" { (name.trim_end_matches('#')) }
                            }
                        }
                    }
                    tbody {
                        @for row in rows {
                            tr {
                                @for (cell, name) in row.iter().zip(headings) {
                                    td.figure[name.ends_with('#')] data-label=(name.trim_end_matches('#')) { div { (cell) } }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub fn description_list(all: impl IntoIterator<Item = (&'static str, Markup)>) -> Markup {
    html! {
        dl {
            @for (name, value) in all {
                dt { (name) }
                dd { (value) }
            }
        }
    }
}

pub fn card(title: &str, body: Markup) -> Markup {
    html! {
        section.card {
            h2 { (title) }
            (body)
        }
    }
}

/// Links to the first page and to the page at the cursor `next`.
pub fn pager(request: &SignedIn, next: Option<String>) -> Markup {
    let is_later = request.query.get("cursor").is_some();
    html! {
        @if is_later || next.is_some() {
            div.pager {
                @if is_later {
                    a.button href=(request.link_with("cursor", "")) { "First page" }
                }
                @if let Some(next) = next {
                    a.button rel="next" href=(request.link_with("cursor", next)) { "Next page" }
                }
            }
        }
    }
}

/// The current page of a list that is already in memory, and its pager.
pub fn paged<'a, T>(request: &SignedIn, all: &'a [T]) -> (&'a [T], Markup) {
    let start = request
        .query
        .get("cursor")
        .and_then(|cursor| cursor.parse().ok())
        .unwrap_or(0)
        .min(all.len());
    let end = all.len().min(start + PAGE_SIZE as usize);
    let next = if end < all.len() { Some(end.to_string()) } else { None };
    (all.get(start..end).unwrap_or_default(), pager(request, next))
}

/// Links that each set the query's field `name` to a value. An empty value is the default.
pub fn link_tabs(request: &SignedIn, name: &str, all: &[(&str, &str)]) -> Markup {
    let chosen = request.query.get(name).unwrap_or_default();
    html! {
        div.choices {
            @for (value, label) in all {
                a href=(request.link_with(name, value)) aria-current=[(*value == chosen).then_some("true")] { (label) }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_is_inert_and_all_of_it_shows() {
        let parts = ["<b>", "\"", "&", "a", "\n", "\r", "\u{202e}", "\u{e0041}", "`", "é"];
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..500 {
            let given: String = (0..random.usize(..12)).filter_map(|_| random.choice(parts)).collect();
            let shown = super::text(&given)
                .0
                .replace(r#"<span class="unseen">"#, "")
                .replace("</span>", "");
            let escapes = [
                ("&", "&amp;"),
                ("<b>", "&lt;b&gt;"),
                ("\"", "&quot;"),
                ("\r", "U+000D"),
                ("\u{202e}", "U+202E"),
                ("\u{e0041}", "U+E0041"),
            ];
            assert_eq!(
                shown,
                escapes.iter().fold(given, |text, (from, to)| text.replace(from, to))
            );
        }
    }
}
