//! Running the registry from the console: profiles, flow, deprecation, teams, publishers and tokens. In Chromium.

use crate::teams::two_teams;
use crate::*;

fn spec(picket: &Picket) -> Value {
    picket.administrator().get("/v1/profiles/default")["spec"].clone()
}

#[test]
fn a_profile_is_edited_one_part_at_a_time_after_its_replay_and_can_go_to_a_canary() {
    let server = Fixture::http(STATELESS);
    server.tool("other", |_| text("other"));
    let settings = json!({"servers": ["s"], "lease": "2h", "fencing": false, "redaction": {"personal": ["email"]}});
    let registry = Registry::default().untrusted("s", &server).untrusted("extra", &server);
    let picket = registry.profile(settings).approved();
    let (agent, before) = (picket.client(STATELESS), spec(&picket));
    agent.call("s__other", json!({})).result();
    picket.audit("", 1);

    let browser = Browser::of_administrator(&picket);
    browser.click("Profiles").click("default").expand("All 2 tools of s");
    browser
        .tick("other")
        .fill("Add a server", "extra")
        .click("Preview the change");
    assert_has!(browser.text("main"), "1 would now be refused", "s/other", "agent (1)");
    assert_eq!(spec(&picket), before);
    browser.click("Apply").sees("Changed profile default.");
    until("it is in force", || {
        agent.names() == ["s__echo", "extra__echo", "extra__other"]
    });
    let changed = json!({"servers": ["s", "extra"], "tools": {"s": ["echo"]}});
    assert_eq!(spec(&picket), merged(before, changed));
    browser.step(json!(["back"]));
    browser.sees("Only 1 of the tools of s");

    browser
        .click("Guards")
        .click("Preview the change")
        .sees("would stay as it is");
    browser
        .open("/profiles/default?tab=guards")
        .fill("Most tools", "2")
        .click("Preview the change");
    assert_has!(browser.text("[role=alert]"), "3 tools, and its budget is 2");
    browser
        .fill("Most tools", "30")
        .choose("Which calls", "all")
        .choose("fencing", "on");
    browser
        .click("Preview the change")
        .fill("Try it first on", "100%")
        .click("Apply");
    browser
        .sees("is in a canary")
        .sees("Give this change to every sidecar?");
    until("the canary asks", || !agent.call("s__echo", json!({})).is_ok());
    assert_eq!(spec(&picket)["approvals"], "writes");
    browser.click("Promote it").sees("Promoted");
    assert_has!(
        spec(&picket),
        r#""approvals":"all""#,
        r#""fencing":null"#,
        r#""tools":30"#
    );

    browser
        .click("Rules")
        .fill("Cedar policies", "permit (principal,\n action);")
        .click("Preview the change");
    assert_has!(browser.text("[role=alert]"), "line 2 of the rules");
    browser
        .fill("Cedar policies", "permit (principal,\n action, resource);")
        .click("Preview the change");
    picket
        .administrator()
        .apply(resource("Profile", "default", &json!({})))
        .success();
    browser.click("Apply").sees("edited from version");
    assert_eq!(spec(&picket)["rules"], Value::Null);
}

#[test]
fn flow_is_drawn_and_its_grants_suggestions_and_labels_are_decided() {
    let (crm, web) = (Fixture::http(STATELESS), Fixture::http(STATELESS));
    let registry = Registry::default().untrusted("crm", &crm).untrusted("web", &web);
    let picket = registry.profile(json!({"recheck": "1s"})).approved();
    let carry = |client: &Client| {
        client.call("crm__echo", json!({})).result();
        client.call("web__echo", json!({"text": "a summary"})).is_ok()
    };
    let remember = |_: &Value| json!({"action": "accept", "content": {"approve": true, "remember": true}});
    assert!(carry(&picket.client(STATELESS).answering(remember)));
    until("the grant is stored", || picket.rows("grant list").len() == 1);
    let other = picket.caller("other", STATELESS);
    picket.audit("", 2);

    let browser = Browser::of_administrator(&picket);
    browser.open("/profiles/default?tab=flow");
    assert_has!(
        browser.text(".path"),
        "Allowed by a person's grant",
        "web",
        "Guarded by a question"
    );
    browser
        .expand("Revoke…")
        .fill("Reason", "too wide")
        .click("Revoke")
        .sees("Revoked the grant.");

    browser
        .tick("let web receive the data of crm")
        .click("Preview those ticked")
        .click("Apply");
    picket.cli("caller token waits-for-the-policy");
    assert!(carry(&other));
    browser
        .open("/profiles/default?tab=flow")
        .tick("The data of crm may go to web");
    browser
        .fill("Destinations", "docs.example.com\n#alerts")
        .click("Preview the change")
        .click("Apply");
    assert_eq!(spec(&picket)["destinations"], json!(["#alerts", "docs.example.com"]));
    until("both grants are gone", || {
        !carry(&other) && !carry(&picket.client(STATELESS))
    });

    crm.define(
        "tools",
        Fixture::definition("echo", json!({"description": "Now public."})),
    );
    browser.open(&format!("/reviews/{}", open_review(&picket)));
    browser.click("Replay them").sees("newly allowed");
    browser.expand("Correct its labels").choose("What it returns", "public");
    browser
        .fill("Reason", "fine")
        .click("Approve")
        .sees("Approved.")
        .sees("Changed server crm.");
    let fresh = picket.caller("fresh", STATELESS);
    until("its data needs no grant", || fresh.call("crm__echo", json!({})).is_ok());
    assert!(carry(&fresh));
    browser
        .expand("Roll it back…")
        .fill("Reason", "a mistake")
        .click("Roll it back")
        .sees("The approval is undone.");
    until("it is held again", || !fresh.call("crm__echo", json!({})).is_ok());
}

#[test]
fn a_window_is_set_changed_and_lifted_beside_its_callers_and_the_server_is_then_deleted() {
    let server = Fixture::http(STATELESS);
    let mut picket = Registry::default().untrusted("s", &server).approved();
    let agent = picket.caller("nightly-report", STATELESS);
    agent.call("s__echo", json!({})).result();
    picket.audit("", 1);
    let browser = Browser::of_administrator(&picket);
    browser.open("/servers/s").click("Deprecation").sees("nightly-report");
    browser
        .fill("Refuse calls from", "03/04/2099")
        .click("Deprecate it")
        .sees("could be the month");
    browser
        .fill("Refuse calls from", "2099-03-01")
        .click("Deprecate it")
        .sees("Changed server s.");
    until("callers are warned", || {
        agent.call("s__echo", json!({})).raw.contains("2099-03-01")
    });
    browser
        .fill("Refuse calls from", "2020-01-01")
        .click("Change the window")
        .sees("refused since its sunset");
    until("calls are refused", || !agent.call("s__echo", json!({})).is_ok());
    browser.click("Lift it").sees("Changed server s.");
    assert_eq!(picket.rows("deprecation list"), [Value::Null; 0]);

    picket.write("scan.json", json!({"results": []}));
    browser
        .click("Intake evidence")
        .step(json!(["upload", "A file with the scan", picket.path("scan.json")]));
    browser.click("Attach the scan").sees("It found nothing.");
    browser.click("Delete…").sees("still named by profile default");
    picket.set(json!({"servers": []}));
    browser.step(json!(["reload"]));
    browser
        .fill("Reason", "retired")
        .click("Delete it")
        .sees("Deleted server s.");
    assert_eq!(picket.rows("server list"), [Value::Null; 0]);
}

#[test]
fn a_team_and_its_tokens_are_made_and_a_person_with_no_role_asks_for_a_server() {
    let (provider, server) = (Provider::start(600), Fixture::http(STATELESS));
    let picket = two_teams(
        operator_sign_in::registry(&provider).env("PICKET_OIDC_ROLES", "dev=requester"),
        &server,
    );
    let admin = Browser::of_administrator(&picket);
    admin
        .click("Company")
        .fill("Name", "green")
        .fill("The group of its reviewers", "leads");
    admin
        .click("Preview")
        .click("Apply")
        .sees("Created team green.")
        .sees("leads");
    admin
        .click("Profiles")
        .click("default")
        .click("Guards")
        .fill("Team", "green");
    admin.click("Preview the change").click("Apply").sees("of team green");
    admin
        .open("/tokens")
        .fill("Whose", "gail")
        .fill("How long", "1h")
        .fill("Only for this team", "green");
    let token = admin.tick("reviewer").click("Give the token").text(".copy");
    admin.step(json!(["reload"]));
    assert_lacks!(admin.text("main"), token);

    let bob = Browser::start(&picket);
    bob.step(json!(["headers", {"x-person": "bob"}]));
    bob.open("")
        .click("Sign in with your identity provider")
        .click("Ask for blue");
    assert_eq!(bob.text("#sections a"), "Requests");
    bob.fill("What you need it for", "weekly reports")
        .fill("Profile", "default")
        .click("Send the request");
    bob.sees("waits for the reviewers of team green");
    assert_eq!(bob.post("/requests", json!({"action": "approve", "id": "1"})), 403);
    assert_lacks!(bob.open("/servers/blue").text("main"), server.url());

    admin
        .click("Sign out")
        .sign_in(&token)
        .sees("request waits for an answer");
    admin
        .open("/requests")
        .sees("weekly reports")
        .click("Approve")
        .sees("was approved by gail");
    until("it is served", || picket.client(STATELESS).names() == ["blue__echo"]);
    assert_has!(bob.open("/requests").text("main"), "approved", "gail");

    admin.step(json!(["open", picket.text("console_url")]));
    admin
        .open("/profiles/default?tab=tokens")
        .fill("Caller's name", "nightly");
    let caller = picket
        .client(STATELESS)
        .token(Some(&admin.click("Give a caller's token").text(".copy")));
    until("its token works", || caller.call("blue__echo", json!({})).is_ok());
    admin
        .open("/tokens")
        .expand("Revoke…")
        .fill("Reason", "left")
        .click("Revoke")
        .sees("Revoked the token.");
    assert_eq!(picket.cli("operator list").matches("revoked").count(), 1);
}

#[test]
fn a_publisher_proves_its_domain_and_is_revoked() {
    let domain = Domain::start();
    let picket = domain.registry().up();
    let vendor = resource(
        "Publisher",
        "vendor",
        &json!({"contact": "a@vendor.example", "domain": Domain::NAME}),
    );
    picket.administrator().apply(vendor).success();
    domain.state().records = vec![picket.cli("publisher key own.pem")];
    let browser = Browser::of_administrator(&picket);
    browser
        .click("Servers")
        .click("Publishers")
        .click("vendor")
        .click("Make a challenge");
    picket.write("statement.json", browser.text(".copy"));
    let signature = picket.cli("publisher sign statement.json --key own.pem");
    browser
        .fill("Their signature", signature.trim())
        .click("Check the signature")
        .sees("has proved vendor.example");
    assert_eq!(picket.rows("publisher show vendor")[0]["proof"], "dns");
    browser
        .expand("Revoke it and cut off")
        .fill("Reason", "hostile")
        .click("Revoke it and cut off its servers");
    assert_has!(browser.text("main"), "Revoked by", "hostile");
    assert_eq!(picket.rows("publisher show vendor")[0]["revoked"]["reason"], "hostile");
}

#[test]
fn a_responder_runs_a_drill_reads_a_persons_report_and_sees_what_goes_round_picket() {
    let (provider, server) = (Provider::start(600), Fixture::http(STATELESS));
    let picket = joining::registry(&provider, json!({}))
        .untrusted("s", &server)
        .approved();
    let laptop = Laptop::of(&picket);
    laptop.write(
        ".cursor/mcp.json",
        json!({"mcpServers": {"docs": {"url": "https://mcp.example/mcp"}}}),
    );
    laptop.join("bob").success();
    let mut agent = laptop.shim(STATELESS);
    agent.call("s__echo", json!({"text": "MARKER-sent"})).result();
    picket.audit("", 1);
    until("it is reported", || picket.rows("direct list").len() == 1);

    let browser = Browser::of_administrator(&picket);
    browser
        .click("Fleet")
        .click("Going round Picket")
        .sees("bob@example.com")
        .click("Start an intake");
    assert_eq!(browser.step(json!(["value", "Address"])), "https://mcp.example/mcp");
    browser.open("/drills").click("Run a drill").sees("The drill");
    assert_eq!(picket.rows("incident drills")[0]["sidecars"], 2);
    browser.open("/laptops").click("bob@example.com").sees("MARKER-sent");
    assert_has!(
        browser.step(json!(["download", "Markdown"])),
        "# Activity report",
        "MARKER-sent"
    );
    browser
        .open("/laptops")
        .expand("Revoke…")
        .fill("Reason", "left")
        .click("Revoke")
        .sees("Revoked bob@example.com.");
    until("their machine is shut out", || {
        !agent.call("s__echo", json!({})).is_ok()
    });
}
