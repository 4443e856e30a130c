//! Webhooks: who gets which event, in what shape, and what shows when one fails.

use std::process::Command;

use picket_e2e::process::Signal;

use crate::teams::{documents, two_teams};
use crate::*;

const SECRET: &str = "whsec_bWFkZS11cC1zZWNyZXQtZm9yLXRlc3RzLW9ubHk=";

fn webhook(picket: &Picket, name: &str, url: &str, spec: Value) -> String {
    picket.write(&format!("home/webhooks/{name}"), format!("\u{feff}{url}\r\n"));
    picket.write("home/webhooks/key", SECRET);
    resource(
        "Webhook",
        name,
        &merged(json!({"url": {"file": name}, "secret": {"file": "key"}}), spec),
    )
}

/// Whether the scheme's own library accepts a hook's first request.
fn is_signed(hook: &Hook, secret: &str) -> bool {
    let (headers, body) = hook.requests().remove(0);
    let headers = Value::from_iter(
        headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.to_str().unwrap())),
    );
    let code =
        "import json, sys, standardwebhooks as s; s.Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))";
    let mut python = Command::new(peers::installed("target/peers/venv/bin/python"));
    Ran::of(python.args(["-c", code, secret, &body, &headers.to_string()])).ok
}

#[test]
fn each_webhook_gets_its_own_events_signed_and_in_its_shape_while_another_is_down() {
    let picket = two_teams(Registry::default(), &Fixture::http(STATELESS));
    let [all, red, slack, teams, chat] = [(); 5].map(|()| Hook::start());
    let of_chat = |format: &str| json!({"format": format, "events": ["disconnect.made"]});
    let down = format!("http://{}/SECRET-PATH", free_address());
    let hooks = [
        webhook(&picket, "a-down", &down, json!({})),
        webhook(&picket, "all", &all.url, json!({})),
        webhook(&picket, "red", &red.url, json!({"teams": ["red"]})),
        webhook(&picket, "slack", &slack.url, of_chat("slack")),
        webhook(&picket, "teams", &teams.url, of_chat("teams")),
        webhook(&picket, "chat", &chat.url, of_chat("google-chat")),
    ];
    picket.administrator().apply(documents(&hooks)).success();
    let escaping = resource(
        "Webhook",
        "x",
        &json!({"url": {"file": "../admin.token"}, "format": "slack"}),
    );
    assert_has!(picket.administrator().apply(escaping).failure(), "spec.url.file");
    let inline = resource("Webhook", "x", &json!({"url": down, "format": "slack"}));
    let refusal = picket.administrator().apply(inline).failure();
    assert_has!(refusal, "{file: NAME}");
    assert_lacks!(refusal, "SECRET-PATH");

    picket.cli("disconnect blue --reason <!channel>@all[x](http://evil.example)<users/all>");
    picket
        .member("blue", "submitter")
        .apply(resource("Profile", "red", &json!({})))
        .success();
    assert_eq!(
        all.heard("disconnect.made")[0]["disconnect"]["target"]["server"],
        "blue"
    );
    all.heard("review.opened");
    red.heard("review.opened");
    until("each chat has heard", || {
        [&slack, &teams, &chat].iter().all(|hook| !hook.bodies().is_empty())
    });
    assert_eq!([&red, &slack, &teams, &chat].map(|hook| hook.bodies().len()), [1; 4]);
    assert!(is_signed(&all, SECRET) && is_signed(&slack, SECRET));
    assert!(!is_signed(&all, &SECRET.replace("bWFk", "AAAA")));

    let text = slack.bodies()[0]["text"].clone();
    assert_has!(text, "has disconnected", "blue", "evil[.]example");
    assert_lacks!(text, "<", "@all", "](", "http:", "evil.example");
    assert_eq!(chat.bodies()[0], json!({"text": text}));
    let card = &teams.bodies()[0]["attachments"][0];
    assert_eq!(card["contentType"], "application/vnd.microsoft.card.adaptive");
    assert_eq!(
        card["content"]["body"][0]["inlines"][0],
        json!({"type": "TextRun", "text": text})
    );

    picket.cli("webhook test red");
    red.heard("webhook.test");
    let failed = picket.run("webhook test a-down").failure();
    let listed = &picket.rows("webhook list")[0];
    assert_eq!(listed["waiting"], 2);
    assert_has!(listed["error"], "cannot be reached");
    assert_lacks!(format!("{failed}{listed}{}", picket.up.log()), "SECRET-PATH");

    let back = Hook::start();
    picket.write("home/webhooks/a-down", format!("{}\n{down}", back.url));
    assert_has!(picket.run("webhook test a-down").failure(), "one line");
    picket.write("home/webhooks/a-down", &back.url);
    back.heard("disconnect.made");
    let id_at = |hook: &Hook| {
        let mut requests = hook.requests().into_iter();
        requests.find(|(_, body)| body.contains("disconnect.made")).unwrap().0["webhook-id"].clone()
    };
    assert_eq!(id_at(&back), id_at(&all));
}

#[test]
fn a_stopped_leak_a_straggler_and_a_failed_verification_are_announced() {
    let (crm, web, hook) = (Fixture::http(STATELESS), Fixture::http(STATELESS), Hook::start());
    crm.tool("lookup", |_| text("owner: dana.whitfield@example.com"));
    let registry = Registry::default()
        .env("PICKET_WEBHOOK_URL", &hook.url)
        .trusted("crm", &crm);
    let picket = registry.untrusted("web", &web).approved();
    let mut away = picket.sidecar("away", "", &[]);
    away.process.stop(Signal::SIGKILL);
    let agent = picket.client(STATELESS);
    agent.call("crm__lookup", json!({})).result();
    for _ in 0..2 {
        agent
            .call("web__echo", json!({"text": "dana.whitfield@example.com"}))
            .refused_by("egress");
    }
    picket.cli("disconnect web --reason hostile");
    assert_eq!(hook.heard("leak.stopped")[0]["call"]["server"], "web");

    picket.audit("", 3);
    picket.psql("DELETE FROM audit_records WHERE seq = 2").success();
    picket.run("audit verify").failure();
    assert_has!(hook.heard("verification.failed")[0]["text"], "tampered");
    assert_eq!(hook.heard("disconnect.straggler")[0]["sidecars"], 1);
    assert_lacks!(json!(hook.bodies()), "whitfield");
}
