//! `picket delete` and `apply --prune`.

use picket_e2e::process::Signal;

use crate::teams::{documents, server_spec, sidecar_in, two_teams};
use crate::*;

#[test]
fn a_deleted_server_keeps_its_history_and_its_name_and_passes_nothing_on() {
    let server = Fixture::http(STATELESS);
    let picket = two_teams(Registry::default(), &server);
    let both = resource("Profile", "red", &json!({"servers": ["red", "blue"]}));
    picket.administrator().apply(both).success();
    let (_sidecar, agent) = sidecar_in(&picket, "red");
    let remembering = agent.answering(|_| json!({"action": "accept", "content": {"approve": true, "remember": true}}));
    let agent = remembering.offering(json!({"elicitation": {"form": {}}}));
    agent.call("blue__echo", json!({})).result();
    agent.call("red__echo", json!({"text": "a summary"})).result();
    until("the grant is stored", || picket.rows("grant list").len() == 1);
    picket.audit("--server red", 1);

    let [red, blue] = ["red", "blue"].map(|team| picket.member(team, "submitter"));
    assert_has!(
        red.run("delete server red --yes").failure(),
        "still named by profile red"
    );
    assert_has!(
        red.run("delete publisher red --yes").failure(),
        "still named by server red"
    );
    assert_has!(
        picket.run("delete team red --yes").failure(),
        "still named by publisher red"
    );
    red.apply(resource("Profile", "red", &json!({}))).success();
    assert_has!(blue.run("delete server red --yes").failure(), "only team red");
    assert_has!(red.cli("delete server red --dry-run"), "would be deleted");
    assert_has!(red.run("delete server red").failure(), "not confirmed");
    let misplaced = red.request(
        reqwest::Method::POST,
        "/v1/servers/red/delete?dry_run=true",
        Some(&json!({})),
    );
    assert_eq!(misplaced.status(), 400);
    assert_eq!(picket.rows("server list").len(), 2);
    picket.cli("disconnect red --reason hostile");
    red.cli("delete server red --yes --reason retired");
    picket.cli("reconnect red");

    assert_eq!(
        [picket.rows("server list").len(), picket.rows("grant list").len()],
        [1, 0]
    );
    assert_has!(picket.cli("log red"), "approve", "delete", "retired");
    assert_has!(picket.cli("incident report red --since 1h"), "agent");
    picket.cli("audit verify");

    let again = resource("McpServer", "red", &server_spec(&server, json!({})));
    assert_has!(blue.apply(&again).failure(), "has been deleted, and only team red");
    red.apply(documents(&[
        again,
        resource("Profile", "red", &json!({"servers": ["red"]})),
    ]))
    .success();
    assert_eq!(picket.rows("server show red")[0]["pins"], json!([]));
    agent.call("red__echo", json!({})).refused_by("allowlist");
    assert_eq!(server.calls().len(), 2);
}

#[test]
fn a_deleted_profiles_sidecars_and_tokens_do_not_work_for_the_next_of_its_name() {
    let server = Fixture::http(STATELESS);
    let picket = two_teams(Registry::default(), &server);
    let (mut sidecar, _) = sidecar_in(&picket, "red");
    assert_has!(picket.run("delete profile red --yes").failure(), "has sidecars");
    sidecar.process.stop(Signal::SIGTERM);
    until("it is deleted", || picket.run("delete profile red --yes").ok);
    let again = resource("Profile", "red", &json!({"servers": ["red"]}));
    picket.administrator().apply(again).success();
    assert_lacks!(picket.cli("caller list"), "red");

    for (folder, refusal) in [("red", "revoked"), ("fresh", "join token")] {
        picket.write(&format!("{folder}.token"), picket.read("red.token"));
        let mut command = peers::command(&picket.sidecar_words(folder));
        let started = process::Running::start(command.args(["--listen", "127.0.0.1:0"]), picket.path("again.log"));
        until("it is refused", || started.log().contains(refusal));
    }

    picket.cli("delete profile blue --yes");
    picket.cli("publisher revoke blue --reason hostile");
    picket.cli("delete server blue --yes");
    assert_has!(picket.run("delete publisher blue --yes").failure(), "is revoked");
}

#[test]
fn a_prune_deletes_what_the_files_lack_within_its_team_and_its_limit() {
    let server = Fixture::http(STATELESS);
    let picket = two_teams(Registry::default(), &server);
    let count = || picket.cli("export --plain").matches("kind:").count();
    let red = picket.member("red", "submitter");
    let publisher = resource("Publisher", "red", &json!({"contact": "a@example.com"}));
    let profile = |servers: Value| resource("Profile", "red", &json!({"servers": servers}));
    assert_eq!(count(), 10);

    std::fs::create_dir(picket.path("empty")).unwrap();
    assert_has!(picket.run("apply -f empty --prune --yes").failure(), "holds no .yaml");
    assert_has!(
        picket.administrator().apply_with("--prune --yes", &publisher).failure(),
        "9 of 10",
        "--prune-limit 9"
    );
    let strangers = ["one", "two", "three"].map(|name| resource("Profile", name, &json!({})));
    assert_has!(
        red.apply_with("--prune --yes", documents(&strangers)).failure(),
        "3 of 3"
    );
    let listed = documents(&[publisher.clone(), profile(json!(["red"]))]);
    assert_has!(
        red.apply_with("--prune --yes", listed).failure(),
        "still named by profile red"
    );
    let files = documents(&[publisher.clone(), profile(json!([]))]);
    assert_has!(
        red.apply_with("--prune --dry-run", &files).success(),
        "McpServer red would be deleted"
    );
    assert_has!(
        red.apply_with("--prune", &files).failure(),
        "Delete server red?",
        "not confirmed"
    );
    let stale = json!({"files": [{"name": "f", "text": files}], "prune": {"confirmed": []}});
    assert_eq!(
        red.request(reqwest::Method::POST, "/v1/apply", Some(&stale)).status(),
        409
    );
    assert_eq!(count(), 10);

    assert_has!(
        red.apply_with("--prune --yes", &files).success(),
        "McpServer red deleted"
    );
    assert_eq!(count(), 9);
    picket
        .administrator()
        .apply_with("--prune --yes --team blue --prune-limit 3", publisher)
        .success();
    assert_eq!(count(), 6);
    assert_eq!(picket.rows("server list"), [Value::Null; 0]);
}
