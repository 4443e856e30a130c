//! Stacked bars over time, as SVG.

use std::collections::BTreeMap;

use maud::{Markup, html};
use picket_proto::time::Time;

use super::parts::{empty, number, text, time};

/// The stylesheet has a colour for each, and one for the rest.
const SERIES: usize = 5;
const HEIGHT: f64 = 100.0;

pub struct Span {
    pub since: Time,
    pub slices: u32,
    pub seconds: u32,
}

/// Each count has its series and its slice. `link` leads to one series' calls.
pub fn bars<'a>(
    span: &Span,
    counts: impl Iterator<Item = (&'a str, i64, i64)>,
    link: impl Fn(&str) -> String,
    advice: &str,
) -> Markup {
    let (counts, mut totals) = (counts.collect::<Vec<_>>(), BTreeMap::<_, i64>::new());
    counts.iter().for_each(|(name, _, calls)| *totals.entry(*name).or_default() += calls);
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by_key(|(_, calls)| -calls);
    let rest: i64 = totals.drain(totals.len().min(SERIES)..).map(|(_, calls)| calls).sum();
    let (mut cells, mut heights) = (BTreeMap::<_, i64>::new(), BTreeMap::<_, i64>::new());
    for (name, slice, calls) in counts {
        *cells.entry((slice, totals.iter().position(|it| it.0 == name).unwrap_or(SERIES))).or_default() += calls;
    }
    let stack = |((slice, series), calls): ((i64, usize), i64)| {
        let top = heights.entry(slice).or_default();
        *top += calls;
        (slice, series, calls, *top)
    };
    let blocks: Vec<_> = cells.into_iter().map(stack).collect();
    let Some(most) = blocks.iter().map(|it| it.3).max() else { return empty(advice) };
    let scaled = |calls: i64| calls as f64 * HEIGHT / most as f64;
    let start = |slice: i64| span.since.plus_seconds(slice * i64::from(span.seconds));
    html! {
        div.axis { span { "Peak: " (number(most)) " in " (span.seconds / 60) " min" } }
        svg.bars viewBox={ "0 0 " (span.slices * 10) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label="Bars over time; the totals follow" {
            @for (slice, series, calls, top) in blocks {
                rect class={ "s" (series) } x=(slice * 10 + 1) width="8" y=(format!("{:.2}", HEIGHT - scaled(top))) height=(format!("{:.2}", scaled(calls))) {
                    title { (picket_mcp::json::visible(totals.get(series).map_or("others", |it| it.0))) ": " (calls) " from " (start(slice)) }
                }
            }
        }
        div.axis { (time(span.since)) span { "now" } }
        ul.legend {
            @for (series, (name, calls)) in totals.iter().enumerate() {
                li { i class={ "s" (series) } {} a href=(link(name)) { (text(format!("{name:.48}"))) } span { (number(calls)) } }
            }
            @if rest > 0 { li { i class={ "s" (SERIES) } {} "others" span { (number(rest)) } } }
        }
    }
}
