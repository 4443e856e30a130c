//! Flow in the registry: its keys, the labels that a reviewer sees, and sidecars that are too old to enforce it.

use picket_proto::grpc::fleet_client::FleetClient;
use picket_proto::grpc::sidecar_message::Message;
use picket_proto::grpc::{Hello, SidecarMessage, Signed, Update};
use picket_proto::policy::Lease;
use picket_proto::signing;
use picket_sidecar::SimulatedSidecar;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;

use crate::*;

/// A sidecar that says Hello as the test chooses, takes the first update, and hangs up.
pub struct Greeter(Channel);

impl Greeter {
    pub fn enrol(picket: &Picket) -> Self {
        let urls = [picket.text("grpc_url").to_owned()];
        let token = picket.cli("fleet token --profile default").parse().unwrap();
        let channel = RUNTIME.block_on(async { SimulatedSidecar::enrol(&urls, &token).await?.channel() });
        Self(channel.unwrap())
    }

    pub fn hello(&self, enforces_flow: bool, held: Option<&Signed>) -> Update {
        let hello = Hello {
            version: "greeter".into(),
            run: "one".into(),
            policy: held.cloned(),
            enforces_flow,
            ..Hello::default()
        };
        let message = SidecarMessage {
            message: Some(Message::Hello(hello)),
        };
        RUNTIME.block_on(async {
            let (outbox, outgoing) = tokio::sync::mpsc::channel(1);
            outbox.send(message).await.unwrap();
            let mut fleet = FleetClient::new(self.0.clone());
            let mut updates = fleet.sync(ReceiverStream::new(outgoing)).await.unwrap().into_inner();
            let first = updates.message().await.unwrap().unwrap();
            drop(outbox);
            while let Ok(Some(_)) = updates.message().await {}
            first
        })
    }
}

fn manifest(update: &Update) -> Value {
    parse(&update.policy.as_ref().unwrap().statement)
}

fn leased_digest(update: &Update) -> String {
    let lease: Lease = signing::unchecked(update.lease.as_ref().unwrap()).unwrap();
    lease.policy_digest
}

fn labelled(server: &Fixture, labels: Value) -> Value {
    merged(server.spec(), json!({"labels": labels}))
}

fn entry(server: &Fixture, labels: Value) -> String {
    let spec = merged(
        labelled(server, labels),
        json!({"publisher": "tests", "purpose": "a test"}),
    );
    resource("McpServer", "s", &spec)
}

fn pinned_labels(picket: &Picket, tool: &str) -> Value {
    let server = picket.rows("server show s").remove(0);
    let pin = server["pins"]
        .as_array()
        .unwrap()
        .iter()
        .find(|pin| pin["name"] == tool);
    pin.unwrap()["labels"].clone()
}

#[test]
fn a_change_of_labels_alone_publishes_a_policy_and_leaves_the_part_and_the_approval() {
    let server = Fixture::http(STATELESS);
    let mut picket = Registry::default().untrusted("s", &server).approved();
    let greeter = Greeter::enrol(&picket);
    let before = greeter.hello(true, None);
    assert_eq!(greeter.hello(false, None).policy, before.policy);

    let labels = json!({"*": {"data": "public"}, "echo": {"destinations": []}});
    picket.apply(|registry| registry.entry("s", labelled(&server, labels.clone())));
    let after = greeter.hello(true, before.policy.as_ref());
    assert_eq!(manifest(&after)["servers"][0]["labels"], labels);
    assert_eq!(
        manifest(&after)["servers"][0]["part"],
        manifest(&before)["servers"][0]["part"]
    );
    assert!(after.parts.is_empty());
    picket.client(STATELESS).call("s__echo", json!({})).result();
    assert_eq!(server.calls().len(), 1);

    picket.set(json!({"destinations": ["docs.example.com"], "approver": "second-person", "flow": {"grantsFor": "1d"}}));
    let flow = manifest(&greeter.hello(true, None))["settings"]["flow"].clone();
    assert_eq!(flow["destinations"], json!(["docs.example.com"]));
    assert_eq!(flow["callersMayGrant"], false);
    assert_eq!(flow["grantSeconds"], 86_400);

    let exported = picket.cli("export");
    assert_has!(exported, "public", "docs.example.com", "grantsFor");
    picket.administrator().apply(&exported).success();
    assert_eq!(picket.cli("export"), exported);
}

#[test]
fn a_mistake_in_flows_keys_is_refused_with_its_cause() {
    let server = Fixture::http(STATELESS);
    let picket = Registry::default().untrusted("s", &server).approved();
    let administrator = picket.administrator();
    for (spec, cause) in [
        (json!({"destinations": ["*"]}), "only as in *.example.com"),
        (json!({"destinations": ["*.com"]}), "anybody can register"),
        (
            json!({"destinations": ["https://docs.example.com/"]}),
            "give only its host",
        ),
        (
            json!({"grants": [{"from": ["nope"], "server": "s"}]}),
            "no McpServer named \"nope\"",
        ),
        (json!({"grants": [{"from": [], "server": "s"}]}), "at least one server"),
        (json!({"grants": [{"from": ["s"]}]}), "exactly one of"),
        (json!({"flow": {"grantsFor": "31d"}}), "at most 30d"),
        (json!({"flow": {"writeGrantsFor": "9h"}}), "at most 8h"),
        (json!({"flow": {"grantFor": "1h"}}), "grantFor"),
    ] {
        let profile = resource("Profile", "default", &merged(json!({"servers": ["s"]}), spec));
        assert_has!(administrator.apply(profile).failure(), cause);
    }
    for (labels, cause) in [
        (json!({"send_*": {"effect": "add"}}), "whole name"),
        (json!({"echo": {"effect": "write"}}), "write"),
        (json!({"echo": {"destinations": ["a..b"]}}), "an argument's name"),
        (
            json!({"*": {"bounded": ["to"]}, "echo": {"destinations": ["to"]}}),
            "cannot be in both",
        ),
    ] {
        assert_has!(administrator.apply(entry(&server, labels)).failure(), cause);
    }
}

#[test]
fn a_reviewer_sees_the_labels_and_a_looser_one_waits_for_them() {
    let server = Fixture::http(STATELESS);
    let send = |properties: Value| {
        let more = json!({"annotations": {}, "inputSchema": {"type": "object", "properties": properties}});
        server.define("tools", Fixture::definition("send", more));
    };
    send(json!({"to": {"type": "string"}}));
    let registry = Registry::default().strict().profile(json!({"recheck": "1s"}));
    let picket = registry.untrusted("s", &server).up();
    let sam = picket.operator("sam", "submitter,reviewer");
    let rita = picket.operator("rita", "submitter,reviewer");
    let proposed = "effect: change; reach: open; data: private; text: untrusted; destinations: to";
    assert_has!(rita.cli("server review s --yes"), proposed);
    rita.admit("s", &tomorrow());
    assert_has!(picket.cli("server show s"), proposed);

    let looser = entry(
        &server,
        json!({"send": {"data": "public"}, "echo": {"effect": "change"}}),
    );
    assert_has!(sam.apply(looser).success(), "waits in review", "labels");
    assert_eq!(pinned_labels(&picket, "send")["data"], "private");
    assert_eq!(pinned_labels(&picket, "echo")["effect"], "change");
    let id = open_review(&picket);
    assert_has!(picket.cli(&format!("review show {id}")), "data: public", proposed);
    rita.cli(&format!("review approve {id}"));
    assert_eq!(pinned_labels(&picket, "send")["data"], "public");

    picket.client(STATELESS).names();
    send(json!({"target": {"type": "string"}}));
    let id = open_review(&picket);
    let change = picket.rows(&format!("review show {id}"))[0]["labels"][0].clone();
    assert_eq!(change["old"]["destinations"], json!(["to"]));
    assert_eq!(change["new"]["destinations"], json!([]));
    assert_eq!(change["new"]["data"], "public");
}

#[test]
fn a_sidecar_without_flow_gets_a_policy_that_it_can_read_and_the_full_one_once_upgraded() {
    let server = Fixture::http(STATELESS);
    let picket = Registry::default()
        .entry("s", labelled(&server, json!({"*": {"data": "public"}})))
        .profile(json!({"approvals": "risky", "destinations": ["docs.example.com"], "defences": {"flow": "shadow"}}))
        .approved();
    let greeter = Greeter::enrol(&picket);
    let full = manifest(&greeter.hello(true, None));
    let number = full["number"].as_u64().unwrap();

    let first = greeter.hello(false, None);
    let reduced = first.policy.clone().unwrap();
    assert_lacks!(reduced.statement, "flow", "labels", "grants", "risky");
    assert_eq!(manifest(&first)["number"], number);
    assert_eq!(manifest(&first)["settings"]["approvals"], "writes");
    assert_eq!(leased_digest(&first), reduced.digest());
    assert_eq!(first.parts.len(), 1);
    assert_lacks!(first.parts[0], "labels");

    let again = greeter.hello(false, Some(&reduced));
    assert_eq!(again.policy, None);
    assert_eq!(leased_digest(&again), reduced.digest());
    let sidecars = picket.rows("fleet list");
    assert!(
        sidecars
            .iter()
            .all(|it| it["enforces_flow"] == (it["version"] != "greeter"))
    );
    assert_eq!(picket.cli("fleet list").matches("does not enforce flow").count(), 1);
    assert_has!(picket.cli("posture"), "profile default that do not enforce flow: 1");

    let upgraded = greeter.hello(true, Some(&reduced));
    assert!(manifest(&upgraded)["number"].as_u64().unwrap() > number);
    assert_eq!(manifest(&upgraded)["settings"], full["settings"]);
    assert_eq!(manifest(&upgraded)["servers"], full["servers"]);
    assert_eq!(greeter.hello(true, upgraded.policy.as_ref()).policy, None);
    assert_lacks!(picket.cli("fleet list") + &picket.cli("posture"), "enforce flow");
    assert_lacks!(picket.cli("log"), "catch-up");
}
