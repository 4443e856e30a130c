//! Holds a span's rows against its seal.

use picket_proto::audit::Head;
use picket_proto::policy::Millis;

use super::seal::refile;
use super::{Columns, Filed, Seal};
use crate::api::{Flaw, FlawKind};

const FLAWS_PER_SPAN: usize = 20;

pub struct Check<'a> {
    seal: &'a Seal,
    /// Its records have been removed for their age, so any that is found has been added.
    is_expired: bool,
    head: Head,
    refiled: Head,
    flaws: Vec<Flaw>,
}

impl<'a> Check<'a> {
    /// `before` is the seal that is stored before it.
    pub fn new(seal: &'a Seal, before: Option<&Seal>, is_last: bool, horizon: Millis) -> Self {
        let mut check = Self {
            seal,
            is_expired: seal.last_at < horizon,
            head: seal.after,
            refiled: Head::default(),
            flaws: Vec::new(),
        };
        let end = before.map(|before| before.last).unwrap_or_default();
        if seal.follows_forgery {
            check.flaw(FlawKind::Forged, seal.after.seq, seal.after.seq);
        }
        if end != seal.previous && seal.previous_at >= horizon {
            check.flaw(FlawKind::Removed, (end.seq + 1).min(seal.previous.seq), seal.previous.seq);
        }
        if seal.previous.seq < seal.after.seq && !check.is_expired {
            check.flaw(FlawKind::Gap, seal.previous.seq + 1, seal.after.seq);
        }
        if is_last && seal.is_closed {
            check.flaw(FlawKind::Cut, seal.last.seq + 1, seal.last.seq + 1);
        }
        check
    }

    fn flaw(&mut self, kind: FlawKind, first: u64, last: u64) {
        match self.flaws.last_mut() {
            Some(run) if run.kind == kind && run.last.saturating_add(1) == first => run.last = last,
            _ => {
                let flaw = Flaw::new(kind, &self.seal.owner.sidecar, &self.seal.owner.chain, first, last);
                self.flaws.extend((self.flaws.len() < FLAWS_PER_SPAN).then_some(flaw));
            }
        }
    }

    /// Takes the rows in the order of their numbers.
    pub fn row(&mut self, row: &Filed) {
        let seq = row.seq.max(0).cast_unsigned();
        if self.is_expired || seq <= self.head.seq || seq > self.seal.last.seq {
            return self.flaw(FlawKind::Added, seq, seq);
        }
        let (time, columns) = Columns::of(&row.body);
        if seq > self.head.seq + 1 {
            self.flaw(FlawKind::Removed, self.head.seq + 1, seq - 1);
        } else if self.head.after(row.body.as_bytes()).hash[..] != row.hash || columns != row.columns {
            self.flaw(FlawKind::Altered, seq, seq);
        }
        self.head = Head { seq, hash: row.hash[..].try_into().unwrap_or_default() };
        refile(&mut self.refiled, seq, time, row.at);
    }

    pub fn finish(mut self) -> Vec<Flaw> {
        let Seal { after, last, refiled, is_closed, .. } = *self.seal;
        let is_explained = self.flaws.iter().any(|flaw| flaw.kind != FlawKind::Gap);
        if self.head.seq < last.seq && !self.is_expired {
            self.flaw(if is_closed { FlawKind::Removed } else { FlawKind::Cut }, self.head.seq + 1, last.seq);
        } else if (self.head, self.refiled) != (last, refiled) && !self.is_expired && !is_explained {
            self.flaw(FlawKind::Rewritten, after.seq + 1, last.seq);
        }
        self.flaws
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Millis = 86_400_000;

    fn verify(spans: &[(Seal, Vec<Filed>)], horizon: Millis) -> Vec<FlawKind> {
        let check = |(index, (seal, rows)): (usize, &(Seal, Vec<Filed>))| {
            let mut check =
                Check::new(seal, index.checked_sub(1).map(|index| &spans[index].0), index + 1 == spans.len(), horizon);
            rows.iter().for_each(|row| check.row(row));
            check.finish()
        };
        spans.iter().enumerate().flat_map(check).map(|flaw| flaw.kind).collect()
    }

    #[test]
    fn any_one_change_is_found_and_retention_is_not_taken_for_one() {
        for seed in 0..300 {
            let (mut rng, mut spans, mut seal, mut rows) =
                (fastrand::Rng::with_seed(seed), Vec::new(), Seal::default(), Vec::new());
            for day in 100..140 {
                let body = format!(
                    r#"{{"outcome":{{"id":"{day}","time":{},"outcome":"ok","bytes":0}}}}"#,
                    (day + rng.i64(-2..2)) * DAY
                );
                let (head, (time, columns)) = (seal.last.after(body.as_bytes()), Columns::of(&body));
                let (at, closed) = seal.add(seal.last, head, time, (0, day * DAY));
                spans.extend(closed.map(|closed| (closed, std::mem::take(&mut rows))));
                rows.push(Filed { seq: head.seq.cast_signed(), at, hash: head.hash.into(), body, columns });
            }
            spans.push((seal, rows));
            let horizon = super::super::week_of(rng.i64(90..125) * DAY);
            assert_eq!(verify(&spans, 0), []);
            spans.retain(|(seal, _)| seal.last_at >= horizon);
            assert_eq!(verify(&spans, horizon), []);

            let span = rng.usize(..spans.len());
            let (seal, rows) = &mut spans[span];
            let row = rng.usize(..rows.len());
            match rng.u8(..7) {
                0 => _ = spans.remove(span),
                1 => _ = rows.remove(row),
                2 => rows[row].at += 1,
                3 => rows[row].columns.server = Some("another".into()),
                4 => rows[row].hash[0] ^= 1,
                mends => {
                    rows[row].body = rows[row].body.replace("\"ok\"", "\"error\"");
                    let mut head = seal.after;
                    for row in rows.iter_mut().filter(|_| mends == 5) {
                        head = head.after(row.body.as_bytes());
                        row.hash = head.hash.into();
                    }
                }
            }
            assert!(!verify(&spans, horizon).is_empty(), "seed {seed}");
        }
    }
}
