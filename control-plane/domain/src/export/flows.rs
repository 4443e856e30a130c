//! A profile's paths as text, grouped by rule and by guard so that a large profile stays short.

use std::collections::BTreeMap;

use picket_mcp::json::visible;
use picket_proto::names::Caller;

use super::joined;
use crate::model::{FlowGuard, FlowPath, FlowRule, Flows};

/// More tools or callers than this are counted, and not named.
const MAX_NAMED: usize = 3;
const MAX_LISTED: usize = 30;

pub fn rule_title(rule: FlowRule) -> &'static str {
    match rule {
        FlowRule::Receiver => "Who receives it, in arguments that can carry data",
        FlowRule::Destination => "Where it goes on to, once outsiders' text has been read",
    }
}

pub fn guard_title(guard: FlowGuard) -> &'static str {
    match guard {
        FlowGuard::Off => "Not guarded: flow is off",
        FlowGuard::Shadow => "Not guarded: flow is in shadow",
        FlowGuard::MayReceive => "Allowed by mayReceive",
        FlowGuard::Destinations => "Allowed by the profile's destinations",
        FlowGuard::OperatorGrant => "Allowed by an operator's grant",
        FlowGuard::PersonGrant => "Allowed by a person's grant",
        FlowGuard::Question => "Guarded by a question",
    }
}

fn named_or_counted(items: impl ExactSizeIterator<Item = impl ToString>, plural: &str) -> String {
    if items.len() > MAX_NAMED {
        format!("{} {plural}", items.len())
    } else {
        joined(items)
    }
}

/// Names the sources, or those that are left out if that is shorter.
pub fn origin(path: &FlowPath, flows: &Flows) -> String {
    let mut left_out = &flows.data - &path.data;
    let mut every = "any server's data";
    if let (FlowRule::Receiver, Some(server)) = (path.rule, &path.server) {
        left_out.remove(server);
        every = "any other server's data";
    }
    if path.data.is_empty() {
        "no private data".into()
    } else if left_out.is_empty() {
        every.into()
    } else if left_out.len() < path.data.len() && path.data.len() > MAX_NAMED {
        format!("{every} (but not of {})", joined(left_out))
    } else {
        format!("the data of {}", joined(&path.data))
    }
}

pub fn target(path: &FlowPath) -> String {
    let mut target = match &path.server {
        Some(server) => server.to_string(),
        None => joined(&path.destination),
    };
    if let Some(tools) = &path.tools {
        target += &format!(" ({})", named_or_counted(tools.iter(), "tools"));
    }
    if !path.callers.is_empty() {
        let callers = path.callers.iter().map(Caller::as_str);
        target += &format!(" (for {})", named_or_counted(callers, "callers"));
    }
    target
}

fn listed(mut items: Vec<String>) -> Vec<String> {
    items.sort();
    if items.len() > MAX_LISTED {
        let more = items.len() - MAX_LISTED;
        items.truncate(MAX_LISTED);
        items.push(format!("and {more} more, which --json lists"));
    }
    items
}

/// A line for each set of sources, among paths that have the same rule and guard.
fn group_lines(paths: &[FlowPath], flows: &Flows) -> Vec<String> {
    let mut targets = BTreeMap::<String, Vec<String>>::new();
    for path in paths {
        let way = match (path.rule, &path.destination) {
            (FlowRule::Destination, None) => "to any other destination, through",
            _ => "to",
        };
        let start = format!("{} {way}", origin(path, flows));
        targets.entry(start).or_default().push(target(path));
    }
    let lines = targets
        .into_iter()
        .map(|(start, targets)| format!("{start} {}", joined(listed(targets))));
    listed(lines.collect())
}

pub fn text(flows: &Flows) -> String {
    let mut lines = vec![
        format!("Private data:     {}", joined(&flows.data)),
        format!("Outsiders' text:  {}", joined(&flows.text)),
    ];
    if flows.paths.is_empty() {
        lines.push("No path leads from them to a way out.".into());
    }
    let mut last_rule = None;
    for group in flows
        .paths
        .chunk_by(|one, next| (one.rule, one.guard) == (next.rule, next.guard))
    {
        let Some(first) = group.first() else { continue };
        if last_rule != Some(first.rule) {
            last_rule = Some(first.rule);
            lines.push(format!("\n{}", rule_title(first.rule)));
        }
        lines.push(format!("  {}", guard_title(first.guard)));
        for line in group_lines(group, flows) {
            lines.push(format!("    {}", visible(&line)));
        }
    }
    lines.join("\n")
}
