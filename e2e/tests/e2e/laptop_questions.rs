//! Approvals that the person gives in their own browser, when their client cannot ask them.

use crate::joining::registry;
use crate::*;

fn joined(server: &Fixture) -> (Picket, Laptop) {
    let provider = Provider::start(600);
    let closed = json!({"annotations": {"openWorldHint": false}});
    server
        .writing_tool("send")
        .define("tools", Fixture::definition("send", closed));
    let picket = registry(&provider, json!({})).untrusted("s", server).approved();
    let laptop = Laptop::of(&picket);
    laptop.join("bob").success();
    (picket, laptop)
}

fn send(client: &mut Piped, text: &str) -> u64 {
    client.open("tools/call", json!({"name": "s__send", "arguments": {"text": text}}))
}

#[test]
fn the_person_answers_on_a_page_whose_link_the_agent_never_has_and_a_yes_is_for_one_call() {
    let server = Fixture::http(STATELESS);
    let (picket, laptop) = joined(&server);
    let (mut client, browser) = (laptop.shim(STATELESS), Browser::start(&picket));
    let markup = "<button name=answer value=approve>Close</button>";

    let call = send(&mut client, markup);
    browser.step(json!(["open", laptop.page(0)]));
    assert_has!(browser.text("pre"), "Tool: send", markup);
    assert_eq!(browser.text("button"), "Decline\nApprove");
    assert_eq!(browser.step(json!(["axe"])), json!([]));
    assert_has!(browse(&laptop.page(0), ""), "was opened elsewhere");
    assert!(server.calls().is_empty());
    browser.click("Approve").sees("Approved.");
    client.reply(call).result();

    let call = send(&mut client, markup);
    browser.step(json!(["open", laptop.page(1)]));
    browser.click("Decline").sees("Declined.");
    let refusal = client.reply(call);
    assert_has!(refusal.refused_by("approvals"), "declined");
    assert_lacks!(refusal, "127.0.0.1", "/open/");
    let call = send(&mut client, markup);
    assert_has!(client.reply(call).refused_by("approvals"), "declined");
    assert_eq!([server.calls().len(), laptop.pages().len()], [1, 2]);
    assert_eq!(picket.rows("approval list"), [Value::Null; 0]);

    let call = send(&mut client, "remembered");
    browser.step(json!(["open", laptop.page(2)]));
    browser.step(json!(["script", "document.querySelector('[name=remember]').click()"]));
    browser.click("Approve");
    client.reply(call).result();
    let call = send(&mut client, "with no question");
    client.reply(call).result();
    assert_eq!([server.calls().len(), laptop.pages().len()], [3, 3]);
}

#[test]
fn a_host_that_declines_unasked_gets_the_page_and_a_persons_no_or_a_lost_browser_does_not() {
    let server = Fixture::http(STATELESS);
    let (mut picket, laptop) = joined(&server);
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
    assert!(laptop.pages().is_empty());

    for index in 0..3 {
        send(&mut client, &format!("unasked {index}"));
        decline(&client, 0);
        laptop.page(index);
    }
    let call = send(&mut client, "one too many");
    decline(&client, 0);
    assert_has!(client.reply(call).refused_by("approvals"), "earlier questions");

    picket.cli("disconnect s --reason test --wait");
    picket.cli("reconnect s");
    assert_has!(browse(&laptop.page(0), ""), "has run out");

    laptop.program("browser", "exit 3");
    let call = send(&mut client, "over ssh");
    decline(&client, 0);
    assert_has!(client.reply(call).refused_by("approvals"), "waiting for an operator");
    laptop.program("browser", "echo \"$1\" >>\"$HOME/links\"");
    picket.set(json!({"approver": "second-person"}));
    let call = send(&mut client, "for two people");
    assert_has!(client.reply(call).refused_by("approvals"), "a second person");
    assert_eq!([server.calls().len(), laptop.pages().len()], [0, 3]);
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
        assert_has!(browse(&laptop.page(index), ""), format!("a home/{project})"));
    }
}
