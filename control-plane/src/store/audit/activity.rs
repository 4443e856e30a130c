//! Counts one person's or agent's calls, by tool.

use picket_domain::model::{AuditQuery, ToolUse};

use super::filter::{self, TermIndex, push_conditions};
use crate::store::{Executor, Result, documents};

/// A call that was refused until a person approved it counts once, as allowed.
pub async fn tools(db: impl Executor<'_>, search: &AuditQuery, limit: i64) -> Result<Vec<ToolUse>> {
    let mut sql = filter::start(search);
    sql.push(
        "SELECT to_json(r)
         FROM (
             SELECT profile, server, tool, writes, count(*) FILTER (WHERE went) AS allowed,
                 count(*) FILTER (WHERE NOT went) AS refused, min(at) AS first_call, max(at) AS last_call
             FROM (
                 SELECT d.chain, min(d.server) AS server,
                     min(d.tool) FILTER (WHERE d.access IS NOT NULL OR d.defence IN ('pinning', 'screening', 'deprecation')) AS tool,
                     min(d.at) AS at, bool_or(d.decision = 'allowed') AS went,
                     coalesce(bool_or(d.access = 'write'), false) AS writes
                 FROM audit_records d",
    );
    push_conditions(&mut sql, search, TermIndex::Allow);
    sql.push(
        "        GROUP BY d.chain, d.call_id
             ) calls
             JOIN audit_chains c ON c.id = calls.chain
             GROUP BY profile, server, tool, writes
             ORDER BY server, tool, profile
             LIMIT ",
    );
    sql.push_bind(limit).push(") r");
    documents(db, sql.build().persistent(false)).await
}
