//! Change control: drift, loosening, conflicts, dry runs, export and the log.

use crate::*;

fn describe(server: &Fixture, words: &str) {
    server.define("tools", Fixture::definition("echo", json!({"description": words})));
}

#[test]
fn drift_that_three_sidecars_see_opens_one_review_which_can_be_approved_as_a_variant_and_rolled_back() {
    let (server, hook) = (Fixture::http(STATELESS), Hook::start());
    let registry = Registry::default()
        .env("PICKET_WEBHOOK_URL", &hook.url)
        .profile(json!({"recheck": "1s"}));
    let picket = registry.untrusted("s", &server).approved();
    let (_others, client) = (
        ["b", "c"].map(|name| picket.sidecar(name, "", &[])),
        picket.client(STATELESS),
    );
    let shows = |words: &str| {
        until(words, || {
            client.tools().first().is_some_and(|tool| tool["description"] == words)
        })
    };
    let is_held = || until("it is held", || client.names().is_empty());

    describe(&server, "Second.");
    until("all three report it", || {
        picket
            .rows("review list")
            .first()
            .is_some_and(|it| it["reported_by"][2].is_string())
    });
    let id = open_review(&picket);
    let shown = picket.cli(&format!("review show {id}"));
    assert!(
        shown
            .lines()
            .any(|line| line.starts_with("description") && line.contains("A tool.") && line.contains("Second.")),
        "{shown}"
    );
    picket.cli(&format!("review approve {id} --keep-old"));
    shows("Second.");
    describe(&server, "A tool.");
    shows("A tool.");
    assert_eq!(hook.heard("review.opened").len(), 1);

    describe(&server, "Third.");
    let third = open_review(&picket);
    picket.cli(&format!("review approve {third}"));
    shows("Third.");
    assert_has!(picket.run(&format!("review rollback {id}")).failure(), "replaced since");
    picket.cli(&format!("review rollback {third} --reason mistake"));
    is_held();
    client.call("s__echo", json!({})).refused_by("pinning");
    describe(&server, "Second.");
    shows("Second.");
    assert_eq!((server.calls().len(), picket.rows("review list")), (0, Vec::new()));
}

#[test]
fn under_strict_settings_a_loosening_waits_for_somebody_else_and_a_tightening_does_not() {
    let server = Fixture::http(STATELESS);
    server.writing_tool("write");
    let picket = Registry::default().strict().untrusted("s", &server).up();
    let (sam, rita) = (
        picket.operator("sam", "submitter,reviewer"),
        picket.operator("rita", "submitter,reviewer"),
    );
    rita.admit("s", &tomorrow());
    let profile = |more: Value| resource("Profile", "default", &merged(json!({"servers": ["s"]}), more));
    let write = || picket.client(STATELESS).call("s__write", json!({}));

    assert_has!(
        sam.apply(profile(json!({"approvals": "none"}))).success(),
        "waits in review",
        "approvals"
    );
    let id = open_review(&picket);
    write().refused_by("approvals");
    assert_has!(sam.run(&format!("review approve {id}")).failure(), "somebody else");
    assert_has!(rita.apply(profile(json!({"lease": "2h"}))).success(), "waits in review");
    rita.apply(profile(json!({}))).success();
    assert!(server.calls().is_empty());
    rita.cli(&format!("review approve {id}"));
    write().result();
    sam.cli(&format!("review rollback {id}"));
    write().refused_by("approvals");

    assert_has!(
        sam.apply(profile(json!({"tools": {"s": ["echo"]}}))).success(),
        "changed"
    );
    assert_eq!(picket.client(STATELESS).names(), ["s__echo"]);

    let elsewhere = Fixture::http(STATELESS);
    let moved = resource(
        "McpServer",
        "s",
        &merged(elsewhere.spec(), json!({"publisher": "tests", "purpose": "a test"})),
    );
    sam.apply(moved).success();
    picket.client(STATELESS).call("s__echo", json!({})).result();
    assert_has!(
        rita.run(&format!("review approve {}", open_review(&picket))).failure(),
        "goes through intake"
    );
    assert_eq!((server.calls().len(), elsewhere.transcript()), (2, String::new()));
    rita.admit("s", &tomorrow());
    picket.client(STATELESS).call("s__echo", json!({})).result();
    assert_eq!(elsewhere.calls().len(), 1);
}

#[test]
fn an_export_applies_unchanged_a_dry_run_changes_nothing_and_a_stale_edit_conflicts() {
    let odd = json!({"purpose": "no: \u{202e}\u{1b}\n---\n", "version": "1.10", "intake": {"calledBy": ["on", "1e3", "2027-01-01", "~", "a: b\n"]}});
    let server = Fixture::http(STATELESS);
    let plain = merged(
        server.spec(),
        json!({"version": "1.10", "intake": odd["intake"], "deprecation": {"sunset": "2099-01-01"}}),
    );
    let registry = Registry::default()
        .entry("s", merged(server.spec(), odd))
        .entry("plain", plain);
    let picket = registry
        .profile(
            json!({"defences": {"egress": "off"}, "lease": "2h", "rules": "permit(principal, action, resource);\n"}),
        )
        .approved();
    assert_lacks!(picket.cli("export"), "\u{1b}", "\u{202e}");
    picket.cli("export --out-dir files");
    let effects = |words: &str| {
        picket
            .rows(words)
            .iter()
            .map(|it| it["effect"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(effects("apply -f files"), ["unchanged"; 4]);

    let (before, profile) = (picket.rows("log").len(), picket.read("files/profile-default.yaml"));
    picket.write("mine.yaml", profile.replace("2h", "3h"));
    picket.write("theirs.yaml", profile.replace("2h", "4h"));
    picket.write(
        "server.yaml",
        picket.read("files/mcpserver-plain.yaml").replace("/mcp", "/other"),
    );
    let rehearsal = picket.cli("apply -f mine.yaml -f server.yaml --dry-run");
    assert_has!(
        rehearsal,
        r#"lease: "2h" -> "3h""#,
        "McpServer plain would be changed",
        "Profiles reached: default",
        "would need approval"
    );
    assert_eq!(
        (
            picket.rows("log").len(),
            effects("apply -f files").join(" ").contains(" changed")
        ),
        (before, false)
    );

    let ran = std::thread::scope(|threads| {
        let picket = &picket;
        let apply = |name| threads.spawn(move || (picket.run(&format!("apply -f {name}.yaml --reason {name}")), name));
        ["mine", "theirs"].map(apply).map(|thread| thread.join().unwrap())
    });
    let (won, lost): (Vec<_>, Vec<_>) = ran.into_iter().partition(|(ran, _)| ran.ok);
    assert_has!(lost[0].0.stderr, "edited from version 1", "now at 2");
    assert_eq!(picket.rows("log default")[0]["reason"], won[0].1);
}

#[test]
fn every_change_is_logged_with_who_and_why_and_the_log_cannot_be_rewritten() {
    let picket = Registry::default().untrusted("s", &Fixture::http(STATELESS)).up();
    let (ada, sunset) = (picket.operator("ada", "administrator"), tomorrow());
    picket.write("scan.json", json!({"results": []}));
    picket.write(
        "edit.yaml",
        resource("Profile", "default", &json!({"servers": ["s"], "lease": "5m"})),
    );
    let commands = [
        "apply -f edit.yaml",
        "server approve s --yes",
        "server scan s -f scan.json",
        &format!("server except s scan --until {sunset}"),
        &format!("server deprecate s --sunset {sunset}"),
        "deprecation lift s",
        "disconnect s",
        "reconnect s",
        "publisher attest tests",
        "publisher revoke tests",
        "publisher reinstate tests",
        "caller token c",
        "caller revoke c",
        "fleet token --profile default",
        "profile reset-egress default",
        "operator token bo --role viewer",
        "operator revoke bo",
    ];
    for (number, command) in commands.iter().enumerate() {
        let printed = ada.cli(&format!("{command} --reason why-{number}"));
        let newest = picket.rows("log --limit 1").remove(0);
        assert_eq!(
            [&newest["operator"], &newest["reason"]],
            ["ada", &format!("why-{number}")],
            "{command}"
        );
        if command.contains("token") {
            assert_lacks!(picket.cli("log --diff"), printed.trim());
        }
    }
    for sql in [
        "UPDATE changes SET operator = 'x'",
        "DELETE FROM changes",
        "TRUNCATE changes",
    ] {
        assert_has!(picket.psql(sql).failure(), "append-only");
    }
}

#[test]
fn a_reviewers_word_that_a_tool_writes_outlasts_changes_to_it() {
    let server = Fixture::http(STATELESS);
    let picket = Registry::default()
        .profile(json!({"recheck": "1s"}))
        .untrusted("s", &server)
        .up();
    picket.cli("server approve s --yes --write echo");
    let client = picket.client(STATELESS);
    for (words, is_drift) in [("Second.", true), ("Third.", false)] {
        describe(&server, words);
        let id = open_review(&picket);
        picket.cli(&if is_drift {
            format!("review approve {id}")
        } else {
            "server approve s --yes".into()
        });
        client.call("s__echo", json!({})).refused_by("approvals");
    }
    assert!(server.calls().is_empty());
}

#[test]
fn a_submitter_cannot_rewrite_a_proved_publisher_and_a_proposals_exceptions_leave_the_running_release_alone() {
    let server = Fixture::http(STATELESS);
    let picket = Registry::default().strict().untrusted("s", &server).up();
    let (sam, rita) = (picket.operator("sam", "submitter"), picket.operator("rita", "reviewer"));
    picket.cli("publisher attest tests --reason ours");
    rita.admit("s", &tomorrow());
    assert_has!(
        sam.apply(resource("Publisher", "tests", &json!({"contact": "sam"})))
            .failure(),
        "only an administrator"
    );

    let next = json!({"publisher": "tests", "purpose": "a test", "version": "2.0.0"});
    sam.apply(resource("McpServer", "s", &merged(server.spec(), next)))
        .success();
    let excuses = || picket.psql("SELECT excuses FROM servers").success();
    let before = excuses();
    rita.cli(&format!("server except s reach --until {} --reason next", after(60)));
    assert_has!(before, "reach");
    assert_eq!(excuses(), before);
}

#[test]
fn a_change_that_tightens_and_loosens_is_tightened_at_once_whatever_becomes_of_its_review() {
    let server = Fixture::http(STATELESS);
    server.tool("old", |_| text("old")).tool("new", |_| text("new"));
    let picket = Registry::default()
        .strict()
        .untrusted("s", &server)
        .profile(json!({"tools": {"s": ["echo", "old"]}}))
        .up();
    let (sam, rita) = (
        picket.operator("sam", "submitter,reviewer"),
        picket.operator("rita", "submitter,reviewer"),
    );
    rita.admit("s", &tomorrow());
    let (client, profile) = (picket.client(STATELESS), |tools: Value| {
        resource("Profile", "default", &json!({"servers": ["s"], "tools": {"s": tools}}))
    });
    let usable = || ["echo", "old", "new"].map(|tool| client.call(&format!("s__{tool}"), json!({})).is_ok());
    assert_eq!(usable(), [true, true, false]);

    picket.cli("export --out-dir files");
    let edit = picket.read("files/profile-default.yaml").replace("old", "new");
    picket.write("edit.yaml", &edit);
    assert_has!(
        sam.cli("apply -f edit.yaml --dry-run"),
        "would allow less at once, by: tools"
    );
    assert_eq!(usable(), [true, true, false]);
    assert_has!(
        sam.apply(&edit).success(),
        "waits in review",
        "allows less at once, by: tools"
    );
    assert_eq!(usable(), [true, false, false]);
    let id = open_review(&picket);
    assert_has!(sam.apply(&edit).success(), format!("waits in review {id}"));
    assert_lacks!(picket.rows(&format!("review show {id}"))[0]["diff"], "old");
    rita.cli(&format!("review reject {id}"));
    assert_eq!(usable(), [true, false, false]);

    sam.apply(profile(json!(["echo", "new"]))).success();
    let id = open_review(&picket);
    rita.cli(&format!("review approve {id}"));
    assert_eq!(usable(), [true, false, true]);
    rita.cli(&format!("review rollback {id}"));
    assert_eq!(usable(), [true, false, false]);

    // Neither the old file nor somebody else's proposal undoes or holds up a tightening.
    sam.apply(profile(json!(["echo", "old"]))).success();
    assert_eq!(usable(), [true, false, false]);
    let id = open_review(&picket);
    assert_has!(rita.apply(profile(json!(["new"]))).success(), "allows less at once");
    assert_lacks!(picket.rows(&format!("review show {id}"))[0]["definition"], "echo");
    assert_eq!(usable(), [false, false, false]);
    let called: Vec<_> = server
        .calls()
        .iter()
        .map(|call| call.json["params"]["name"].to_string())
        .collect();
    assert_eq!(
        ["\"old\"", "\"new\""].map(|tool| called.iter().filter(|it| *it == tool).count()),
        [2, 1]
    );
}

#[test]
fn a_servers_tightening_applies_from_the_console_while_its_new_address_waits() {
    let (server, elsewhere) = (Fixture::http(STATELESS), Fixture::http(STATELESS));
    server.tool("old", |_| text("old"));
    let picket = Registry::default().strict().untrusted("s", &server).up();
    let rita = picket.operator("rita", "reviewer");
    rita.admit("s", &tomorrow());
    let more =
        json!({"publisher": "tests", "purpose": "a test", "toolDeprecations": {"old": {"sunset": "14/03/2020"}}});
    let browser = Browser::of_administrator(&picket);
    browser.open("/submit?edit=s").fill(
        "YAML or JSON",
        &resource("McpServer", "s", &merged(elsewhere.spec(), more)),
    );
    browser.click("Apply").sees("Only what it tightens is in force");

    let client = picket.client(STATELESS);
    until("the tool is gone", || client.names() == ["s__echo"]);
    client.call("s__old", json!({})).refused_by("deprecation");
    client.call("s__echo", json!({})).result();
    assert_eq!((server.calls().len(), elsewhere.transcript()), (1, String::new()));
    rita.admit("s", &tomorrow());
    client.call("s__echo", json!({})).result();
    assert_eq!(elsewhere.calls().len(), 1);
}

#[test]
fn rules_in_force_can_outlast_the_server_that_they_name() {
    let server = Fixture::http(STATELESS);
    let rules = |name: &str| {
        format!("permit (principal, action, resource);\nforbid (principal, action, resource in Server::\"{name}\");")
    };
    let registry = Registry::default()
        .strict()
        .untrusted("a", &server)
        .untrusted("b", &server);
    let picket = registry.profile(json!({"servers": ["a"], "rules": rules("a")})).up();
    let sam = picket.operator("sam", "submitter,reviewer");
    sam.apply(resource(
        "Profile",
        "default",
        &json!({"servers": ["b"], "rules": rules("b")}),
    ))
    .success();
    let in_force = || picket.administrator().get("/v1/profiles/default")["spec"].clone();
    let tightened = in_force();
    assert_eq!(tightened["servers"], json!([]));
    assert_has!(tightened["rules"].as_str().unwrap(), r#"Server::"a""#, r#"Server::"b""#);

    let id = open_review(&picket);
    assert_has!(
        picket.administrator().apply(picket.cli("export")).success(),
        "Profile default unchanged"
    );
    picket.cli(&format!("review approve {id}"));
    picket.cli(&format!("review rollback {id}"));
    assert_eq!(in_force(), tightened);
}
