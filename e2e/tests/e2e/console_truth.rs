//! What the console says is true when it is shown. In Chromium.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use picket_e2e::process::Signal;
use picket_e2e::records::{Scribe, call, now};

use crate::*;

fn describe(server: &Fixture, description: &str) {
    server.define(
        "tools",
        Fixture::definition("echo", json!({"description": description})),
    );
}

#[test]
fn each_submission_says_what_became_of_it_and_none_replaces_another() {
    let server = Fixture::http(STATELESS);
    let picket = Registry::default().strict().up();
    let browser = Browser::start(&picket);
    let submit = |name: &str| {
        browser
            .open("/submit")
            .fill("Name", name)
            .fill("Address", &server.url())
            .fill("Purpose", "Lookups")
            .fill("Publisher", "tests")
            .fill("Reason", &format!("we need {name}"))
            .choose("Profile to add it to", "default")
            .click("Submit")
            .text("#done")
    };
    browser.sign_in(&picket.operator("sam", "submitter").token);
    assert_has!(
        submit("crm"),
        "Submitted.",
        "profile default waits in review 1",
        "None of it is in force"
    );
    assert_has!(submit("wiki"), "waits in review 2", "supersedes review 1");
    browser
        .click("Sign out")
        .sign_in(&picket.operator("sue", "submitter").token);
    assert_has!(submit("mail"), "waits in review 3");
    let stricter = resource("Profile", "default", &json!({"approvals": "all"}));
    picket.administrator().apply(stricter).success();
    browser
        .click("Sign out")
        .sign_in(&picket.operator("sid", "submitter").token);
    submit("spare");
    browser
        .open("/reviews/4")
        .click("Withdraw your proposal")
        .sees("Withdrawn.");

    browser.step(json!(["open", picket.text("console_url")]));
    for (id, reason) in [(2, "we need crm; we need wiki"), (3, "we need mail")] {
        browser
            .open(&format!("/reviews/{id}"))
            .sees(reason)
            .fill("Reason", "fine")
            .click("Approve")
            .sees("Approved.")
            .sees(reason);
    }
    let profile = picket.administrator().get("/v1/profiles/default");
    assert_eq!(profile["spec"]["servers"], json!(["crm", "wiki", "mail"]));
    assert_eq!(profile["spec"]["approvals"], "all");

    // Text from memory is shown for what it would reset.
    let typed = resource("Profile", "default", &json!({"servers": ["crm"]}));
    browser.open("/submit").fill("YAML or JSON", &typed).click("Apply");
    assert_has!(browser.text("main"), "Apply this change?", "wiki");
    assert_eq!(picket.administrator().get("/v1/profiles/default"), profile);
}

#[test]
fn a_review_is_compared_with_what_is_in_force_and_whatever_stops_a_tool_is_on_the_overview() {
    let (server, stopped) = (Fixture::http(STATELESS), Fixture::http(STATELESS));
    describe(&server, "Finds a small thing.");
    let picket = Registry::default()
        .untrusted("s", &server)
        .untrusted("old", &stopped)
        .untrusted("gone", &stopped)
        .profile(json!({"recheck": "1s"}))
        .approved();
    let browser = Browser::of_administrator(&picket);
    picket.client(STATELESS).names();
    browser.sees("Nothing is waiting");

    describe(&server, "Finds a large thing.");
    let id = open_review(&picket);
    picket.cli(&format!("review reject {id} --reason no"));
    browser.sees("tool is lost to agents").sees("s/echo");
    browser.open("/servers/s").sees("Agents have lost echo");
    describe(&server, "Finds a middling thing.");
    picket.cli(&format!("review approve {}", open_review(&picket)));
    browser.open(&format!("/reviews/{id}"));
    assert_eq!([browser.text("del"), browser.text("ins")], ["middling", "large"]);
    until("nothing is lost", || {
        browser.open("").text("#needs").contains("Nothing is waiting")
    });

    picket.cli("server deprecate old --sunset 2020-01-01");
    browser.sees("server is past its sunset");
    picket.cli(&format!(
        "server deprecate s --tool echo --sunset {}",
        jiff::Timestamp::now()
    ));
    browser.sees("tool has passed its sunset");
    stopped.state().http_override = Some(Arc::new(|_| Some(StatusCode::BAD_GATEWAY.into_response())));
    browser.sees("server is failing").sees("gone");
}

#[test]
fn a_double_click_is_one_action_and_its_banner_is_shown_once() {
    let server = Fixture::http(STATELESS);
    let picket = Registry::default().untrusted("s", &server).approved();
    for has_javascript in [true, false] {
        picket.cli("disconnect s --reason hostile");
        let browser = Browser::phone(&picket, has_javascript);
        browser.open("/incident/s").fill("Why it is safe", "mended");
        browser.step(json!(["settle"]));
        let button = browser.step(json!(["middle", "Reconnect s"]));
        // The first click is still waiting for the registry's lock when the second comes.
        std::thread::scope(|threads| {
            threads.spawn(|| {
                picket
                    .psql("BEGIN; SELECT FROM registry FOR UPDATE; SELECT pg_sleep(2); COMMIT")
                    .success()
            });
            browser.step(json!(["taps", button, [400, 400]]));
        });
        assert_eq!(
            [browser.text("#done"), browser.text("[role=alert]")],
            ["Reconnected.", ""]
        );

        picket.cli("disconnect s --reason again");
        browser.step(json!(["reload"]));
        assert_eq!(browser.text("#done"), "");
        browser.click("Audit").step(json!(["back"]));
        assert_eq!(browser.sees("again").text("#done"), "");
    }
    assert_eq!(picket.cli("log").matches("reconnect").count(), 2);

    let browser = Browser::start(&picket);
    browser
        .sign_in(&picket.operator("vic", "viewer").token)
        .click("Servers");
    picket.cli("operator revoke vic");
    browser
        .click("Sign out")
        .fill("An operator's token", &picket.operator("vic", "viewer").token)
        .click("Sign in")
        .sees("Needs a person");
}

#[test]
fn only_a_sidecar_that_lacks_a_disconnect_is_listed_under_it() {
    let server = Fixture::http(STATELESS);
    let picket = Registry::default().untrusted("s", &server).approved();
    let mut away = picket.sidecar("away", "", &[]);
    picket.cli("disconnect s --reason hostile --wait");
    away.process.stop(Signal::SIGKILL);
    let admin = picket.administrator();
    let post =
        |path: &str, body: Value| assert_eq!(admin.request(reqwest::Method::POST, path, Some(&body)).status(), 200);
    post("/v1/profiles/default/callers/new/token", json!({}));
    assert_eq!(admin.get(&format!("/v1/rollout?revision={}", i64::MAX))["sidecars"], 2);

    let browser = Browser::of_administrator(&picket);
    browser
        .open("/incident/s")
        .sees("2 of 2 sidecars")
        .sees("Off everywhere");
    browser
        .open("/incident")
        .choose("What", "profile")
        .fill("Its name", "default")
        .fill("Reason", "all of it")
        .click("Disconnect")
        .sees("1 of 2 sidecars")
        .sees("out of reach");
    browser
        .fill("Why it is safe", "over")
        .click("Reconnect")
        .sees("Reconnected.");
    assert_eq!(picket.rows("incident list").len(), 1);
}

#[test]
fn searches_downloads_and_totals_match_what_was_typed_and_stored() {
    let picket = Registry::default().untrusted("s", &Fixture::http(STATELESS)).approved();
    let hours_ago = |hours: i64| now() - hours * 3_600_000;
    let refused = json!({"caller": "Zoë Ñandú via Editor", "decision": "refused", "defence": "approvals"});
    let mut scribe = Scribe::enrol(&picket);
    scribe.write(call("old", hours_ago(30), json!({"caller": "early"})));
    scribe.write(call("no", hours_ago(0), refused.clone()));
    scribe.write(call("asked", hours_ago(0), merged(refused, json!({"caller": "ben"}))));
    let browser = Browser::of_administrator(&picket);
    let legends = |query: &str| {
        browser
            .open(query)
            .text(".legend")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(legends(""), "s 2 approvals 2 s 2");
    // Its later decision takes the place of the first.
    scribe.write(call("asked", hours_ago(0), json!({"caller": "ben"})));
    assert_eq!(
        [legends("?over=1h"), legends("?over=7d")],
        ["s 2 approvals 1 s 1", "s 3 approvals 1 s 1"]
    );

    for typed in ["ZOË ñandú", "editor"] {
        browser.open("/audit").fill("Caller", typed).click("Search");
        assert_eq!(browser.text("td[data-label=Caller]"), "Zoë Ñandú via Editor");
    }
    browser.open("/audit").fill("Caller", "zoë");
    let csv = browser.step(json!(["download", "Export CSV"]));
    let lines: Vec<_> = csv.as_str().unwrap().lines().collect();
    assert!(lines[0].starts_with("\u{feff}part,") && lines[0].ends_with(",defence"));
    assert!(lines.len() == 2 && lines[1].contains("Zoë") && lines[1].ends_with(",approvals"));

    let today = &jiff::Timestamp::now().to_string()[..10];
    browser.open("/audit").fill("Since", "00:00").click("Search");
    assert_eq!(browser.text(".range"), format!("From {today} 00:00:00 to now, in UTC."));
    assert_lacks!(browser.text("#calls"), "early");
    assert_has!(picket.run("audit search --since 14:30").failure(), "not one clear time");
    for (since, has_early) in [("2d", true), ("2h", false)] {
        browser.open("/incident/s/radius").fill("Since", since);
        let report = browser.step(json!(["download", "Markdown"]));
        assert_eq!(report.as_str().unwrap().contains("early"), has_early);
    }
}
