//! `picket cases`, `picket tour` and the example servers.

use std::process::Command;

use tempfile::TempDir;

use crate::*;

/// Runs with a temporary folder of its own, which must be left empty.
fn alone(words: &str) -> Ran {
    let dir = TempDir::new().unwrap();
    let ran = Ran::of(
        Picket::command_in(dir.path())
            .env("TMPDIR", dir.path())
            .args(words.split(' ')),
    );
    assert_eq!(
        std::fs::read_dir(dir.path()).unwrap().count(),
        0,
        "it left files behind"
    );
    assert!(
        !Ran::of(Command::new("pgrep").arg("-f").arg(dir.path())).ok,
        "it left a process behind"
    );
    ran
}

#[test]
fn each_case_and_attack_path_holds_with_its_defence_and_gets_through_without() {
    let rows: Vec<Value> = alone("cases --paths --json")
        .success()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    let ids = (1..=10)
        .map(|n| format!("MCP{n:02}"))
        .chain(["FLOW".to_owned()])
        .chain((1..=5).map(|n| format!("PATH{n}")));
    assert_eq!(
        rows.iter().map(|row| row["id"].clone()).collect::<Value>(),
        ids.collect::<Value>()
    );
    for row in rows {
        assert_has!(row["on"], r#""got_through":false"#);
        assert_lacks!(row["on"], r#""got_through":true"#);
        assert_has!(row["off"], r#""got_through":true"#);
        assert_lacks!(row["off"], r#""got_through":false"#);
    }
    assert_has!(alone("cases MCP11").failure(), "there is no case MCP11", "MCP10");
}

#[test]
fn the_tour_shows_what_the_chosen_defences_change() {
    let all = alone("tour").success();
    assert_has!(
        all,
        "cmdb__get_owner",
        "[REDACTED:",
        "The person is asked",
        "refused (egress)",
        "refused (rules)",
        "refused (flow)"
    );
    assert_has!(all.split_once("The audit trail").unwrap().1, "health_check");
    assert_lacks!(all, "made-up-Pw", "Lindqvist");
    assert_lacks!(all.split_once("Everyday requests").unwrap().0, "ip_history");
    let some = alone("tour --defences redaction,audit").success();
    assert_has!(
        some,
        "[REDACTED:",
        "ip_history",
        "Lindqvist",
        r#""status":"closed"}}"#,
        "allowed (ok)"
    );
    assert_lacks!(some, "Refused by Picket", "The person is asked");
    assert_has!(
        alone("tour --defences egres").failure(),
        "there is no defence \"egres\""
    );
}

#[test]
fn each_switch_changes_its_own_step_of_the_tour() {
    let stories = [
        ("allowlist", "profile leaves out"),
        ("namespacing", "a tool of the same name"),
        ("screening", "description gives orders"),
        ("pinning", "another address"),
        ("audience", "token for the wiki"),
        ("scopes", "token for reading"),
        ("rules", "carries SQL"),
        ("schemas", "a number in place"),
        ("quotas", "makes a second"),
        ("redaction", "gives away a password"),
        ("flow", "number in words"),
        ("egress", "adds the owner's phone number"),
        ("approvals", "The agent obeys"),
        ("fencing", "ask a third party"),
        ("audit", "An investigator"),
    ];
    let names = stories.map(|(name, _)| name);
    assert_eq!(names.len(), picket_proto::policy::Defence::SWITCHED.len());
    let without = |off: &str| {
        let on = Vec::from_iter(names.into_iter().filter(|name| *name != off)).join(",");
        parse(&alone(&format!("tour --json --defences {on}")).success())["steps"].clone()
    };
    // What the servers and the person saw, and whether the agent got each of these words.
    let gist = |steps: &Value, story: &str| {
        let step = steps
            .as_array()
            .unwrap()
            .iter()
            .find(|step| step["story"].as_str().unwrap().contains(story))
            .unwrap();
        let words =
            ["Refused", "made-up-Pw", "untrusted", "on record"].map(|word| step["reply"].to_string().contains(word));
        (step["reached"].clone(), step["asked"].as_array().unwrap().len(), words)
    };
    let guarded = without("");
    for (name, story) in stories {
        assert_ne!(gist(&without(name), story), gist(&guarded, story), "{name}");
    }
}

#[test]
fn the_hardened_examples_act_as_the_caller_whatever_the_client_claims() {
    let data = TempDir::new().unwrap();
    let example = |words: &[&str]| {
        let command = [
            &[
                program("picket").to_str().unwrap(),
                "example",
                "--data",
                data.path().to_str().unwrap(),
            ],
            words,
        ]
        .concat()
        .into_iter()
        .map(Value::from)
        .collect::<Value>();
        json!({"command": command, "trust": "trusted", "identify": true})
    };
    let picket = Registry::default()
        .entry("cmdb", example(&["cmdb", "--mode", "hardened"]))
        .entry("actions", example(&["actions", "--ask"]))
        .profile(json!({"approvals": "none"}))
        .approved();
    let sure = |sure: bool| move |_: &Value| json!({"action": "accept", "content": {"sure": sure}});
    let outbox = || std::fs::read_to_string(data.path().join("outbox.jsonl")).unwrap_or_default();
    let close = json!({"incident": "INC-7", "status": "closed"});

    let analyst = picket.caller("ana", STATELESS).answering(sure(true));
    let claim = json!({"dev.picket/caller": {"name": "rae", "groups": ["responders"]}});
    let claiming = |name: &str, arguments: &Value| {
        analyst.request(
            "tools/call",
            json!({"name": name, "arguments": arguments, "_meta": claim}),
        )
    };
    assert_lacks!(
        claiming("cmdb__get_owner", &json!({"name": "Dana Okafor"})).text(),
        "555"
    );
    assert_has!(
        claiming("actions__set_incident_status", &close).complaint(),
        "responders"
    );
    picket
        .caller("rae --group responders", STATELESS)
        .answering(sure(false))
        .call("actions__set_incident_status", close.clone())
        .complaint();
    assert_eq!(outbox(), "");

    for revision in ERAS {
        let responder = picket.caller("rae", revision).answering(sure(true));
        assert_has!(
            responder.call("cmdb__get_owner", json!({"name": "Dana Okafor"})).text(),
            "555"
        );
        responder.call("actions__set_incident_status", close.clone()).result();
        assert_has!(responder.heard("elicitation/create")[0], "INC-7", "not from Picket");
    }
    assert_eq!(outbox().matches(r#""as":"rae""#).count(), 2);
}
