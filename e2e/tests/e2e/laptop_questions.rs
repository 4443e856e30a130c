//! Approvals that the person gives on their own desktop, when their client cannot ask them.

use std::process::Command;

use crate::joining::registry;
use crate::*;

fn joined(server: &Fixture, prepare: impl FnOnce(Laptop) -> Laptop) -> (Picket, Laptop) {
    let provider = Provider::start(600);
    let closed = json!({"annotations": {"openWorldHint": false}});
    server
        .writing_tool("send")
        .define("tools", Fixture::definition("send", closed));
    let picket = registry(&provider, json!({})).untrusted("s", server).approved();
    let laptop = prepare(Laptop::of(&picket));
    laptop.join("bob").success();
    (picket, laptop)
}

fn send(client: &mut Piped, text: &str) -> u64 {
    client.open("tools/call", json!({"name": "s__send", "arguments": {"text": text}}))
}

#[test]
fn a_real_window_is_answered_by_its_buttons_and_never_by_typing_or_through_a_port() {
    let server = Fixture::http(STATELESS);
    let (picket, laptop) = joined(&server, |laptop| {
        std::fs::remove_file(laptop.path("bin/zenity")).unwrap();
        laptop.with_systemd()
    });
    let mut client = laptop.shim(STATELESS);
    let call = send(&mut client, "before the desktop has started");
    assert_has!(client.reply(call).refused_by("approvals"), "waiting for an operator");
    assert_has!(laptop.read(".picket/laptop/sidecar.log"), "cannot ask on the desktop");

    let mut screen = Command::new("Xvfb");
    screen.args(["-displayfd", "1", "-nolisten", "tcp", "-noreset"]);
    let mut screen = process::Running::start(&mut screen, picket.path("screen.log"));
    let number = |screen: &process::Running| screen.log().lines().find_map(|line| line.parse::<u32>().ok());
    let display = format!(":{}", screen.wait_for("the screen is ready", number));
    laptop
        .systemctl(&format!("set-environment DISPLAY={display}"))
        .success();
    let xdotool = |words: &str| Ran::of(Command::new("xdotool").env("DISPLAY", &display).args(words.split(' ')));
    let window = || {
        wait_for("a window is shown", || {
            let found = xdotool("search --onlyvisible --name ^Picket$").stdout;
            found.lines().next().map(str::to_owned)
        })
    };
    let press = |keys: &str| xdotool(&format!("windowfocus --sync {} key --delay 100 {keys}", window())).success();

    let sidecar = laptop.sidecars()[0];
    let call = send(&mut client, "ARGUMENT-MARKER");
    window();
    for pid in process::descendants(sidecar) {
        let words = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        assert_lacks!(words, "ARGUMENT-MARKER", "http");
    }
    press("y space Return");
    assert_has!(client.reply(call).refused_by("approvals"), "declined");
    assert!(server.calls().is_empty());

    let call = send(&mut client, "approved");
    press("Tab Tab Tab space");
    client.reply(call).result();
    assert_eq!(server.calls().len(), 1);
}

#[test]
fn a_yes_is_for_one_call_unless_it_is_remembered_and_a_no_stands() {
    let server = Fixture::http(STATELESS);
    let (picket, laptop) = joined(&server, |laptop| laptop);
    let mut client = laptop.shim(STATELESS);

    let call = send(&mut client, "Approve");
    assert_has!(laptop.window(0), "Tool: send", r#""text": "Approve""#);
    assert!(server.calls().is_empty());
    laptop.press(0, "Approve");
    client.reply(call).result();

    let call = send(&mut client, "Approve");
    laptop.press(1, "Decline");
    assert_has!(client.reply(call).refused_by("approvals"), "declined");
    let call = send(&mut client, "Approve");
    assert_has!(client.reply(call).refused_by("approvals"), "declined");
    assert_eq!([server.calls().len(), laptop.windows().len()], [1, 2]);
    assert_eq!(picket.rows("approval list"), [Value::Null; 0]);

    let call = send(&mut client, "remembered");
    laptop.press(2, "Approve and remember");
    client.reply(call).result();
    let call = send(&mut client, "with no question");
    client.reply(call).result();
    assert_eq!([server.calls().len(), laptop.windows().len()], [3, 3]);
}

#[test]
fn a_host_that_declines_unasked_gets_a_window_and_a_persons_no_or_a_missing_desktop_does_not() {
    let server = Fixture::http(STATELESS);
    let (mut picket, laptop) = joined(&server, |laptop| laptop);
    let mut client = laptop.shim(HANDSHAKE);
    client.greet();
    let decline = |client: &Piped, after: u64| {
        let question = client.next(|message| message["method"] == "elicitation/create");
        std::thread::sleep(std::time::Duration::from_millis(after));
        client.send(&json!({"jsonrpc": "2.0", "id": question.json["id"], "result": {"action": "decline"}}));
    };

    let call = send(&mut client, "a person says no");
    decline(&client, 1200);
    assert_has!(client.reply(call).refused_by("approvals"), "declined");
    assert!(laptop.windows().is_empty());

    for index in 0..3 {
        send(&mut client, &format!("unasked {index}"));
        decline(&client, 0);
        laptop.window(index);
    }
    let call = send(&mut client, "one too many");
    decline(&client, 0);
    assert_has!(client.reply(call).refused_by("approvals"), "earlier questions");

    picket.cli("disconnect s --reason test --wait");
    picket.cli("reconnect s");
    until("the windows have closed", || {
        !laptop.windows().into_iter().any(process::is_alive)
    });

    laptop.program("zenity", "exit 127");
    let call = send(&mut client, "over ssh");
    decline(&client, 0);
    assert_has!(client.reply(call).refused_by("approvals"), "waiting for an operator");
    laptop.program("zenity", "cat >/dev/null; echo Approve");
    picket.set(json!({"approver": "second-person"}));
    let call = send(&mut client, "for two people");
    assert_has!(client.reply(call).refused_by("approvals"), "a second person");
    assert_eq!([server.calls().len(), laptop.windows().len()], [0, 3]);
}

#[test]
fn a_yes_in_one_project_is_not_for_the_same_call_in_another() {
    let (provider, server) = (Provider::start(600), Fixture::stdio(STATELESS, ""));
    server.writing_tool("send");
    let entry = merged(server.spec(), json!({"cwd": "${workspaceFolder}"}));
    let picket = registry(&provider, json!({})).entry("s", entry).approved();
    let laptop = Laptop::of(&picket);
    laptop.write(".claude.json", "{}");
    laptop.join("bob").success();
    let mut windows = ["first", "second"].map(|project| {
        laptop.write(&format!("{project}/README"), "");
        laptop.start_entry(".claude.json", project, STATELESS)
    });
    for (index, project) in ["first", "second"].into_iter().enumerate() {
        send(&mut windows[index], "the same");
        assert_has!(laptop.window(index), format!("a home/{project})"));
    }
}
