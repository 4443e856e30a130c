//! Disconnects of a tool, a publisher, a caller and a profile.

use crate::*;

#[test]
fn a_tool_is_cut_off_in_flight_and_its_pin_is_checked_when_it_comes_back() {
    for (own, theirs) in [(STATELESS, HANDSHAKE), (HANDSHAKE, STATELESS)] {
        let server = Fixture::http(theirs);
        server.slow_tool("slow").writing_tool("write");
        let mut picket = Registry::default()
            .untrusted("s", &server)
            .profile(json!({"approver": "second-person"}))
            .approved();
        let client = picket.client(own);
        let mut changes = (client.names(), client.listen(&[])).1;
        assert_has!(
            picket.run("disconnect s --tool s__slow --reason typo").failure(),
            "has no tool"
        );

        std::thread::scope(|threads| {
            let in_flight = threads.spawn(|| client.call("s__slow", json!({})));
            server.first("tools/call");
            assert_has!(
                picket.cli("disconnect s --tool slow --reason hostile --wait"),
                "No sidecar can reach tool slow of s"
            );
            assert_has!(in_flight.join().unwrap().refused_by("disconnect"), "may have acted");
        });
        server.release();
        changes.next_of("notifications/tools/list_changed");
        assert_eq!(picket.audit("--tool slow", 1)[0]["outcome"], "withheld");

        client.call("s__write", json!({})).refused_by("approvals");
        until("the call waits", || picket.rows("approval list").len() == 1);
        picket.cli("disconnect s --tool write --reason hostile --wait");
        until("its approval is void", || picket.rows("approval list").is_empty());
        picket.set(json!({"defences": {"allowlist": "off", "approvals": "off"}}));
        assert_eq!(client.names(), ["s__echo"]);
        client.call("s__slow", json!({})).refused_by("disconnect");
        picket
            .client(own)
            .only("s")
            .call("write", json!({}))
            .refused_by("disconnect");
        client.call("s__echo", json!({})).result();
        assert_eq!(server.calls().len(), 2);
        assert_has!(picket.cli("server show s"), "slow, write");
        assert_has!(picket.run("reconnect s").failure(), "is not disconnected");

        server.define(
            "tools",
            Fixture::definition("slow", json!({"description": "changed meanwhile"})),
        );
        picket.cli("reconnect s --tool slow");
        client.call("s__slow", json!({})).refused_by("pinning");
        picket.cli("reconnect s --tool write");
        client.call("s__write", json!({})).result();
    }
}

#[test]
fn a_task_of_a_disconnected_tool_gives_no_result() {
    let server = Fixture::http(STATELESS);
    run_as_task(
        &server,
        "working",
        json!({"content": [{"type": "text", "text": "MARKER"}]}),
    );
    let picket = Registry::default().untrusted("s", &server).approved();
    let (client, task) = start_task(picket.client(HANDSHAKE));
    server.release();
    assert_has!(task_result(&client, &task), "MARKER");
    picket.cli("disconnect s --tool job --reason hostile --wait");
    client.request("tasks/result", task).refused_by("disconnect");
}

#[test]
fn a_caller_is_cut_off_everywhere_and_nobody_else_is() {
    let (remote, local) = (Fixture::http(STATELESS), Fixture::stdio(HANDSHAKE, ""));
    remote.slow_tool("slow");
    let picket = Registry::default()
        .untrusted("remote", &remote)
        .untrusted("local", &local)
        .approved();
    let token = picket.cli("caller token mallory");
    let theirs = ERAS.map(|revision| picket.client(revision).token(Some(token.trim())));
    let other = picket.caller("mallory-2", STATELESS);
    [&theirs[0], &other]
        .iter()
        .for_each(|client| _ = client.call("local__echo", json!({})).result());
    let (streams, processes) = (
        theirs.each_ref().map(|client| client.listen(&[])),
        local.state().sessions.len(),
    );

    std::thread::scope(|threads| {
        let [cut, spared] = [&theirs[0], &other].map(|client| threads.spawn(|| client.call("remote__slow", json!({}))));
        until("both calls have arrived", || remote.calls().len() == 2);
        let ran = picket.run("disconnect --caller Mallory --reason stolen --wait");
        assert_eq!(ran.stderr, "");
        assert_has!(ran.success(), "No sidecar can serve caller Mallory");
        cut.join().unwrap().refused_by("disconnect");
        remote.release();
        spared.join().unwrap().result();
    });
    streams.into_iter().for_each(|stream| stream.for_each(drop));
    until("their process has ended", || {
        local.state().sessions.len() == processes - 1
    });
    let (late, renewed) = (picket.sidecar("late", "", &[]), picket.cli("caller token mallory"));
    for client in [picket.client(STATELESS), late.client(STATELESS)].map(|client| client.token(Some(renewed.trim()))) {
        client.call("remote__echo", json!({})).refused_by("disconnect");
        client.request("tools/list", json!({})).refused_by("disconnect");
    }
    assert_eq!(remote.calls().len(), 2);
    other.call("local__echo", json!({})).result();
    assert_has!(
        picket.run("disconnect --caller nobody --reason typo").stderr,
        "Check the name"
    );

    picket.cli("reconnect --caller mallory");
    picket
        .client(STATELESS)
        .token(Some(renewed.trim()))
        .call("remote__echo", json!({}))
        .result();
}

#[test]
fn a_profile_is_cut_off_with_whatever_it_gains_and_no_other_is() {
    let (remote, local) = (Fixture::http(STATELESS), Fixture::stdio(HANDSHAKE, ""));
    remote.slow_tool("slow");
    let mut picket = Registry::default()
        .untrusted("remote", &remote)
        .untrusted("local", &local)
        .approved();
    let other = resource("Profile", "other", &json!({"servers": ["remote"]}));
    picket.administrator().apply(other).success();
    picket.write("other.token", picket.cli("fleet token --profile other"));
    let token = picket.cli("caller token bystander --profile other");
    let sidecar = picket.sidecar("other", "", &[]);
    let bystander = sidecar.client(STATELESS).token(Some(token.trim()));
    let client = picket.client(STATELESS);
    client.call("local__echo", json!({})).result();
    assert_has!(
        picket.run("disconnect --profile defualt --reason typo").failure(),
        "defualt"
    );

    std::thread::scope(|threads| {
        let [cut, spared] =
            [&client, &bystander].map(|client| threads.spawn(|| client.call("remote__slow", json!({}))));
        until("both calls have arrived", || remote.calls().len() == 2);
        assert_has!(
            picket.cli("disconnect --profile default --reason breached --wait"),
            "No sidecar can serve profile default"
        );
        cut.join().unwrap().refused_by("disconnect");
        remote.release();
        spared.join().unwrap().result();
    });
    until("its process has ended", || local.state().sessions.is_empty());
    picket.apply(|registry| registry.untrusted("newcomer", &remote));
    picket.approve("newcomer");
    let late = picket.sidecar("late", "", &[]);
    for client in [picket.caller("new", STATELESS), late.client(STATELESS)] {
        for tool in ["remote__echo", "newcomer__echo"] {
            assert_has!(client.call(tool, json!({})).refused_by("disconnect"), "profile default");
        }
    }
    assert_eq!(remote.calls().len(), 2);
    bystander.call("remote__echo", json!({})).result();
    assert_has!(picket.cli("incident list"), "profile default", "breached");

    let older = crate::flow_registry::Greeter::enrol(&picket);
    let policy = || parse(&older.hello(false, None).policy.unwrap().statement);
    assert_eq!([&policy()["servers"], &policy()["disconnects"]], [&json!([]); 2]);

    picket.cli("reconnect --profile default");
    client.call("newcomer__echo", json!({})).result();
    assert_eq!(policy()["servers"].as_array().unwrap().len(), 3);
}

#[test]
fn a_publisher_is_cut_off_with_whatever_it_adds() {
    let server = Fixture::http(STATELESS);
    let mut picket = Registry::default()
        .untrusted("one", &server)
        .untrusted("second", &server)
        .approved();
    picket.write(
        "other.yaml",
        resource("Publisher", "others", &json!({"contact": "others@example.com"})),
    );
    picket.cli("apply -f other.yaml");
    picket.apply(|registry| registry.entry("bystander", merged(server.spec(), json!({"publisher": "others"}))));
    picket.approve("bystander");
    picket.cli("disconnect second --reason its-own");
    assert_has!(
        picket.cli("disconnect --publisher tests --reason breached --wait"),
        "one, second"
    );

    picket.apply(|registry| {
        registry
            .untrusted("newcomer", &server)
            .entry("one", merged(server.spec(), json!({"publisher": "others"})))
    });
    picket.approve("newcomer");
    let client = picket.client(STATELESS);
    assert_eq!(client.names(), ["bystander__echo"]);
    ["one", "newcomer"].iter().for_each(|name| {
        _ = client
            .call(&format!("{name}__echo"), json!({}))
            .refused_by("disconnect")
    });
    assert!(server.calls().is_empty());
    assert_has!(
        picket.run("reconnect newcomer").failure(),
        "reconnect --publisher tests"
    );
    assert_eq!(picket.rows("incident list").len(), 4);

    let lifted = picket.run("reconnect --publisher tests");
    assert_has!(lifted.stderr, "Another disconnect stands, of server second");
    assert_has!(lifted.stdout, "but not those above");
    client.call("newcomer__echo", json!({})).result();
    client.call("second__echo", json!({})).refused_by("disconnect");
}

#[test]
fn waiting_outlasts_a_replica_and_fails_if_the_disconnect_was_lifted_meanwhile() {
    let picket = Registry::default().untrusted("s", &Fixture::http(STATELESS)).approved();
    let thaw = |signal| process::signal(picket.pid("sidecar"), signal);
    thaw(process::Signal::SIGSTOP);
    assert_has!(
        picket
            .run("disconnect s --reason test --wait --timeout 1s --json")
            .stdout,
        r#""behind":1"#,
        r#""lease_until":"20"#
    );
    let mut waiting = process::Running::start(
        picket
            .command()
            .args("disconnect s --reason test --wait --timeout 60s".split(' ')),
        picket.path("wait.log"),
    );
    waiting.wait_for("it waits", |it| {
        it.log().contains("Acknowledged by 0 of 1").then_some(())
    });
    picket.kill_control_plane();
    let _serving = picket.serve(&[]);
    picket.cli("reconnect s");
    thaw(process::Signal::SIGCONT);
    until("it has failed", || {
        waiting.log().contains("has been reconnected meanwhile")
    });
    assert_lacks!(waiting.log(), "No sidecar can");
}
