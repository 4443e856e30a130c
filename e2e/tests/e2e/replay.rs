//! What a change would have done to the calls on record, and a rule that only records what it would do.

use crate::teams::{documents, server_spec};
use crate::*;

const PERMIT: &str = "permit (principal, action, resource);";
const NO_PROD: &str = r#"@id("no-prod") forbid (principal, action, resource) when { context.arguments has env && context.arguments.env == "prod" };"#;

fn replayed(operator: &Operator<'_>, text: impl ToString) -> Value {
    let printed = operator.apply_with("--dry-run --json --replay", text).success();
    parse(printed.lines().last().unwrap())["replay"].clone()
}

/// Each change as `DECISION SERVER/TOOL CALLERS`, in order.
fn changes(replay: &Value) -> Vec<String> {
    let line =
        |it: &Value| format!("{} {}/{} {}", it["decision"], it["server"], it["tool"], it["callers"]).replace('"', "");
    let mut lines: Vec<_> = replay["changes"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn a_replay_says_whose_calls_would_go_differently_and_the_real_change_agrees() {
    let server = Fixture::http(STATELESS);
    server.writing_tool("write");
    let registry = Registry::default()
        .untrusted("s", &server)
        .untrusted("extra", &server)
        .without_flow();
    let mut picket = registry
        .profile(json!({"servers": ["s"], "approvals": "none"}))
        .approved();
    let [ana, ben] = ["ana", "ben"].map(|name| picket.caller(name, STATELESS));
    let calls = [
        (&ana, "s__echo", json!({"env": "prod"})),
        (&ana, "s__echo", json!({"env": "test"})),
        (&ben, "s__echo", json!({"env": "prod"})),
        (&ben, "s__write", json!({})),
        (&ben, "extra__echo", json!({})),
        (&ben, "s__echo", json!({"env": "prod", "text": "x".repeat(9000)})),
    ];
    let make_all = || {
        calls
            .each_ref()
            .map(|(client, tool, arguments)| client.call(tool, arguments.clone()).is_ok())
    };
    assert_eq!(make_all(), [true, true, true, true, false, true]);
    picket.audit("", 6);

    let change = json!({"servers": ["s", "extra"], "approvals": "writes", "rules": format!("{PERMIT}\n{NO_PROD}")});
    let text = picket.registry.clone().profile(change.clone()).text();
    let replay = replayed(&picket.administrator(), &text);
    assert_eq!(
        changes(&replay),
        [
            "allowed extra/echo {ben:1}",
            "needs-approval s/write {ben:1}",
            "refused s/echo {ana:1,ben:1}"
        ]
    );
    assert_eq!(
        replay["unjudged"],
        json!({"their arguments were redacted or shortened in the record": 1})
    );

    // A rule could otherwise be used to guess at arguments.
    let submitter = picket.operator("sam", "submitter");
    let blind = replayed(&submitter, &text);
    assert_eq!(
        (
            &blind["changes"],
            &blind["unjudged"]["your role does not show their arguments"]
        ),
        (&json!([]), &json!(6))
    );
    let narrowed = picket
        .registry
        .clone()
        .profile(json!({"tools": {"s": ["echo"]}, "egress": {"action": "ask"}}));
    let blind = replayed(&submitter, narrowed.text());
    assert_eq!(changes(&blind), ["refused s/write {ben:1}"]);
    assert_has!(blind["caveats"], "egress");

    assert_eq!(make_all(), [true, true, true, true, false, true]);
    picket.audit("", 12);
    let review = parse(submitter.apply_with("--json", text).success().lines().last().unwrap())["review"].clone();
    assert_has!(
        picket.cli(&format!("review show {review}")),
        "Of the 10 calls that could be judged",
        "Refused by rules: 4 to s/echo in profile default",
        "By ana (2), ben (2)",
        "rule no-prod forbids it",
        "Not judged: 2"
    );
    picket.set(change);
    let make_all = || {
        calls
            .each_ref()
            .map(|(client, tool, arguments)| client.call(tool, arguments.clone()).is_ok())
    };
    assert_eq!(make_all(), [false, true, false, false, true, false]);
}

#[test]
fn a_replay_follows_what_each_caller_had_read() {
    let server = Fixture::http(STATELESS);
    let labelled = |data: &str| server_spec(&server, json!({"labels": {"*": {"data": data}}}));
    let picket = Registry::default()
        .entry("wiki", labelled("public"))
        .entry("web", labelled("public"))
        .approved();
    let [ana, ben] = ["ana", "ben"].map(|name| picket.caller(name, STATELESS));
    for (client, tool) in [
        (&ana, "wiki__echo"),
        (&ana, "web__echo"),
        (&ben, "web__echo"),
        (&ben, "wiki__echo"),
    ] {
        client.call(tool, json!({"text": "some words"})).result();
    }
    picket.audit("", 4);
    let private = documents(&[resource("McpServer", "wiki", &labelled("private"))]);
    let replay = replayed(&picket.administrator(), private);
    assert_eq!(changes(&replay), ["needs-approval web/echo {ana:1}"]);
    assert_eq!(replay["changes"][0]["defence"], "flow");
}

#[test]
fn a_rule_in_shadow_only_records_while_the_others_are_enforced() {
    let server = Fixture::http(STATELESS);
    let other = r#"forbid (principal, action, resource) when { context.arguments has drop };"#;
    let rules = |shadow: &str| json!({"rules": format!("{PERMIT}\n{other}\n{shadow} {NO_PROD}")});
    let picket = Registry::default()
        .untrusted("s", &server)
        .profile(rules("@shadow"))
        .approved();
    let agent = picket.client(STATELESS);
    agent.call("s__echo", json!({"env": "prod"})).result();
    agent.call("s__echo", json!({"env": "test"})).result();
    agent.call("s__echo", json!({"drop": true})).refused_by("rules");
    assert_eq!(server.calls().len(), 2);
    picket.audit("", 3);
    let found = picket.rows("audit search --shadowed --defence rules");
    assert_eq!(found.len(), 1);
    assert_has!(found[0]["findings"], "shadow rules: rule no-prod forbids it");

    let loosened = |shadow: &str| {
        let text = picket.registry.clone().profile(rules(shadow)).text();
        let applied = picket.administrator().apply_with("--json", text).success();
        parse(applied.lines().last().unwrap())["loosened"].clone()
    };
    for mistake in ["@Shadow", "@shadwo", r#"@shadow("false")"#] {
        let text = picket.registry.clone().profile(rules(mistake)).text();
        assert_has!(picket.administrator().apply(text).failure(), "bare @shadow");
    }
    assert_eq!(loosened(""), json!([]));
    agent.call("s__echo", json!({"env": "prod"})).refused_by("rules");
    assert_eq!(loosened("@shadow"), json!(["rules"]));
}
