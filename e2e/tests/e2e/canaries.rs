//! A profile's change that goes to some sidecars first.

use picket_e2e::process::Signal;

use crate::teams::two_teams;
use crate::*;

fn profile(spec: Value) -> String {
    resource("Profile", "default", &spec)
}

/// Whether each client's call reaches this server.
fn served<const N: usize>(clients: [&Client; N], server: &str) -> [bool; N] {
    clients.map(|client| client.call(&format!("{server}__echo"), json!({})).is_ok())
}

#[test]
fn a_group_gets_the_change_first_and_neither_a_disconnect_nor_an_urgent_change_waits() {
    let server = Fixture::http(STATELESS);
    let picket = two_teams(Registry::default().profile(json!({})), &server);
    let admin = picket.administrator();
    let flow_off = |spec: Value| profile(merged(json!({"defences": {"flow": "off"}}), spec));
    admin.apply(flow_off(json!({"servers": ["red"]}))).success();
    let mut sidecar = picket.sidecar("early", "", &["--group", "early"]);
    let (mut early, rest) = (sidecar.client(STATELESS), picket.client(STATELESS));
    let swapped = flow_off(json!({"servers": ["blue"]}));

    assert_has!(admin.apply_with("--canary early", &swapped).success(), "is in a canary");
    assert_eq!(
        [served([&early, &rest], "red"), served([&early, &rest], "blue")],
        [[false, true], [true, false]]
    );
    served([&early], "red");
    picket.audit("", 5);
    let shown = &picket.rows("canary show default")[0];
    assert_eq!(
        shown["canary"],
        json!({"sidecars": 1, "calls": 3, "approved": 0, "refused": {"allowlist": 2}})
    );
    assert_eq!(
        shown["rest"],
        json!({"sidecars": 1, "calls": 2, "approved": 0, "refused": {"allowlist": 1}})
    );
    assert_has!(picket.cli("canary show default"), "2 (66.7%)", "1 (50.0%)");

    picket.cli("disconnect blue --reason hostile --wait");
    early.call("blue__echo", json!({})).refused_by("disconnect");
    picket.cli("reconnect blue");
    assert_has!(admin.apply(&swapped).success(), "is in a canary");
    assert_eq!(served([&early, &rest], "blue"), [true, false]);

    sidecar.process.stop(Signal::SIGTERM);
    sidecar = picket.sidecar("early", "", &[]);
    early = sidecar.client(STATELESS);
    until("it has left the canary", || served([&early], "red") == [true]);
    assert_lacks!(picket.cli("log"), "catch-up");
    admin.apply_with("--canary 100%", &swapped).success();
    assert_eq!(served([&early, &rest], "blue"), [true, true]);
    picket.cli("canary rollback default");
    assert_eq!(served([&early, &rest], "red"), [true, true]);

    admin.apply_with("--canary nobody", &swapped).success();
    assert_has!(picket.run("canary show default").stderr, "No running sidecar");
    picket.cli("canary promote default");
    assert_eq!(served([&early, &rest], "blue"), [true, true]);

    let both = flow_off(json!({"servers": ["blue", "red"]}));
    admin.apply_with("--canary 100%", &both).success();
    let other = picket.operator("other", "administrator");
    assert_has!(other.apply_with("--urgent", &swapped).stderr, "ends the canary");
    assert_eq!(served([&early, &rest], "red"), [false, false]);

    admin.apply_with("--canary 100%", &both).success();
    assert_has!(admin.apply(profile(json!({}))).failure(), "in a canary", "urgent");
    assert_has!(
        admin.apply_with("--urgent", profile(json!({}))).stderr,
        "ends the canary"
    );
    assert_eq!(
        [served([&early, &rest], "red"), served([&early, &rest], "blue")],
        [[false; 2]; 2]
    );
    assert_eq!(picket.rows("canary list"), [Value::Null; 0]);
}

#[test]
fn a_canary_that_allows_more_starts_only_once_it_is_reviewed() {
    let server = Fixture::http(STATELESS);
    server.writing_tool("write");
    let picket = Registry::default().untrusted("s", &server).strict().up();
    let reviewer = picket.operator("rita", "reviewer");
    reviewer.admit("s", &tomorrow());
    let looser = profile(json!({"servers": ["s"], "approvals": "none", "tools": {"s": ["write"]}}));
    let annotated = looser.replace(
        r#""name":"default""#,
        r#""name":"default","annotations":{"picket.dev/canary":"100%"}"#,
    );
    assert_has!(picket.administrator().apply(annotated).success(), "waits in review 1");
    let agent = picket.client(STATELESS);
    agent.call("s__write", json!({})).refused_by("approvals");
    agent.call("s__echo", json!({})).result();
    assert_has!(picket.run("canary promote default").failure(), "has no canary");

    assert_has!(reviewer.cli("review show 1"), "100% first");
    reviewer.cli("review approve 1");
    agent.call("s__write", json!({})).result();
    assert_has!(
        picket
            .operator("sam", "submitter")
            .run("canary promote default")
            .failure(),
        "can be ended by"
    );
    reviewer.cli("canary rollback default");
    agent.call("s__write", json!({})).refused_by("approvals");
}

#[test]
fn a_canarys_second_person_is_enforced_and_an_outsider_cannot_promote_it() {
    let server = Fixture::http(STATELESS);
    server.writing_tool("write");
    let picket = Registry::default().untrusted("s", &server).approved();
    let outsider = picket.operator("sam", "submitter");
    let stricter = profile(json!({"servers": ["s"], "approver": "second-person"}));
    outsider.apply_with("--canary 100%", stricter).success();
    picket.cli("review approve 1");
    assert_has!(outsider.run("canary promote default").failure(), "can be promoted by");

    picket
        .caller("rita", STATELESS)
        .call("s__write", json!({}))
        .refused_by("approvals");
    let waiting = wait_for("the call waits", || picket.rows("approval list").pop());
    let own = format!("approval approve {}", waiting["id"].as_str().unwrap());
    assert_has!(picket.operator("rita", "reviewer").run(&own).failure(), "somebody else");
}
