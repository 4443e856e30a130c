//! Prints what a change would have done to the calls on record.

use std::io;

use picket_domain::model::{Replay, ReplayedChange};
use picket_guard::decision::Prediction;

use crate::output::{self, Format, joined, or_dash};

const MAX_CALLERS_SHOWN: usize = 10;

pub fn print(replay: &Replay, format: Format) -> anyhow::Result<()> {
    format.one(&serde_json::json!({"replay": replay}), |_| show(replay))
}

fn show(replay: &Replay) -> io::Result<()> {
    let Replay {
        refused,
        asked,
        allowed,
        ..
    } = replay;
    output::lines(&format!(
        "\nOf {} since {}, {refused} would now be refused, {asked} asked about, and {allowed} newly allowed.",
        replay.judged(),
        or_dash(replay.since)
    ))?;
    for change in &replay.changes {
        show_change(change)?;
    }
    for (why, calls) in &replay.unjudged {
        output::line(format!("Not judged: {calls}, since {why}."))?;
    }
    for caveat in &replay.caveats {
        output::line(caveat)?;
    }
    Ok(())
}

fn show_change(change: &ReplayedChange) -> io::Result<()> {
    let ReplayedChange {
        profile,
        server,
        tool,
        calls,
        example,
        ..
    } = change;
    let fate = match change.decision {
        Prediction::Allowed => "Allowed".into(),
        Prediction::NeedsApproval => format!("Asked by {}", or_dash(change.defence)),
        Prediction::Refused => format!("Refused by {}", or_dash(change.defence)),
    };
    output::line(format!("  {fate}: {calls} to {server}/{tool} in profile {profile}"))?;
    let mut callers = Vec::from_iter(&change.callers);
    callers.sort_by_key(|(_, calls)| std::cmp::Reverse(**calls));
    callers.truncate(MAX_CALLERS_SHOWN);
    let others = calls - callers.iter().map(|(_, calls)| **calls).sum::<u64>();
    let named = callers.iter().map(|(caller, calls)| format!("{caller} ({calls})"));
    output::line(format!(
        "    By {}",
        joined(named.chain((others > 0).then(|| format!("others ({others})"))))
    ))?;
    let reason = change
        .reason
        .as_ref()
        .map(|reason| format!(": {reason}"))
        .unwrap_or_default();
    output::line(format!("    Such as call {example}{reason}"))
}
