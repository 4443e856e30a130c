//! Turns a search into SQL conditions on the decisions `d`.

use picket_domain::model::AuditQuery;
use picket_domain::trail::{term, word_terms};
use picket_proto::audit::Verdict;
use picket_proto::finding::Finding;
use picket_proto::policy::Access;
use picket_proto::time::Time;
use picket_proto::to_json;
use sqlx::{Postgres, QueryBuilder};

pub type Sql = QueryBuilder<Postgres>;

/// Whether the planner may use the index of terms.
#[derive(Clone, Copy)]
pub enum TermIndex {
    Allow,
    Avoid,
}

/// Appends `condition` and then the time. Appends nothing if there is no time.
pub fn push_time(sql: &mut Sql, condition: &str, time: Option<Time>) {
    if let Some(time) = time {
        // Unlike a cast from text, this is worked out before planning, which leaves out the other partitions.
        sql.push(condition)
            .push("to_timestamp(")
            .push_bind(time.millis())
            .push("::float8 / 1000)");
    }
}

/// The index terms that every matching decision has.
pub fn terms(search: &AuditQuery) -> Vec<i32> {
    let fields = [
        ("tool", &search.tool),
        ("user", &search.user),
        ("agent", &search.agent),
        ("tenant", &search.tenant),
        ("group", &search.group),
    ];
    let mut terms = Vec::new();
    for (kind, text) in fields {
        if let Some(text) = text {
            terms.push(term(kind, text));
        }
    }
    if let Some(text) = &search.argument {
        terms.extend(word_terms(text));
    }
    terms
}

/// Starts a statement, with the `WITH` clause that the search's conditions need.
pub fn start(search: &AuditQuery) -> Sql {
    let mut sql = Sql::new("");
    if let Some(server) = &search.after_calling {
        // The caller `local` is a different person on each sidecar.
        sql.push(
            "WITH exposed AS MATERIALIZED (
                 SELECT caller, CASE WHEN caller = 'local' THEN sidecar END AS sidecar, min(at) AS first
                 FROM audit_records r JOIN audit_chains c ON c.id = r.chain WHERE decision = 'allowed' AND server = ",
        );
        sql.push_bind(server);
        push_time(&mut sql, " AND at >= ", search.since);
        sql.push(" GROUP BY 1, 2) ");
    }
    sql
}

/// The part of a search that indexes can answer in order of time.
pub fn time_ordered_part(search: &AuditQuery) -> AuditQuery {
    let AuditQuery {
        server,
        caller,
        since,
        until,
        ..
    } = search.clone();
    AuditQuery {
        server,
        caller,
        since,
        until,
        ..AuditQuery::default()
    }
}

/// Narrows a search to the calls whose records have the text of flow's findings, which arguments can have too.
fn push_flow(sql: &mut Sql, search: &AuditQuery) {
    if !search.flow && search.flow_from.is_none() {
        return;
    }
    // This is the condition of the index `audit_flow`.
    sql.push(r#" AND d.call_id IN (SELECT call_id FROM audit_records WHERE strpos(body, '"flow: ') > 0"#);
    if let Some(server) = &search.flow_from {
        sql.push(" AND (strpos(body, ")
            .push_bind(to_json(&Finding::Holds(server.clone())))
            .push(") > 0 OR strpos(body, ")
            .push_bind(to_json(&Finding::ExposedTo(server.clone())))
            .push(") > 0)");
    }
    sql.push(")");
}

/// A regular expression for this text in either case. Postgres's own folding depends on the database's locale.
fn in_any_case(text: &str) -> String {
    let class = |character: char| {
        let cases = character.to_lowercase().take(1).chain(character.to_uppercase().take(1));
        let escapes = cases
            .chain([character])
            .map(|case| format!(r"\U{:08x}", u32::from(case)));
        format!("[{}]", escapes.collect::<String>())
    };
    text.chars().map(class).collect()
}

/// Appends the `WHERE` clause. It only narrows a search for text, since Postgres does not decode JSON escapes.
pub fn push_conditions(sql: &mut Sql, search: &AuditQuery, term_index: TermIndex) {
    sql.push(" WHERE d.decision IS NOT NULL");
    let defence = search.defence.map(|defence| defence.as_str());
    let refusing_defence = if search.shadowed { None } else { defence };
    for (condition, value) in [
        (" AND d.call_id = ", search.id.as_deref()),
        (" AND d.server = ", search.server.as_deref()),
        (" AND d.tool = ", search.tool.as_deref()),
        (" AND d.caller = ", search.caller.as_deref()),
        (" AND d.identity ->> 'user' = ", search.user.as_deref()),
        (" AND d.identity ->> 'agent' = ", search.agent.as_deref()),
        (" AND d.identity ->> 'tenant' = ", search.tenant.as_deref()),
        (" AND d.identity -> 'groups' ? ", search.group.as_deref()),
        (" AND d.defence = ", refusing_defence),
        (" AND d.decision = ", search.decision.map(Verdict::as_str)),
        (" AND d.access = ", search.access.map(Access::as_str)),
        (" AND d.server <> ", search.after_calling.as_deref()),
    ] {
        if let Some(value) = value {
            sql.push(condition).push_bind(value);
        }
    }
    push_time(sql, " AND d.at >= ", search.since);
    push_time(sql, " AND d.at < ", search.until);

    let terms = terms(search);
    if !terms.is_empty() {
        sql.push(match term_index {
            TermIndex::Allow => " AND d.terms @> ",
            TermIndex::Avoid => " AND d.terms[:] @> ",
        });
        sql.push_bind(terms);
    }
    if let Some(text) = &search.containing
        && text.is_ascii()
    {
        sql.push(r" AND (strpos(d.body, E'\\') > 0 OR strpos(lower(d.body), ")
            .push_bind(text.to_ascii_lowercase())
            .push(") > 0)");
    }
    if search.shadowed {
        sql.push(" AND d.call_id IN (SELECT call_id FROM audit_records WHERE shadowed IS NOT NULL AND shadowed @> ");
        sql.push_bind(Vec::from_iter(defence)).push(")");
    }
    if let Some(part) = &search.caller_like {
        sql.push(" AND d.caller = ANY (ARRAY(SELECT caller FROM audit_callers WHERE caller ~ ")
            .push_bind(in_any_case(part))
            .push("))");
    }
    if let Some(profile) = &search.profile {
        sql.push(" AND d.chain IN (SELECT id FROM audit_chains WHERE profile = ")
            .push_bind(profile)
            .push(")");
    }
    push_flow(sql, search);
    if search.after_calling.is_some() {
        sql.push(
            " AND d.caller = ANY (ARRAY(SELECT caller FROM exposed)) AND EXISTS (
                 SELECT FROM exposed e WHERE e.caller = d.caller AND d.at >= e.first
                     AND (e.sidecar IS NULL OR e.sidecar = (SELECT sidecar FROM audit_chains WHERE id = d.chain)))",
        );
    }
}
