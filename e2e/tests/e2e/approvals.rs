//! A person's yes, asked for through elicitation.

use crate::*;

fn notes() -> (Fixture, Picket) {
    let server = Fixture::http(HANDSHAKE);
    server.writing_tool("write").writing_tool("erase");
    let picket = Registry::default().untrusted("notes", &server).approved();
    (server, picket)
}

#[test]
fn a_write_runs_only_after_a_person_has_seen_its_literal_arguments_and_said_yes() {
    let (server, mut picket) = notes();
    let arguments = json!({"to": "#soc", "text": format!("{} END\u{202e}", "long ".repeat(3000))});
    let noes = [
        json!({"action": "decline"}),
        json!({"action": "cancel"}),
        json!({"action": "accept"}),
        json!({"action": "accept", "content": {"approve": false}}),
    ];
    for revision in ERAS {
        picket.client(revision).call("notes__write", arguments.clone()).refused_by("approvals");
        for no in noes.clone() {
            picket
                .client(revision)
                .answering(move |_| no.clone())
                .call("notes__write", arguments.clone())
                .refused_by("approvals");
        }
    }
    assert!(server.calls().is_empty());

    for client in ERAS.map(|revision| picket.client(revision).approving()) {
        client.call("notes__echo", json!({})).result();
        client.call("notes__write", arguments.clone()).result();
        let [asked] = client.heard("elicitation/create").try_into().unwrap();
        assert_has!(
            asked["params"]["message"].as_str().unwrap(),
            "notes",
            "write",
            "#soc",
            "long ".repeat(3000),
            r"END\u202e"
        );
        assert_eq!(server.calls().last().unwrap().json["params"]["arguments"], arguments);
    }
    picket.audit("--tool write --decision allowed", 2);
    let rows = picket.audit("--tool write", 12);
    assert_eq!(rows.len(), 12, "one row for each call, whatever its rounds");
    assert_has!(rows[11], r#""decision":"allowed""#, "approved by agent");

    picket.switch_off("approvals");
    picket.client(STATELESS).call("notes__erase", json!({})).result();
    assert_eq!(server.calls().last().unwrap().json["params"]["name"], "erase");
}

#[test]
fn an_approval_serves_one_call_by_one_caller_once() {
    let (server, picket) = notes();
    let (client, stranger) = (picket.client(STATELESS).approving(), picket.caller("stranger", STATELESS).approving());
    let call = json!({"name": "notes__write", "arguments": {"amount": 9007199254740993u64}});
    let granted = || {
        let asked = client.open("tools/call", call.clone()).reply();
        let (key, request) = asked.result()["inputRequests"].as_object().unwrap().iter().next().unwrap();
        merged(
            call.clone(),
            json!({"requestState": asked.result()["requestState"], "inputResponses": {key: client.answer(request)}}),
        )
    };
    let retry = |client: &Client, params: Value| client.open("tools/call", params).reply();

    retry(&client, merged(granted(), json!({"arguments": {"amount": 9007199254740992u64}}))).refused_by("approvals");
    retry(&client, merged(granted(), json!({"name": "notes__erase"}))).refused_by("approvals");
    retry(&client, merged(granted(), json!({"requestState": "0".repeat(32)}))).refused_by("approvals");
    retry(&stranger, granted()).refused_by("approvals");
    let unasked = merged(call.clone(), json!({"inputResponses": granted()["inputResponses"]}));
    assert_eq!(retry(&client, unasked).result()["resultType"], "input_required");
    assert!(server.calls().is_empty());

    let good = granted();
    assert_has!(retry(&client, good.clone()).text(), "written");
    retry(&client, good).refused_by("approvals");
    assert_eq!(server.calls().len(), 1);
}

#[test]
fn a_disconnect_while_the_person_thinks_voids_the_approval() {
    let (server, picket) = notes();
    let client = picket.client(HANDSHAKE).approving();
    let mut call = client.open("tools/call", json!({"name": "notes__write"}));
    let asked = call.next_of("elicitation/create");

    picket.cli("disconnect notes --reason test");
    client.send(json!({"id": asked["id"], "result": client.answer(&asked)}));
    call.reply().refused_by("disconnect");
    assert!(server.calls().is_empty());
}

#[test]
fn the_reviewer_and_the_profile_decide_what_needs_approval() {
    let (server, mut picket) = notes();
    picket.cli("server approve notes --yes --read write --write echo");
    let client = picket.client(STATELESS);

    client.call("notes__echo", json!({})).refused_by("approvals");
    client.call("notes__write", json!({})).result();
    assert_eq!(client.tools()[0]["annotations"]["readOnlyHint"], true);

    picket.set(json!({"approvals": "all"}));
    client.call("notes__write", json!({})).refused_by("approvals");
    assert_eq!(server.calls().len(), 1);
}
