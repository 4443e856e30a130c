//! `picket incident`.

use picket_e2e::process::{self, Signal};

use crate::*;

#[test]
fn a_report_says_who_called_what_came_back_what_they_wrote_next_and_what_is_missing() {
    let (vendor, notes) = (Fixture::http(STATELESS), Fixture::http(HANDSHAKE));
    vendor.tool("look", |_| {
        text(format!(
            "| <img src=x> [MARKER](https://example.com) password={PASSWORD}"
        ))
    });
    notes.writing_tool("write");
    let entry = merged(
        vendor.spec(),
        json!({"credentials": {"headers": {"x-key": {"file": "vendor-key"}}}}),
    );
    let profile = json!({"approvals": "none", "audit": {"results": true}});
    let mut picket = Registry::default()
        .without_flow()
        .entry("vendor", entry)
        .untrusted("notes", &notes)
        .profile(profile)
        .up();
    picket.write("home/secrets/vendor-key", "made-up-vendor-key");
    ["vendor", "notes"].iter().for_each(|name| picket.approve(name));
    let [ana, bob] = ["@ana", "bob"].map(|name| picket.caller(name, STATELESS));
    let write = |client: &Client, text: &str| _ = client.call("notes__write", json!({"text": text})).result();
    write(&ana, "before");
    ana.call("vendor__look", json!({"query": "a;=1+1\n-2", "password": PASSWORD}))
        .result();
    ana.call("vendor__=SUM(A1)", json!({})).complaint();
    ana.call("notes__echo", json!({})).result();
    write(&ana, "after");
    write(&bob, "unrelated");
    vendor.define("tools", Fixture::definition("look", json!({"description": "changed"})));
    vendor.announce("notifications/tools/list_changed", json!({}));
    open_review(&picket);
    picket.audit("", 6);
    picket.sidecar("clean", "", &[]).process.stop(Signal::SIGTERM);
    picket.sidecar("killed", "", &[]).process.stop(Signal::SIGKILL);
    picket.apply(|registry| registry.untrusted("vendor", &vendor));
    picket.cli("disconnect vendor --reason hostile");

    let [report] = picket.rows("incident report vendor --since 1h").try_into().unwrap();
    let [caller] = report["callers"].as_array().unwrap().clone().try_into().unwrap();
    assert_eq!(
        [
            &caller["caller"],
            &caller["allowed"],
            &caller["refused"],
            &caller["tools"]
        ],
        [&json!("@ana"), &json!(1), &json!(1), &json!(["look"])]
    );
    assert_has!(
        report["calls"][0],
        "a;=1+1",
        "MARKER",
        "redaction: ",
        r#""result_bytes":"#
    );
    assert_eq!(
        report["later_writes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| &row["arguments"]["text"])
            .collect::<Vec<_>>(),
        ["after"]
    );
    let [read] = report["later_reads"].as_array().unwrap().clone().try_into().unwrap();
    assert_eq!(
        [&read["caller"], &read["server"], &read["tool"]],
        ["@ana", "notes", "echo"]
    );
    assert_has!(report["changes"], "tool look was seen to have changed", "disconnect by");
    assert_has!(
        report["credentials"],
        "header x-key, from file vendor-key",
        "arguments of @ana"
    );
    assert_eq!(
        report["missing"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| &it["sidecar"])
            .collect::<Vec<_>>(),
        [&picket.identity("killed")["sidecar_id"]]
    );
    assert_eq!(
        picket.rows("incident report vendor --since 2h --until 1h")[0]["calls"],
        json!([])
    );
    assert_has!(
        picket.cli("incident report vendor --since 1h --limit 1"),
        "Only the newest 1 calls"
    );
    assert_lacks!(
        picket
            .operator("vic", "viewer")
            .cli("incident report vendor --since 1h --json"),
        "MARKER",
        "1+1"
    );

    let (markdown, csv) = (
        picket.cli("incident report vendor --since 1h"),
        picket.cli("incident report vendor --since 1h --format csv"),
    );
    assert_has!(markdown, "## Credentials to rotate", r"\| \<img src=x\> \[MARKER\]");
    assert_lacks!(format!("{markdown}{csv}{report}"), PASSWORD, "made-up-vendor-key");
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert!(
        rows.iter().any(|row| &row[2] == "'@ana" && &row[7] == "'=SUM(A1)")
            && rows.iter().any(|row| &row[0] == "later-write")
            && rows.iter().any(|row| &row[0] == "later-read")
    );
    assert!(
        rows.iter()
            .flatten()
            .flat_map(|cell| cell.split(';'))
            .all(|cell| !cell.starts_with(['=', '+', '-', '@']))
    );
}

#[test]
fn a_report_on_one_caller_says_what_they_read_and_what_they_sent_where() {
    let (files, notes) = (Fixture::http(STATELESS), Fixture::http(HANDSHAKE));
    files.tool("look", |_| text(format!("[READ-MARKER](x) password={PASSWORD}")));
    notes.writing_tool("write");
    let picket = Registry::default()
        .without_flow()
        .untrusted("files", &files)
        .untrusted("notes", &notes)
        .profile(json!({"approvals": "none", "audit": {"results": true}}))
        .approved();
    let [ana, bob] = ["ana", "bob"].map(|name| picket.caller(name, STATELESS));
    ana.call("files__look", json!({})).result();
    ana.call("notes__write", json!({"text": "SENT-MARKER"})).result();
    bob.call("notes__write", json!({"text": "UNRELATED"})).result();
    picket.cli("disconnect notes --reason hostile --wait");
    ana.call("notes__write", json!({"text": "too late"}))
        .refused_by("disconnect");
    picket.audit("", 4);
    picket.sidecar("killed", "", &[]).process.stop(Signal::SIGKILL);

    let command = "incident activity --caller ana --since 1h";
    let [report] = picket.rows(command).try_into().unwrap();
    let total = |server: &str, count: &str| -> u64 {
        let tools = report["tools"].as_array().unwrap().iter();
        let of_server = tools.filter(|used| used["server"] == server);
        of_server.map(|used| used[count].as_u64().unwrap()).sum()
    };
    assert_eq!([total("files", "allowed"), total("files", "refused")], [1, 0]);
    assert_eq!([total("notes", "allowed"), total("notes", "refused")], [1, 1]);
    assert_has!(report["calls"][0]["result"], "READ-MARKER");
    assert_eq!(report["calls"][1]["arguments"]["text"], "SENT-MARKER");
    assert_eq!(report["missing"][0]["sidecar"], picket.identity("killed")["sidecar_id"]);

    let (markdown, csv) = (picket.cli(command), picket.cli(&format!("{command} --format csv")));
    assert_has!(markdown, r"\[READ-MARKER\]", "SENT-MARKER", "too late");
    assert_has!(csv, "SENT-MARKER");
    assert_lacks!(format!("{markdown}{csv}{report}"), PASSWORD, "UNRELATED");
    assert_lacks!(picket.operator("vic", "viewer").cli(command), "MARKER");
    assert_has!(picket.cli(&format!("{command} --limit 1")), "Only the newest 1 calls");
    assert_has!(
        picket.cli("incident activity --user nobody --since 1h"),
        "No call of theirs is on record"
    );
}

#[test]
fn a_drill_times_the_fleet_lets_its_canary_back_and_counts_in_the_posture() {
    let server = Fixture::http(STATELESS);
    let intake = json!({"intake": {"onCall": "soc@example.com", "runbook": "https://example.com/runbook"}});
    let picket = Registry::default()
        .entry("canary", merged(server.spec(), intake))
        .approved();
    let (client, score) = (picket.client(STATELESS), || {
        picket.rows("posture")[0]["controls"][23]["score"].clone()
    });
    client.call("canary__echo", json!({})).result();
    picket.audit("", 1);
    assert_eq!(score(), "fail");
    // A loaded machine may miss the target, which is no fault of the drill's.
    until("a drill passes", || picket.run("incident drill --server canary").ok);
    assert_has!(
        picket.rows("incident drills")[0],
        r#""callers":["agent"]"#,
        r#""sidecars":1"#
    );
    assert_eq!(score(), "pass");
    client.call("canary__echo", json!({})).result();

    let frozen = picket.sidecar("frozen", "", &[]);
    process::signal(frozen.process.pid(), Signal::SIGSTOP);
    std::thread::scope(|threads| {
        let drill = threads.spawn(|| picket.run("incident drill --server canary"));
        until("the canary is off", || !client.call("canary__echo", json!({})).is_ok());
        picket.cli("disconnect canary --reason for-real");
        let ran = drill.join().unwrap();
        assert_has!(
            ran.stdout,
            "missed",
            picket.identity("frozen")["sidecar_id"].as_str().unwrap()
        );
        assert_has!(ran.failure(), "missed its target");
    });
    assert_eq!(score(), "fail");
    assert_eq!(
        picket
            .rows("incident list")
            .iter()
            .map(|it| &it["reason"])
            .collect::<Vec<_>>(),
        ["for-real"]
    );
    client.call("canary__echo", json!({})).refused_by("disconnect");
}

#[test]
fn a_drill_whose_replica_dies_still_lets_its_server_back() {
    let picket = Registry::default()
        .untrusted("canary", &Fixture::http(STATELESS))
        .approved();
    let (client, frozen) = (picket.client(STATELESS), picket.sidecar("frozen", "", &[]));
    process::signal(frozen.process.pid(), Signal::SIGSTOP);
    let _drill = process::Running::start(
        picket.command().args(["incident", "drill", "--server", "canary"]),
        picket.path("drill.log"),
    );
    until("the canary is off", || !client.call("canary__echo", json!({})).is_ok());
    picket.kill_control_plane();
    let _serving = picket.serve(&[]);
    until("it is back", || client.call("canary__echo", json!({})).is_ok());
    assert_has!(picket.cli("log"), "its drill was cut short");
}

#[test]
fn a_drill_that_would_show_nothing_is_refused_and_leaves_what_is_off_alone() {
    let server = Fixture::http(STATELESS);
    let registry = Registry::default()
        .untrusted("canary", &server)
        .untrusted("unlisted", &server)
        .untrusted("waiting", &server);
    let picket = registry.profile(json!({"servers": ["canary", "waiting"]})).up();
    ["canary", "unlisted"].iter().for_each(|name| picket.approve(name));
    let refusal = |words: &str| picket.run(&format!("incident drill {words}")).failure();

    for (what, cause) in [
        ("canary", "disconnected"),
        ("--publisher tests", "disconnected"),
        ("canary --tool echo", "every tool"),
    ] {
        picket.cli(&format!("disconnect {what} --reason real"));
        assert_has!(refusal("--server canary"), cause, "shows nothing");
        picket
            .client(STATELESS)
            .call("canary__echo", json!({}))
            .refused_by("disconnect");
        picket.cli(&format!("reconnect {what}"));
    }
    assert_has!(refusal("--server waiting"), "unapproved");
    assert_has!(
        refusal("--server unlisted"),
        "no sidecar that holds a lease has server unlisted"
    );
    picket.cli("server deprecate canary --sunset 2020-01-01");
    assert_has!(refusal("--server canary"), "past its sunset");
    process::signal(picket.pid("sidecar"), Signal::SIGTERM);
    until("the lease is given up", || {
        picket.rows("fleet list")[0]["leased"] == false
    });
    assert_has!(refusal(""), "no sidecar holds a lease");
    assert!(picket.rows("incident drills").is_empty() && server.calls().is_empty());
}

#[test]
fn a_drill_counts_only_sidecars_that_have_the_server_and_only_while_it_is_off() {
    let picket = Registry::default()
        .untrusted("canary", &Fixture::http(STATELESS))
        .approved();
    picket
        .administrator()
        .apply(resource("Profile", "other", &json!({})))
        .success();
    picket.write("other.token", picket.cli("fleet token --profile other"));
    let _bystander = picket.sidecar("other", "", &[]);
    picket.run("incident drill --server canary");
    assert_eq!(picket.rows("incident drills")[0]["sidecars"], 1);

    process::signal(picket.pid("sidecar"), Signal::SIGSTOP);
    std::thread::scope(|threads| {
        let drill = threads.spawn(|| picket.run("incident drill --server canary"));
        until("the canary is off", || !picket.rows("incident list").is_empty());
        let reconnect =
            picket
                .administrator()
                .request(reqwest::Method::POST, "/v1/servers/canary/reconnect", Some(&json!({})));
        process::signal(picket.pid("sidecar"), Signal::SIGCONT);
        assert_eq!(reconnect.status(), 200);
        assert_has!(drill.join().unwrap().failure(), "lifted before it ended");
    });
    assert_eq!(picket.rows("incident drills").len(), 1);
}
