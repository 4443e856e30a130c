//! `picket audit verify`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use picket_control_plane::api::{CheckpointFile, Flaw, FlawKind, Verified, VerifyQuery};

use crate::api::Api;
use crate::output::{self, Format, note};

const MAX_CHECKPOINT_BYTES: usize = 60 << 20;
const RECORDS_PER_NOTE: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// What `picket audit checkpoint` printed; everything that it covers must still be there
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// Do not fail for records that were lost in a restore
    #[arg(long)]
    allow_gaps: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(api: &Api, Options { checkpoint, allow_gaps, format }: Options) -> anyhow::Result<()> {
    let mut all = Verified::default();
    for path in &checkpoint {
        let check = async {
            let (_, text) = crate::input::read(path, MAX_CHECKPOINT_BYTES)?;
            let file: CheckpointFile = serde_json::from_str(text.trim_start_matches('\u{feff}'))
                .context("it is not what `picket audit checkpoint` prints")?;
            api.post::<Verified>(&["audit", "checkpoint", "verify"], &file).await
        };
        all.flaws.extend(check.await.with_context(|| format!("cannot use --checkpoint {}", path.display()))?.flaws);
    }
    loop {
        let part: Verified = api.ask(&["audit", "verify"], &VerifyQuery { cursor: all.next_cursor.take() }).await?;
        if (all.records + part.records) / RECORDS_PER_NOTE > all.records / RECORDS_PER_NOTE {
            note(format!("Checked {} records so far.", all.records + part.records));
        }
        all.flaws.extend(part.flaws);
        all = Verified {
            records: all.records + part.records,
            chains: all.chains + part.chains,
            flaws: all.flaws,
            ..part
        };
        if all.next_cursor.is_none() {
            break;
        }
    }
    format.one(&all, |all| {
        all.flaws.iter().map(describe).try_for_each(output::line)?;
        let since = all.kept_since.map(|time| format!(" Those from before {time} have been removed for their age."));
        let verdict = if all.flaws.is_empty() { "The trail is whole. " } else { "" };
        output::line(format!(
            "{verdict}Records checked: {}. Chains: {}.{}",
            all.records,
            all.chains,
            since.unwrap_or_default()
        ))
    })?;
    let flaws = all.flaws.iter().filter(|flaw| !allow_gaps || flaw.kind != FlawKind::Gap).count();
    ensure!(flaws == 0, "the audit trail is not whole; flaws: {flaws}");
    Ok(())
}

fn describe(Flaw { kind, sidecar, chain, first, last }: &Flaw) -> String {
    let records = if first == last { format!("record {first}") } else { format!("records {first} to {last}") };
    let what = match kind {
        FlawKind::Altered => format!("{records}: altered, or out of order"),
        FlawKind::Removed => format!("{records}: removed"),
        FlawKind::Added => format!("{records}: added, and under no seal"),
        FlawKind::Cut => format!("{records}: the tail has been cut"),
        FlawKind::Rewritten => format!("{records}: rewritten, in their contents or their times"),
        FlawKind::Forged => "a seal is missing, or is not this registry's".into(),
        FlawKind::Gap => format!("{records}: a gap; Postgres had lost them, as in a restore, and so had the sidecar"),
    };
    format!("Sidecar {}, chain {chain}, {what}.", output::or_dash(Some(sidecar)))
}
