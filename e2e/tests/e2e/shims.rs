//! Clients that are started twice, or that outlast their sidecar.

use std::io::{Read, Write};

use picket_e2e::process::Signal;
use reqwest::Method;

use crate::joining::registry;
use crate::*;

fn piped(picket: &Picket, revision: &'static str) -> Piped {
    let mut command = peers::command(&picket.sidecar_words("piped"));
    Piped::start(command.arg("--stdio"), revision)
}

#[test]
fn a_shims_client_outlasts_its_sidecar_and_a_lost_call_is_never_sent_twice() {
    let (provider, server) = (Provider::start(600), Fixture::http(STATELESS));
    server.slow_tool("slow").writing_tool("send");
    let picket = registry(&provider, json!({})).untrusted("s", &server).approved();
    let laptop = Laptop::of(&picket);
    laptop.join("bob").success();
    laptop.stop_sidecar(Signal::SIGTERM);
    let [mut first, mut second] = [HANDSHAKE, STATELESS].map(|revision| laptop.shim(revision));
    first.greet();
    second.call("s__echo", json!({})).result();
    until("one sidecar serves both", || laptop.sidecars().len() == 1);

    let slow = first.open("tools/call", json!({"name": "s__slow"}));
    until("the server has the call", || server.calls().len() == 2);
    laptop.stop_sidecar(Signal::SIGKILL);
    assert_has!(first.reply(slow).complaint(), "restarted", "may have acted");
    first.next(|message| message["method"] == "notifications/tools/list_changed");
    let write = first.open("tools/call", json!({"name": "s__send"}));
    let question = first.next(|message| message["method"] == "elicitation/create");
    let yes = json!({"action": "accept", "content": {"approve": true}});
    first.send(&json!({"jsonrpc": "2.0", "id": question.json["id"], "result": yes}));
    first.reply(write).result();
    second.call("s__echo", json!({})).result();
    let names: Vec<_> = server
        .calls()
        .iter()
        .map(|call| call.json["params"]["name"].clone())
        .collect();
    assert_eq!(names, ["echo", "slow", "send", "echo"]);
}

#[test]
fn the_control_socket_serves_nobody_without_its_secret() {
    let server = Fixture::http(STATELESS);
    let picket = Registry::default()
        .untrusted("s", &server)
        .profile(json!({"auth": "none"}))
        .approved();
    let mut owner = piped(&picket, STATELESS);
    owner.call("s__echo", json!({})).result();
    let endpoint = parse(&picket.read("piped/socket.json"));
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "s__echo"}});
    let calls_after = |secret: &Value| {
        let mut socket = std::net::TcpStream::connect(endpoint["address"].as_str().unwrap()).unwrap();
        let lines = format!("{}\n{}\n{call}\n", secret.as_str().unwrap(), json!({"mcp": {}}));
        socket.write_all(lines.as_bytes()).unwrap();
        _ = socket.shutdown(std::net::Shutdown::Write);
        _ = socket.read_to_end(&mut Vec::new());
        server.calls().len()
    };
    assert_eq!(calls_after(&json!("")), 1);
    assert_eq!(calls_after(&endpoint["sidecar_secret"]), 1);
    assert_eq!(calls_after(&endpoint["client_secret"]), 2);
}

#[test]
fn a_stdio_sidecar_started_twice_or_again_during_a_call_serves_each_client() {
    let server = Fixture::http(STATELESS);
    server.slow_tool("slow");
    let picket = Registry::default()
        .untrusted("s", &server)
        .profile(json!({"auth": "none"}))
        .approved();
    let mut first = piped(&picket, STATELESS);
    first.call("s__echo", json!({})).result();
    let mut second = piped(&picket, HANDSHAKE);
    second.greet().result();
    second.call("s__echo", json!({})).result();

    first.open("tools/call", json!({"name": "s__slow"}));
    until("the server has the call", || server.calls().len() == 3);
    first.close_input();
    until("the first takes no more clients", || {
        !picket.path("piped/socket.json").exists()
    });
    let mut third = piped(&picket, STATELESS);
    third.call("s__echo", json!({})).result();
    second.call("s__echo", json!({})).result();
    assert!(!process::is_alive(first.pid()));
    assert_eq!(picket.audit("--tool echo", 4).len(), 4);
    assert_eq!(picket.rows("fleet list").len(), 2);
}

#[test]
fn an_http_session_outlasts_a_restart_for_its_own_caller_until_it_is_ended() {
    let server = Fixture::http(STATELESS);
    server.writing_tool("send");
    let picket = Registry::default().untrusted("s", &server).approved();
    let address = free_address();
    let start = || {
        let ready = picket.path("ready.json");
        _ = std::fs::remove_file(&ready);
        let mut command = peers::command(&picket.sidecar_words("own"));
        command.args(["--listen", &address, "--ready-file"]).arg(&ready);
        let mut sidecar = process::Running::start(&mut command, picket.path("own.log"));
        sidecar.wait_for("it holds policy", |_| ready.exists().then_some(()));
        sidecar
    };
    let url = format!("http://{address}/mcp");
    let stranger = picket.cli("caller token stranger");
    let mut sidecar = start();
    let client = Client::new(&url, HANDSHAKE)
        .token(picket.info["mcp_token"].as_str())
        .approving();
    client.call("s__echo", json!({})).result();
    sidecar.stop(Signal::SIGTERM);
    let _sidecar = start();

    let other = Client::new(&url, HANDSHAKE).token(Some(stranger.trim()));
    let taken = other.bare(Method::DELETE).header("mcp-session-id", client.session());
    assert_eq!(Stream::of(taken).status(), 404);
    client.call("s__send", json!({})).result();
    assert_eq!(client.heard("elicitation/create").len(), 1);
    assert_eq!(Stream::of(client.http(Method::DELETE)).status(), 200);
    assert_eq!(client.open("ping", json!({})).status(), 404);
}
