//! Tests of the part of a change that need not wait.

use cedar_policy::{Authorizer, Context, Entities, PolicySet, Request};
use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::registry::plan::{Hold, Stored};
use crate::registry::{Document, Kind, Known, check, loosened, split};

const ALL: &str = "permit (principal, action, resource);";

fn server(more: Value) -> Resource {
    let mut spec = json!({"publisher": "p", "purpose": "p", "command": ["run"]});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Resource::new(Kind::Server, "x", spec).unwrap()
}

fn profile(spec: Value) -> Resource {
    Resource::new(Kind::Profile, "x", spec).unwrap()
}

fn known() -> Known {
    let brief = json!({"publisher": "p", "sensitive": false, "trust": "untrusted"});
    let servers = json!({"a": brief, "b": brief, "c": brief});
    serde_json::from_value(json!({"publishers": {"p": false}, "servers": servers, "profiles": {}, "tools": {}}))
        .unwrap()
}

fn is_sound(document: Document) -> bool {
    check(&[&document], known()).problems.is_empty()
}

/// A spec that `apply` would take, with one of its values, or none, for each key.
fn random(make: fn(Value) -> Resource, values: &Value, random: &mut Rng) -> Resource {
    loop {
        let pick = |(key, all): (&String, &Value)| {
            Some((key.clone(), all.get(random.usize(..=all.as_array()?.len()))?.clone()))
        };
        let resource = make(values.as_object().unwrap().iter().filter_map(pick).collect());
        if is_sound(resource.clone().into()) {
            return resource;
        }
    }
}

/// `unordered` gives the keys in which two specs differ with neither the tighter.
fn assert_tight(make: fn(Value) -> Resource, values: Value, unordered: fn(&Value, &Value) -> Vec<&'static str>) {
    let mut seed = Rng::with_seed(16);
    for _ in 0..250 {
        let (old, new) = (random(make, &values, &mut seed), random(make, &values, &mut seed));
        let both = tightened(&old, &new);
        let story = format!("old {}\nnew {}\nboth {}", old.spec(), new.spec(), both.spec());
        assert_eq!(loosened(&old, &both), [""; 0], "{story}");
        let mut beyond_new = loosened(&new, &both);
        let excused = unordered(&old.spec(), &new.spec());
        beyond_new.retain(|key| !excused.contains(&key.as_str()));
        assert_eq!(beyond_new, [""; 0], "{story}");
        assert!(is_sound(Document::derived(both.clone())), "{story}");
        assert_eq!(
            loosened(&tightened(&both, &new), &both),
            [""; 0],
            "a second apply tightens more: {story}"
        );
        // What both allow is not taken away.
        assert_eq!(loosened(&tightened(&old, &both), &both), [""; 0], "{story}");
        assert_eq!(loosened(&tightened(&old, &old), &old), [""; 0], "{story}");
    }
}

#[test]
fn a_servers_tightening_is_never_looser_than_its_old_or_its_new_spec() {
    let (soon, late) = (
        json!({"sunset": "2027-01-01"}),
        json!({"notice": "2027-03-01", "sunset": "2027-06-01"}),
    );
    let secret = json!({"file": "a"});
    let values = json!({
        "command": [["other"]],
        "sandbox": [{}, {"read": ["/a", "/b"]}, {"read": ["/a"], "write": ["/a/in", "/c"]}, {"write": ["/a"], "hosts": ["a.example:1"]},
            {"read": ["/c/in"], "hosts": ["a.example:1", "b.example:1"]}],
        "credentials": [{"env": {"A": secret}}, {"env": {"A": secret, "B": secret}}, {"env": {"B": secret, "C": secret}}],
        "identify": [true],
        "trust": ["trusted"],
        "sensitive": [true],
        "remember": [true, false],
        "rememberFields": [["a"], ["a", "b"], ["c"]],
        "mayReceive": [[], ["a"], ["a", "b"], ["*"]],
        "toolsMayReceive": [{"t": ["a"]}, {"t": ["*"], "u": ["c"]}, {"u": ["b", "c"]}],
        "requests": [[], ["roots"], ["roots", "sampling"]],
        "scopes": [{}, {"r": ["t"]}, {"r": [], "w": []}],
        "intake": [{"onCall": "a", "notice": "30d"}, {"runbook": "r", "notice": "90d", "calledBy": ["x"]}],
        "versionChange": ["hold"],
        "deprecation": [soon, late],
        "toolDeprecations": [{"t": soon}, {"t": late, "u": soon}],
    });
    assert_tight(server, values, |old, new| {
        let keys = [
            ("command", old["command"] != new["command"]),
            ("scopes", old["scopes"].is_null() != new["scopes"].is_null()),
        ];
        keys.into_iter()
            .filter(|(_, differs)| *differs)
            .map(|(key, _)| key)
            .collect()
    });
}

#[test]
fn a_profiles_tightening_is_never_looser_than_its_old_or_its_new_spec() {
    let rate = |calls: u32, per: &str| json!({"calls": calls, "per": per});
    let oidc = |scopes: Value| json!({"issuer": "https://id.example", "audience": "a", "scopes": scopes});
    let forbid = |server: &str| format!("{ALL}\nforbid (principal, action, resource in Server::\"{server}\");");
    let values = json!({
        "servers": [["a"], ["b", "a"], ["a", "b", "c"], ["a", "c"]],
        "tools": [{"a": ["t"]}, {"a": ["t", "u"], "b": []}, {"a": ["u"], "c": ["t"]}],
        "methods": [["x/a"], ["x/a", "x/b"], ["x/b"]],
        "auth": ["none", "oidc", "oidc", "oidc"],
        "oidc": [oidc(json!({})), oidc(json!({"r": ["*/@read"], "w": ["a/t"]})), oidc(json!({"r": ["a/*", "b/t"]})), oidc(json!({"x": ["*/*"]}))],
        "origins": [["https://a.example"], ["https://b.example", "https://a.example"]],
        "serviceAccounts": [["n/a"], ["n/*"], ["n/b", "m/*"]],
        "agentHosts": [["a.example:1"], ["b.example:1"]],
        "approvals": ["all", "none"],
        "approver": ["second-person"],
        "egress": [{"action": "ask", "rememberFor": "2d"}, {"trustTyped": true, "rememberFor": "1h"}],
        "redaction": [{"personal": ["email"]}, {"personal": ["card"]}],
        "rules": [ALL, forbid("a"), forbid("b")],
        "quotas": [{"caller": rate(10, "1m"), "groups": {"g": rate(7, "1s")}}, {"caller": rate(100, "1h"), "tenant": rate(1, "1s")},
            {"groups": {"g": rate(9, "11s"), "h": rate(1, "1m")}, "agent": rate(5, "1m")}],
        "budget": [{"tools": 5}, {"tools": 9, "tokens": 100}],
        "audit": [{"central": true}, {"results": true}],
        "fencing": [true, false],
        "defences": [{"egress": "off", "rules": "shadow"}, {"egress": "shadow", "fencing": "off"}, {"allowlist": "off"}],
        "lease": ["1m", "2h"],
        "recheck": ["1s", "5m"],
    });
    assert_tight(profile, values, |old, new| {
        let mut keys = Vec::new();
        if old["audit"]["results"] != new["audit"]["results"] {
            keys.push("audit.results");
        }
        if old["auth"] != new["auth"] && (old["auth"] == "oidc" || new["auth"] == "oidc") {
            keys.extend(["auth", "oidc", "quotas.user"]);
        }
        // Two sets of scopes with no name in common leave only a name that covers nothing.
        let scopes = |spec: &Value| spec["oidc"]["scopes"].as_object().cloned().unwrap_or_default();
        if !scopes(old).keys().any(|scope| scopes(new).contains_key(scope)) && !scopes(old).is_empty() {
            keys.push("oidc");
        }
        // Only a listed server can be narrowed.
        if [old, new].iter().all(|spec| spec["defences"]["allowlist"] == "off") {
            keys.extend(["servers", "tools"]);
        }
        keys
    });
}

#[test]
fn a_tightening_of_flows_keys_is_never_looser_than_its_old_or_its_new_spec() {
    let of_server = json!({
        "trust": ["trusted"],
        "labels": [{"*": {"data": "public"}}, {"*": {"text": "trusted"}, "t": {"data": "public", "bounded": ["a", "b"]}},
            {"*": {"data": "public", "bounded": ["a"]}, "t": {"data": "private", "effect": "change"}}, {"u": {"reach": "closed"}}],
    });
    assert_tight(server, of_server, |_, _| Vec::new());
    let of_profile = json!({
        "servers": [["a"], ["a", "b", "c"]],
        "approvals": ["all", "none", "risky"],
        "approver": ["second-person"],
        "defences": [{"flow": "off"}, {"flow": "shadow"}],
        "destinations": [["a.example"], ["a.example", "*@b.example"], ["c/*"]],
        "grants": [[{"from": ["a", "b"], "server": "c"}], [{"from": ["a"], "server": "c"}, {"from": ["a"], "destination": "d.example"}],
            [{"from": ["b"], "server": "c"}, {"from": ["b", "c"], "destination": "d.example"}]],
        "flow": [{"grantedBy": "operator", "grantsFor": "1d"}, {"grantsFor": "7d", "conversations": true},
            {"writeGrantsFor": "1h", "freshPods": true}],
    });
    assert_tight(profile, of_profile, |_, _| Vec::new());
}

#[test]
fn members_of_lists_and_maps_are_tightened_one_by_one() {
    let secret = |name: &str| json!({"file": name});
    let rate = |calls: u32, per: &str| json!({"quotas": {"caller": {"calls": calls, "per": per}}});
    let servers = json!([
        [{"sandbox": {"write": ["/a"], "read": ["/b/in"]}}, {"sandbox": {"read": ["/a/in", "/b"]}}, {"sandbox": {"read": ["/a/in", "/b/in"]}}],
        [{"credentials": {"env": {"A": secret("a"), "B": secret("b")}}}, {"credentials": {"env": {"A": secret("next"), "C": secret("c")}}},
            {"credentials": {"env": {"A": secret("a")}}}],
        [{"trust": "trusted"}, {"mayReceive": ["a"]}, {"remember": true, "mayReceive": ["a"]}],
        [{"toolsMayReceive": {"t": ["*"]}}, {"mayReceive": ["a"]}, {"toolsMayReceive": {"t": ["a"]}}],
        [{"sandbox": {}}, {"command": [], "url": "https://a.example", "sensitive": true}, {"sandbox": {}, "sensitive": true}],
    ]);
    let profiles = json!([
        [{"servers": ["a", "b"], "tools": {"a": ["t", "u"]}}, {"servers": ["a", "c"], "tools": {"a": ["u", "v"]}}, {"servers": ["a"], "tools": {"a": ["u"]}}],
        [{"serviceAccounts": ["n/*", "m/a"]}, {"serviceAccounts": ["n/a", "m/*"]}, {"serviceAccounts": ["n/a", "m/a"]}],
        [{"redaction": {"patterns": ["a", "b"]}}, {"redaction": {"patterns": ["c", "b"]}}, {"redaction": {"patterns": ["a", "b", "c"]}}],
        [{"defences": {"egress": "off"}}, {"defences": {"egress": "shadow", "rules": "off"}}, {"defences": {"egress": "shadow"}}],
        [rate(10, "1m"), rate(100, "1h"), rate(10, "6m")],
        [rate(10, "1m"), rate(20, "1m"), rate(10, "1m")],
    ]);
    for (make, rows) in [(server as fn(Value) -> Resource, servers), (profile, profiles)] {
        for row in rows.as_array().unwrap() {
            let [old, new, both] = [0, 1, 2].map(|column| make(row[column].clone()));
            assert_eq!(tightened(&old, &new).spec(), both.spec());
        }
    }
}

#[test]
fn tightened_rules_permit_exactly_what_the_old_and_the_new_both_permit() {
    let conditions = [
        "(principal, action, resource)",
        r#"(principal == Caller::"ann", action, resource)"#,
        r#"(principal, action in [Action::"tools/call"], resource is Tool in Tool::"a/t")"#,
        r#"(principal, action == Action::"prompts/get", resource) unless { principal == Caller::"bob" }"#,
        r#"(principal in Caller::"bob", action, resource) when { context.arguments.n > 1 || resource == Tool::"a/u" }"#,
    ];
    let mut seed = Rng::with_seed(16);
    let mut random_rules = || {
        let mut rule =
            |effect: &str, skipped: usize| format!("{effect} {};\n", conditions[seed.usize(skipped..conditions.len())]);
        let (rules, count) = (
            [rule("permit", 0), rule("permit", 1), rule("forbid", 1)],
            seed.usize(1..=3),
        );
        rules[..count].concat()
    };
    let permitted = |rules: &str| {
        let rules: PolicySet = rules.parse().unwrap();
        let permits = |bits: usize| {
            let uid = |kind: &str, names: [&str; 2], bit: usize| {
                format!("{kind}::\"{}\"", names[bits >> bit & 1]).parse().unwrap()
            };
            let context = Context::from_json_value(json!({"arguments": {"n": bits >> 3 << 1}}), None).unwrap();
            let (caller, action) = (
                uid("Caller", ["ann", "bob"], 0),
                uid("Action", ["tools/call", "prompts/get"], 1),
            );
            let request = Request::new(caller, action, uid("Tool", ["a/t", "a/u"], 2), context, None).unwrap();
            Authorizer::new()
                .is_authorized(&request, &rules, &Entities::empty())
                .decision()
                == cedar_policy::Decision::Allow
        };
        (0..16)
            .filter(|bits| permits(*bits))
            .collect::<std::collections::BTreeSet<_>>()
    };
    for _ in 0..60 {
        let (old, new) = (random_rules(), random_rules());
        let both = rules::tightened(&old, &new);
        assert_eq!(
            permitted(&both),
            &permitted(&old) & &permitted(&new),
            "{old}\n{new}\n{both}"
        );
        assert_eq!(rules::tightened(&both, &new), both);
        let with = |rules: &str| profile(json!({"servers": ["a"], "rules": rules}));
        assert_eq!(loosened(&with(&old), &with(&both)), [""; 0]);
        assert!(is_sound(with(&both).into()), "{both}");
    }
}

#[test]
fn a_tightening_that_cannot_stand_with_the_old_settings_holds_up_no_other() {
    let patterns = |letter: char| (0..40).map(|number| format!("{letter}{number}")).collect::<Vec<_>>();
    let old = profile(json!({"redaction": {"patterns": patterns('a')}}));
    let new = profile(json!({"redaction": {"patterns": patterns('b')}, "approvals": "all"}));
    let stored = Stored {
        resource: old,
        version: 1,
        is_in_force: true,
        submitted_by: Vec::new(),
        proposals: Vec::new(),
        canary: None,
    };
    let split = split(&[new.into()], &[Some(stored)], &[Hold::Loosening], &known()).unwrap();
    assert_eq!(
        split.meanwhile,
        [Some(profile(
            json!({"redaction": {"patterns": patterns('a')}, "approvals": "all"})
        ))]
    );
    assert!(split.warnings[0].contains("at most 64"), "{:?}", split.warnings);
}
