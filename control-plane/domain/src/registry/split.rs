//! Splits an apply into what takes effect at once and what waits for review.

use std::collections::{BTreeSet, VecDeque};

use super::plan::{self, Hold, Stored};
use super::tightening::tightened;
use super::{Document, Known, Resource, check, loosened};

pub struct Split {
    /// For each document that waits, the spec to put in force meanwhile, if it differs from the stored one.
    pub meanwhile: Vec<Option<Resource>>,
    pub warnings: Vec<String>,
}

/// The specs that could be in force while one document waits, tightest first.
struct Choices {
    index: usize,
    specs: VecDeque<Document>,
    /// Why the tightest could not be used.
    obstacle: Option<String>,
}

/// Fails with the problems, if what applies at once is unsound beside the settings that stay.
pub fn split(
    documents: &[Document],
    stored: &[Option<Stored>],
    holds: &[Hold],
    known: &Known,
) -> Result<Split, Vec<String>> {
    let mut split = Split {
        meanwhile: vec![None; documents.len()],
        warnings: Vec::new(),
    };
    let mut whole = Vec::new();
    let mut waiting = Vec::new();
    for (index, ((document, old), hold)) in documents.iter().zip(stored).zip(holds).enumerate() {
        match old {
            Some(old) if plan::must_wait(old, &document.resource, *hold) => {
                // No part of a proposal to another team, or of a change for a canary, goes to the whole fleet.
                let waits_whole = *hold == Hold::Everything || document.audience().is_some();
                waiting.push(Choices {
                    index,
                    specs: if waits_whole {
                        VecDeque::new()
                    } else {
                        choices(&old.resource, &document.resource)
                    },
                    obstacle: None,
                });
            }
            Some(old) if old.resource == document.resource => {}
            _ => whole.push(document),
        }
    }
    if waiting.is_empty() {
        return Ok(split);
    }
    loop {
        let at_once: Vec<_> = whole
            .iter()
            .copied()
            .chain(waiting.iter().filter_map(|choices| choices.specs.front()))
            .collect();
        let problems = check(&at_once, known.clone()).problems;
        if problems.is_empty() {
            break;
        }
        let mut has_moved_on = false;
        for choices in &mut waiting {
            has_moved_on |= choices.skip_if_faulty(&problems);
        }
        if !has_moved_on {
            return Err(problems);
        }
    }
    for Choices {
        index,
        mut specs,
        obstacle,
    } in waiting
    {
        if let Some(problem) = obstacle {
            split
                .warnings
                .push(format!("{problem}; so some of the tightening waits too"));
        }
        if let Some(slot) = split.meanwhile.get_mut(index) {
            *slot = specs.pop_front().map(|document| document.resource);
        }
    }
    Ok(split)
}

impl Choices {
    /// Moves on to the next spec if one of these problems is with the first. Returns whether it did.
    fn skip_if_faulty(&mut self, problems: &[String]) -> bool {
        let Some(first) = self.specs.front() else { return false };
        let prefix = first.source.problem(&[""; 0], "");
        let Some(problem) = problems.iter().find(|problem| problem.starts_with(&prefix)) else {
            return false;
        };
        self.obstacle.get_or_insert_with(|| problem.clone());
        self.specs.pop_front();
        true
    }
}

/// The whole tightening, and then the same with one key left as it was, for each key in turn.
fn choices(old: &Resource, new: &Resource) -> VecDeque<Document> {
    let tightest = tightened(old, new);
    let before = old.spec();
    let after = tightest.spec();
    let keys = [&before, &after]
        .into_iter()
        .filter_map(|spec| spec.as_object())
        .flat_map(|spec| spec.keys());
    let changed: BTreeSet<_> = keys.filter(|key| before.get(key) != after.get(key)).collect();
    let without = |key: &String| {
        let mut spec = after.as_object()?.clone();
        match before.get(key) {
            Some(value) => spec.insert(key.clone(), value.clone()),
            None => spec.remove(key),
        };
        Resource::new(old.kind(), old.name(), spec.into()).ok()
    };
    let all = [tightest].into_iter().chain(changed.into_iter().filter_map(without));
    all.filter(|spec| spec != old && loosened(old, spec).is_empty())
        .map(Document::derived)
        .collect()
}
