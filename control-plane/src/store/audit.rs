//! Stores each audit record once, and finds calls among them.

use picket_proto::audit::{APPROVED, Batch, Head, Record, SHADOW, Verdict};
use picket_proto::time::Time;
use sqlx::{PgConnection, QueryBuilder, query, query_as};

use super::{Store, tidy};
use crate::actor::{Actor, SEE_ARGUMENTS};
use crate::api::{AuditQuery, AuditRow, Page, Paging};
use crate::authority::Sidecar;
use crate::error::{Error, Result};

pub struct Stored {
    /// The last record of the chain that is now in Postgres.
    pub through: u64,
    pub added: u64,
}

impl Store {
    pub async fn store_audit(&self, sidecar: &Sidecar, batch: &Batch) -> Result<Stored> {
        let mut transaction = self.pool.begin().await?;
        let (chain, seq, hash): (i64, i64, [u8; 32]) = query_as(
            "INSERT INTO audit_chains AS c (sidecar, profile, chain, seq, hash) VALUES ($1, $2, $3, 0, $4)
             ON CONFLICT (sidecar, chain) DO UPDATE SET seq = c.seq RETURNING id, seq, hash",
        )
        .bind(&sidecar.id)
        .bind(sidecar.profile.as_str())
        .bind(tidy(&batch.chain))
        .bind(Head::default().hash)
        .fetch_one(&mut *transaction)
        .await?;
        let stored = Head { seq: seq.cast_unsigned(), hash };
        let fresh = new_records(stored, batch)?;
        let head = fresh.last().map_or(stored, |(head, _)| *head);
        if !fresh.is_empty() {
            insert(&mut transaction, chain, &fresh).await?;
            let advance = query("UPDATE audit_chains SET seq = $2, hash = $3 WHERE id = $1");
            advance.bind(chain).bind(head.seq.cast_signed()).bind(head.hash).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(Stored { through: head.seq, added: fresh.len() as u64 })
    }

    /// One row for each call, newest first: its last decision, joined to its outcome.
    pub async fn search_audit(&self, search: &AuditQuery, paging: &Paging, actor: &Actor) -> Result<Page<AuditRow>> {
        // A search would give them away a letter at a time.
        search.argument.iter().try_for_each(|_| actor.require(SEE_ARGUMENTS))?;
        let mut sql = QueryBuilder::new(
            "SELECT concat_ws('.', (extract(epoch FROM d.at) * 1000)::bigint, d.seq, d.chain), c.sidecar, c.profile, d.body,
                 (SELECT body FROM audit_records o
                  WHERE o.call_id = d.call_id AND o.chain = d.chain AND o.decision IS NULL LIMIT 1)
             FROM audit_records d JOIN audit_chains c ON c.id = d.chain
             WHERE d.decision IS NOT NULL AND NOT EXISTS (
                 SELECT FROM audit_records l
                 WHERE l.call_id = d.call_id AND l.chain = d.chain AND l.seq > d.seq AND l.decision IS NOT NULL)",
        );
        for (column, wanted) in [
            (" AND d.call_id = ", search.id.as_deref()),
            (" AND d.server = ", search.server.as_deref()),
            (" AND d.tool = ", search.tool.as_deref()),
            (" AND d.caller = ", search.caller.as_deref()),
            (" AND d.identity ->> 'user' = ", search.user.as_deref()),
            (" AND d.identity ->> 'agent' = ", search.agent.as_deref()),
            (" AND d.identity ->> 'tenant' = ", search.tenant.as_deref()),
            (" AND d.identity -> 'groups' ? ", search.group.as_deref()),
            (" AND d.defence = ", search.defence.as_deref().filter(|_| !search.shadowed)),
            (" AND d.decision = ", search.decision.map(Verdict::as_str)),
        ] {
            if let Some(wanted) = wanted {
                sql.push(column).push_bind(wanted);
            }
        }
        if let Some(text) = &search.argument {
            // Postgres's JSON functions refuse a document with `\u0000` in it.
            sql.push(r#" AND strpos(lower(substring(d.body from '"arguments":(.*),"decision":')), lower("#)
                .push_bind(text)
                .push(")) > 0");
        }
        if search.shadowed {
            sql.push(
                " AND d.call_id IN (SELECT call_id FROM audit_records WHERE shadowed IS NOT NULL AND shadowed @> ",
            );
            sql.push_bind(Vec::from_iter(&search.defence)).push(")");
        }
        if let Some([at, seq, chain]) = paging.numbers()? {
            sql.push(" AND (d.at, d.seq, d.chain) < (")
                .push_bind(Time::from_millis(at).exact())
                .push("::timestamptz, ");
            sql.push_bind(seq).push(", ").push_bind(chain).push(")");
        }
        sql.push(" ORDER BY d.at DESC, d.seq DESC, d.chain DESC LIMIT ").push_bind(paging.rows());
        let rows: Vec<(String, String, String, String, Option<String>)> =
            sql.build_query_as().fetch_all(&self.pool).await?;
        let Page { items, next_cursor } = paging.page(rows, |(cursor, ..)| cursor.clone());
        let items = items.into_iter().filter_map(|(_, sidecar, profile, decision, outcome)| {
            row(sidecar, profile, &decision, outcome.as_deref())
        });
        let shown =
            |row: AuditRow| AuditRow { arguments: row.arguments.filter(|_| actor.has_any(SEE_ARGUMENTS)), ..row };
        Ok(Page { items: items.map(shown).collect(), next_cursor })
    }
}

/// Checks a batch's hashes, and returns the records that come after `stored`.
fn new_records(stored: Head, batch: &Batch) -> Result<Vec<(Head, &str)>> {
    // Records are missing before this batch. A gap is accepted only once the sidecar has sent the
    // oldest that it has; until then the answer sends it back.
    if batch.after.seq > stored.seq && batch.after.seq >= batch.oldest {
        return Ok(Vec::new());
    }
    let forks = |head: Head| head.seq == stored.seq && head.hash != stored.hash;
    let (mut head, mut fresh) = (batch.after, Vec::new());
    let mut forked = forks(head);
    for (body, hash) in &batch.records {
        head = head.after(body.as_bytes());
        if head.hash != *hash {
            return Err(Error::Invalid(format!("audit record {} does not match its hash", head.seq)));
        }
        forked |= forks(head);
        fresh.extend((head.seq > stored.seq).then_some((head, body.as_str())));
    }
    if forked {
        let cause = "another copy of this state folder has written different records under the same numbers";
        return Err(Error::Conflict(format!("the audit chain forks at record {}: {cause}", stored.seq)));
    }
    Ok(fresh)
}

/// A record that this version cannot read is stored all the same, with nothing to search it by.
async fn insert(db: &mut PgConnection, chain: i64, records: &[(Head, &str)]) -> Result<()> {
    let (mut times, mut identities, mut columns) = (Vec::new(), Vec::new(), [const { Vec::new() }; 11]);
    for (_, body) in records {
        let record = serde_json::from_str(body).ok();
        let shadowed = match &record {
            Some(Record::Outcome(it)) => {
                it.findings.iter().filter_map(|it| it.strip_prefix(SHADOW)?.split(':').next()).collect()
            }
            _ => Vec::new(),
        };
        let shadowed = (!shadowed.is_empty()).then(|| shadowed.join(","));
        let (time, texts) = match &record {
            Some(Record::Decision(it)) => {
                let (server, tool, defence) = (it.server.as_deref(), it.tool.as_deref(), it.defence.as_deref());
                (Some(it.time), [Some(&*it.id), Some(it.decision.as_str()), server, tool, Some(&*it.caller), defence])
            }
            Some(Record::Outcome(it)) => (Some(it.time), [Some(&*it.id), None, None, None, None, None]),
            None => (None, [None; 6]),
        };
        times.push(time.map(|time| Time::from_millis(time).millis()));
        let identity = if let Some(Record::Decision(it)) = &record {
            it.identity.as_ref().map(picket_proto::to_json)
        } else {
            None
        };
        // jsonb cannot hold it, and no honest sidecar lets such a name in.
        identities.push(identity.filter(|json| !json.contains("\\u0000")));
        let flag = |is_set: bool| Some(if is_set { "t" } else { "f" });
        let traits = match &record {
            Some(Record::Decision(it)) => [
                it.access.map(|access| access.as_str()),
                flag(
                    it.decision == Verdict::Allowed
                        && it.reason.as_ref().is_some_and(|reason| reason.starts_with(APPROVED)),
                ),
                flag(picket_guard::audit::is_whole(it.arguments.get())),
                it.scope.as_deref(),
            ],
            _ => [None; 4],
        };
        columns
            .iter_mut()
            .zip(texts.into_iter().chain([shadowed.as_deref()]).chain(traits))
            .for_each(|(column, text)| column.push(text.map(tidy)));
    }
    let statement = query(
        "INSERT INTO audit_records (chain, seq, hash, body, at, call_id, decision, server, tool, caller, defence, shadowed,
                                   access, approved, whole, scope, identity)
         SELECT $1, seq, hash, body, to_timestamp(ms / 1000.0), call_id, decision, server, tool, caller, defence,
                string_to_array(shadowed, ','), access, approved::boolean, whole::boolean, scope, identity::jsonb
         FROM unnest($2::bigint[], $3::bytea[], $4::text[], $5::bigint[], $6::text[], $7::text[], $8::text[], $9::text[],
                     $10::text[], $11::text[], $12::text[], $13::text[], $14::text[], $15::text[], $16::text[], $17::text[])
              AS r (seq, hash, body, ms, identity, call_id, decision, server, tool, caller, defence, shadowed, access,
                    approved, whole, scope)",
    )
    .bind(chain)
    .bind(records.iter().map(|(head, _)| head.seq.cast_signed()).collect::<Vec<_>>())
    .bind(records.iter().map(|(head, _)| head.hash.as_slice()).collect::<Vec<_>>())
    .bind(records.iter().map(|(_, body)| *body).collect::<Vec<_>>())
    .bind(times).bind(identities);
    columns.into_iter().fold(statement, |statement, column| statement.bind(column)).execute(db).await?;
    Ok(())
}

fn row(sidecar: String, profile: String, decision: &str, outcome: Option<&str>) -> Option<AuditRow> {
    let Ok(Record::Decision(it)) = serde_json::from_str(decision) else { return None };
    let outcome = outcome.and_then(|body| match serde_json::from_str(body) {
        Ok(Record::Outcome(outcome)) => Some(outcome),
        _ => None,
    });
    let ending = outcome.as_ref().map_or("unknown", |outcome| outcome.outcome.as_str());
    Some(AuditRow {
        id: it.id.into(),
        time: Time::from_millis(it.time),
        sidecar,
        profile,
        policy: it.policy,
        caller: it.caller.into(),
        identity: it.identity.map(std::borrow::Cow::into_owned),
        scope: it.scope.map(Into::into),
        method: it.method.into(),
        server: it.server.map(Into::into),
        tool: it.tool.map(Into::into),
        access: it.access,
        arguments: Some(it.arguments.to_owned()),
        decision: it.decision,
        defence: it.defence.map(Into::into),
        reason: it.reason.map(Into::into),
        outcome: (it.decision == Verdict::Allowed).then(|| ending.to_owned()),
        duration_ms: outcome.as_ref().map(|outcome| outcome.time.saturating_sub(it.time)),
        result_bytes: outcome.as_ref().map(|outcome| outcome.bytes),
        findings: outcome.map(|outcome| outcome.findings.into_owned()).unwrap_or_default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Heads 0 to `count` of a chain whose records are their own numbers.
    fn heads(count: u64) -> Vec<Head> {
        let next = |head: &Head| (head.seq < count).then(|| head.after((head.seq + 1).to_string().as_bytes()));
        std::iter::successors(Some(Head::default()), next).collect()
    }

    fn batch(heads: &[Head], oldest: u64) -> Batch {
        let records = heads[1..].iter().map(|head| (head.seq.to_string(), head.hash)).collect();
        Batch { chain: "c".into(), after: heads[0], oldest, records }
    }

    #[test]
    fn batches_sent_again_and_out_of_order_store_each_record_once() {
        let heads = heads(30);
        for seed in 0..100 {
            let (mut rng, mut stored) = (fastrand::Rng::with_seed(seed), vec![Head::default()]);
            while stored.len() < heads.len() {
                let from = rng.usize(..heads.len());
                let batch = batch(&heads[from..=rng.usize(from..heads.len())], 1);
                stored.extend(new_records(*stored.last().unwrap(), &batch).unwrap().iter().map(|(head, _)| *head));
            }
            assert_eq!(stored, heads);
        }
    }

    #[test]
    fn a_gap_is_accepted_only_from_the_oldest_record_left() {
        let heads = heads(9);
        assert!(new_records(heads[2], &batch(&heads[6..], 6)).unwrap().is_empty());
        assert_eq!(new_records(heads[2], &batch(&heads[5..], 6)).unwrap().len(), 4);
    }

    #[test]
    fn an_altered_record_or_a_forked_chain_is_refused() {
        let heads = heads(4);
        let mut altered = batch(&heads, 1);
        altered.records[2].0 = "x".into();
        assert!(matches!(new_records(heads[0], &altered), Err(Error::Invalid(_))));
        assert!(matches!(new_records(heads[1].after(b"other"), &batch(&heads, 1)), Err(Error::Conflict(_))));
    }
}
