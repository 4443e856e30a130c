//! Finds and counts calls. A call is its last decision, joined to its outcome.

use std::borrow::Cow;

use picket_domain::actor::{Actor, Permission};
use picket_domain::error::{Error, Result};
use picket_domain::flow::Reasons;
use picket_domain::model::{AuditCount, AuditQuery, AuditRow, Page, Paging};
use picket_domain::trail::{SLACK, mentions};
use picket_proto::audit::{Record, Verdict};
use picket_proto::finding::Finding;
use picket_proto::time::Time;
use picket_proto::verbatim::{self, Verbatim};

use crate::service::ownership::ArgumentScope;
use crate::service::{Authorized, INTAKE, Service, can};
use crate::store::audit::search::{Match, Position};
use crate::{clock, store};

/// The most queries that are run to fill a page. After that it is sent short, with its cursor.
const MAX_QUERIES_PER_PAGE: usize = 20;
/// The fewest rows that each query after a page's first asks for.
const MIN_REFILL_ROWS: i64 = 200;
const MAX_COUNTS: i64 = 10_000;
const DAY_SECONDS: i64 = 86_400;

/// A tail keeps this far behind, since the replicas' steady times differ a little.
const TAIL_LAG_MICROS: i64 = 500_000;
/// Only a jump of Postgres's clock makes a transaction seem older than this.
const MAX_TRANSACTION_MICROS: i64 = 60_000_000;

fn cursor(Position { time, seq, chain }: Position) -> String {
    format!("{time}.{seq}.{chain}")
}

fn cursor_position(paging: &Paging) -> Result<Option<Position>> {
    Ok(paging.numbers::<3>()?.map(Position::from))
}

/// The position before every record of this time.
fn start_of(time: i64) -> Position {
    Position { time, seq: 0, chain: 0 }
}

fn searches_arguments(search: &AuditQuery) -> bool {
    search.argument.is_some() || search.containing.is_some()
}

/// A search would give the arguments away a letter at a time.
fn check_scope(search: &AuditQuery, actor: &Actor, scope: &ArgumentScope) -> Result<()> {
    let is_covered = search.profile.as_ref().is_some_and(|profile| scope.covers(profile));
    if is_covered || !searches_arguments(search) {
        return Ok(());
    }
    if matches!(scope, ArgumentScope::Only(profiles) if !profiles.is_empty()) {
        return Err(Error::Forbidden(
            "to search arguments, give --profile, with a profile of your team's".into(),
        ));
    }
    actor.require(Permission::SeeArguments)
}

fn check_period(search: &AuditQuery) -> Result<()> {
    if let (Some(since), Some(until)) = (search.since, search.until)
        && since >= until
    {
        return Err(Error::Invalid("--since must be before --until".into()));
    }
    Ok(())
}

/// SQL only narrows a search for text, since Postgres does not decode JSON escapes. This is the exact test.
fn arguments_match(search: &AuditQuery, arguments: &str) -> bool {
    let is_mentioned = |text: &String| mentions(arguments, text);
    search.argument.as_ref().is_none_or(is_mentioned) && search.containing.as_ref().is_none_or(is_mentioned)
}

fn searches_flow(search: &AuditQuery) -> bool {
    search.flow || search.flow_from.is_some()
}

/// SQL only narrows a search for flow's findings too.
fn flow_matches(search: &AuditQuery, findings: &[Finding]) -> bool {
    let reasons = Reasons::of(findings);
    !reasons.is_empty() && search.flow_from.as_ref().is_none_or(|server| reasons.has_read(server))
}

impl Service {
    /// A search by part of a name goes by the list of callers, which must have the newest.
    async fn learn_callers(&self, search: &AuditQuery) -> Result<()> {
        if search.caller_like.is_some() && self.catch_up_totals().await? {
            return Err(Error::Conflict(
                "callers' names are still being gathered; try again shortly, or give a whole name".into(),
            ));
        }
        Ok(())
    }

    /// Newest first.
    pub async fn search_audit(
        &self,
        search: &AuditQuery,
        paging: &Paging,
        actor: &Authorized<can::View>,
    ) -> Result<Page<AuditRow>> {
        let scope = self.argument_scope(actor).await?;
        check_scope(search, actor, &scope)?;
        check_period(search)?;
        self.learn_callers(search).await?;
        let mut transaction = store::begin(&self.reading).await?;
        let mut position = cursor_position(paging)?;
        store::audit::search::disable_sequential_scans(&mut *transaction).await?;

        let mut items = Vec::new();
        let mut limit = paging.rows();
        for _ in 0..MAX_QUERIES_PER_PAGE {
            let matches = store::audit::search::newest(&mut transaction, search, position, limit).await?;
            let is_last = (matches.len() as i64) < limit;
            for found in matches {
                if items.len() == paging.limit as usize {
                    return Ok(Page {
                        items,
                        next_cursor: position.map(cursor),
                    });
                }
                position = Some(found.position);
                if let Some(call) = to_call(found, search, &scope) {
                    items.push(call);
                }
            }
            if is_last {
                return Ok(Page {
                    items,
                    next_cursor: None,
                });
            }
            limit = limit.max(MIN_REFILL_ROWS);
        }
        Ok(Page {
            items,
            next_cursor: position.map(cursor),
        })
    }

    /// The calls stored since the cursor, in order of arrival. With no cursor, it returns only the cursor for now.
    pub async fn tail_audit(
        &self,
        search: &AuditQuery,
        paging: &Paging,
        actor: &Authorized<can::View>,
    ) -> Result<Page<AuditRow>> {
        let scope = self.argument_scope(actor).await?;
        check_scope(search, actor, &scope)?;
        check_period(search)?;
        self.learn_callers(search).await?;
        let settled = self.settled_micros().await?;
        let Some(after) = cursor_position(paging)? else {
            return Ok(Page {
                items: Vec::new(),
                next_cursor: Some(cursor(start_of(settled))),
            });
        };
        let before = settled - TAIL_LAG_MICROS;
        let limit = i64::from(paging.limit);
        let matches = store::audit::search::stored_between(&self.reading, search, after, before, limit).await?;
        let next = match matches.get(paging.limit as usize - 1) {
            Some(last_of_full_page) => last_of_full_page.position,
            None => after.max(start_of(before)),
        };
        let items = matches
            .into_iter()
            .filter_map(|found| to_call(found, search, &scope))
            .collect();
        Ok(Page {
            items,
            next_cursor: Some(cursor(next)),
        })
    }

    /// The steady time before which no more records can appear. A batch is stamped inside its transaction, so one that
    /// is still open can commit records as old as its start.
    async fn settled_micros(&self) -> Result<i64> {
        let now = clock::steady() * 1000;
        let age = store::audit::search::oldest_transaction_micros(&self.reading, INTAKE).await?;
        Ok(now - age.clamp(0, MAX_TRANSACTION_MICROS))
    }

    /// Counts calls by server and by the defence that refused, largest first. Without `since`, it covers one day.
    pub async fn count_audit(&self, mut search: AuditQuery, _: &Authorized<can::View>) -> Result<Vec<AuditCount>> {
        if searches_arguments(&search) || search.shadowed {
            return Err(Error::Invalid(
                "calls cannot be counted by their arguments, or by defences in shadow; search for them".into(),
            ));
        }
        if searches_flow(&search) {
            return Err(Error::Invalid(
                "calls cannot be counted by flow's findings; search for them".into(),
            ));
        }
        let until = search.until.unwrap_or_else(clock::now);
        search.since.get_or_insert(until.plus_seconds(-DAY_SECONDS));
        check_period(&search)?;
        self.learn_callers(&search).await?;
        Ok(store::audit::search::count(&self.reading, &search, MAX_COUNTS).await?)
    }

    /// The newest `max_rows` calls, over as many pages as that takes.
    pub async fn gather_audit(
        &self,
        search: &AuditQuery,
        max_rows: usize,
        actor: &Authorized<can::View>,
    ) -> Result<Vec<AuditRow>> {
        let mut rows = Vec::new();
        let mut cursor = None;
        loop {
            let limit = (max_rows - rows.len()).min(Paging::MAX as usize) as u32;
            let page = self.search_audit(search, &Paging { cursor, limit }, actor).await?;
            rows.extend(page.items);
            cursor = page.next_cursor;
            if cursor.is_none() || rows.len() == max_rows {
                return Ok(rows);
            }
        }
    }
}

/// `None` if a later decision has replaced this one, or its arguments or findings do not match.
fn to_call(
    Match {
        at, owner, body, later, ..
    }: Match,
    search: &AuditQuery,
    scope: &ArgumentScope,
) -> Option<AuditRow> {
    let [sidecar, profile] = owner?;
    let body = verbatim::mask(&body);
    let Ok(Record::Decision(decision)) = serde_json::from_str(&body) else {
        return None;
    };
    let later: Vec<_> = later.iter().map(|body| verbatim::mask(body)).collect();
    let mut outcome = None;
    for record in later.iter().filter_map(|body| serde_json::from_str(body).ok()) {
        let Record::Outcome(newer) = record else { return None };
        outcome = Some(newer);
    }
    let arguments = Verbatim::from(decision.arguments);
    if !arguments_match(search, arguments.get()) {
        return None;
    }
    let findings = outcome.as_ref().map_or(&decision.findings, |outcome| &outcome.findings);
    if searches_flow(search) && !flow_matches(search, findings) {
        return None;
    }

    let ending = outcome.as_ref().map_or("unknown", |outcome| outcome.outcome.as_str());
    let can_see_arguments = scope.covers(&profile);
    // A clock that jumped during the call says nothing of how long it took.
    let max_duration = clock::now().millis() - at + SLACK;
    let is_misstamped = decision.time.abs_diff(at) > SLACK.unsigned_abs();
    Some(AuditRow {
        id: decision.id.into(),
        time: Time::from_millis(if is_misstamped { at } else { decision.time }),
        stamped_at: is_misstamped.then(|| Time::from_millis(decision.time)),
        sidecar,
        profile,
        policy: decision.policy,
        caller: decision.caller.into(),
        identity: decision.identity.map(Cow::into_owned),
        scope: decision.scope.map(Into::into),
        method: decision.method.into(),
        server: decision.server.map(Into::into),
        tool: decision.tool.map(Into::into),
        access: decision.access,
        arguments: can_see_arguments.then_some(arguments),
        decision: decision.decision,
        defence: decision.defence.map(Into::into),
        reason: decision.reason.map(Into::into),
        outcome: (decision.decision == Verdict::Allowed).then(|| ending.to_owned()),
        duration_ms: outcome
            .as_ref()
            .map(|outcome| outcome.time.saturating_sub(decision.time))
            .filter(|duration| (0..=max_duration).contains(duration)),
        result_bytes: outcome.as_ref().map(|outcome| outcome.bytes),
        result: outcome
            .as_ref()
            .and_then(|outcome| outcome.result)
            .filter(|_| can_see_arguments)
            .map(Verbatim::from),
        findings: outcome
            .map_or(decision.findings, |outcome| outcome.findings)
            .into_owned(),
    })
}
