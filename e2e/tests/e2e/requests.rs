//! A developer finds a server, asks for it, and hears the answer.

use crate::teams::{server_spec, two_teams};
use crate::*;

#[test]
fn a_developer_with_no_operators_role_asks_and_their_machine_shows_the_answer() {
    let (provider, server, hook) = (Provider::start(600), Fixture::http(STATELESS), Hook::start());
    let registry = joining::registry(&provider, json!({})).env("PICKET_WEBHOOK_URL", &hook.url);
    let mut picket = two_teams(registry, &server);
    picket.set(json!({"owner": "red"}));
    let unapproved = resource("McpServer", "draft", &server_spec(&server, json!({})));
    picket.administrator().apply(unapproved).success();
    let laptop = Laptop::of(&picket);
    laptop.join("bob").success();
    let mut agent = laptop.shim(STATELESS);
    assert_has!(
        agent.call("blue__echo", json!({})).raw,
        "-32602",
        "picket request new blue",
        "--profile default"
    );

    assert_has!(laptop.run("catalog").failure(), "picket login");
    assert_has!(signing_in(&mut laptop.command("login"), "bob").success(), "(requester)");
    let catalog = laptop.run("catalog ECHO").success();
    assert_has!(catalog, "blue", "a test");
    assert_lacks!(catalog, "draft", "127.0.0.1");
    assert_has!(laptop.run("server list").failure(), "needs the role viewer");

    assert_has!(
        laptop.run("request new blue --reason reports").success(),
        "reviewers of team red"
    );
    assert_has!(laptop.run("request new blue --reason again").failure(), "already");
    assert_has!(
        hook.heard("request.opened")[0]["text"],
        "reports",
        "picket request show 1"
    );
    assert_has!(
        picket.member("blue", "reviewer").run("request approve 1").failure(),
        "in team red"
    );
    assert!(server.calls().is_empty());
    picket.member("red", "reviewer").cli("request approve 1");
    agent.call("blue__echo", json!({})).result();
    until("the person is told", || {
        laptop
            .read("notifications")
            .contains("blue was approved by reviewer-of-red")
    });

    assert_has!(laptop.run("request new wiki --reason notes").failure(), "--source");
    let asked = laptop
        .run("request new wiki --source npm:wiki-mcp --reason notes --json")
        .success();
    let id = &parse(&asked)["id"];
    assert_eq!(parse(&asked)["team"], Value::Null);
    assert_has!(
        picket.run(&format!("request approve {id}")).failure(),
        "picket server approve wiki"
    );
    picket.cli(&format!("request deny {id} --reason unmaintained"));
    until("the person is told", || {
        laptop.read("notifications").contains("unmaintained")
    });
    assert_eq!(laptop.read("notifications").lines().count(), 2);

    std::thread::scope(|threads| {
        let waiting = threads.spawn(|| laptop.run("request new red --reason more --wait"));
        until("it is open", || picket.rows("request list").len() == 1);
        let by_file = resource(
            "Profile",
            "default",
            &json!({"servers": ["red"], "laptops": {"groups": ["dev"]}}),
        );
        picket.administrator().apply(by_file).success();
        assert_has!(waiting.join().unwrap().success(), "red was approved");
    });
    assert_eq!(laptop.run("request list --json").success().lines().count(), 3);
    assert_eq!(picket.operator("eve", "requester").cli("request list --all --json"), "");
}

#[test]
fn nobody_approves_their_own_request_under_strict_settings() {
    let picket = Registry::default().strict().up();
    let rita = picket.operator("rita", "reviewer");
    rita.cli("request new wiki --source https://wiki.example/mcp --reason notes");
    assert_has!(rita.run("request approve 1").failure(), "somebody else");
    assert_has!(picket.run("request withdraw 1").failure(), "only rita");
    rita.cli("request withdraw 1");
    assert_has!(picket.run("request approve 1").failure(), "already withdrawn");
}
