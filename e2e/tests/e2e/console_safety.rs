//! The console against hostile text, other sites, and operators who lack a role.

use std::process::Command;
use std::sync::Arc;

use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect};
use parking_lot::Mutex;
use picket_e2e::process::Signal;
use picket_e2e::records::{Scribe, call, now};
use reqwest::header::SET_COOKIE;
use tokio::net::TcpListener;

use crate::*;

/// It would show if it got out of text, an attribute, a text area, a title or an SVG title, or if it were left to reorder text.
const MARKUP: &str = "\"'></title></textarea><img data-marker src=x onerror=document.title='ran'>\u{202e}MARKER";

/// The parts of a page that are cut off, or need scrolling sideways.
const TOO_WIDE: &str = "[...document.querySelectorAll('body *:not(svg *)')]
    .filter((it) => it.getBoundingClientRect().right > 361 || it.matches('.scroll, td, dd, pre') && it.scrollWidth > it.clientWidth + 1)
    .map((it) => it.outerHTML.slice(0, 200))";

/// A changed tool, a waiting call and a record, each full of [`MARKUP`].
fn hostile() -> (Picket, Fixture) {
    let server = Fixture::http(STATELESS);
    let tool = |more: &str| {
        Fixture::definition(
            MARKUP,
            json!({"description": format!("{MARKUP}{more}"), MARKUP: MARKUP}),
        )
    };
    server.writing_tool("pay").define("tools", tool(""));
    let window = json!({MARKUP: {"sunset": tomorrow()}});
    let spec = merged(
        server.spec(),
        json!({"purpose": MARKUP, "intake": {"onCall": MARKUP}, "toolDeprecations": window}),
    );
    let rules = format!("// {MARKUP}\npermit (principal, action, resource);");
    let profile = json!({"approver": "second-person", "recheck": "1s", "rules": rules});
    let picket = Registry::default()
        .entry("s", spec)
        .untrusted("off", &Fixture::http(STATELESS))
        .profile(profile)
        .approved();
    server.define("tools", tool(" more"));
    open_review(&picket);
    picket
        .client(STATELESS)
        .call("s__pay", json!({MARKUP: MARKUP}))
        .refused_by("approvals");
    until("the call waits", || picket.rows("approval list").len() == 1);
    let named = json!({"caller": MARKUP, "tool": MARKUP, "arguments": {MARKUP: MARKUP}});
    let records = [
        ("made-up", json!({})),
        (MARKUP, json!({"server": MARKUP, "access": "write"})),
        (
            "no",
            json!({"decision": "refused", "defence": "rules", "reason": MARKUP}),
        ),
    ];
    Scribe::enrol(&picket).write(
        records
            .into_iter()
            .flat_map(|(id, more)| call(id, now() - 1000, merged(named.clone(), more))),
    );
    Ran::of(picket.command().args(["disconnect", "off", "--reason", MARKUP])).success();
    Ran::of(picket.command().args([
        "server",
        "except",
        "s",
        "reach",
        "--until",
        &tomorrow(),
        "--reason",
        MARKUP,
    ]))
    .success();
    Ran::of(picket.command().args([
        "request",
        "new",
        "new",
        "--profile",
        "default",
        "--source",
        MARKUP,
        "--reason",
        MARKUP,
    ]))
    .success();
    let team = resource("Team", "red", &json!({"groups": {MARKUP: ["viewer"]}}));
    picket.administrator().apply(team).success();
    Ran::of(
        picket
            .command()
            .args(["publisher", "attest", "tests", "--reason", MARKUP]),
    )
    .success();
    picket
        .psql(&format!(
            "UPDATE sidecars SET hostname = $${MARKUP}$$, version = $${MARKUP}$$"
        ))
        .success();
    (picket, server)
}

#[test]
fn markup_stays_inert_on_every_page_and_axe_finds_nothing_serious() {
    let (picket, _server) = hostile();
    let browser = Browser::of_administrator(&picket);
    let check = |has_markup: bool| {
        let (url, found) = (
            browser.step(json!(["url"])),
            browser.step(json!(["script", "document.querySelectorAll('[data-marker]').length"])),
        );
        let shown = browser.step(json!(["script", "document.querySelector('main').textContent"]));
        assert_eq!(
            (found, shown.as_str().unwrap().contains("<img data-mark")),
            (json!(0), has_markup),
            "{url}"
        );
        let outside_fields = "[...document.querySelectorAll('textarea')].forEach((it) => it.remove()); document.documentElement.textContent";
        for scheme in ["dark", "light"] {
            browser.step(json!(["scheme", scheme]));
            assert_eq!(browser.step(json!(["axe"])), json!([]), "{url}");
        }
        browser.step(json!(["size", 360, 740]));
        assert_eq!(browser.step(json!(["script", TOO_WIDE])), json!([]), "{url}");
        browser.step(json!(["size", 1360, 860]));
        assert_lacks!(
            browser.step(json!(["script", outside_fields])).as_str().unwrap(),
            "\u{202e}"
        );
    };
    let (review, query) = (
        format!("/reviews/{}", open_review(&picket)),
        format!("text={MARKUP}&done={MARKUP}"),
    );
    let tabs =
        ["", "?tab=tools", "?tab=evidence", "?tab=deprecation", "?tab=history"].map(|tab| format!("/servers/s{tab}"));
    let others = [
        "",
        "/servers",
        "/servers/off",
        "/submit?edit=s",
        "/reviews",
        &review,
        "/approvals",
        &format!(
            "/approvals?id={}",
            picket.rows("approval list")[0]["id"].as_str().unwrap()
        ),
        "/fleet",
        "/incident",
        "/incident/off",
    ];
    let more = [
        "/incident/s/radius",
        "/audit",
        "/audit/made-up",
        "/audit/no",
        "/lab/screen",
        "/profiles/default",
        "/profiles/default?tab=rules",
        "/catalog",
        "/requests",
        "/teams",
        "/publishers/tests",
        "/activity?name=agent",
        &format!(
            "/disconnects/{}",
            picket.rows("incident list")[0]["id"].as_str().unwrap()
        ),
        &format!("/servers?{query}"),
        &format!("/audit?caller={MARKUP}&since={MARKUP}"),
    ];
    for path in tabs.iter().map(|it| &**it).chain(others).chain(more) {
        browser.open(path);
        until("its figures are there", || !browser.text("main").contains("Counting."));
        check(true);
    }
    for path in [
        "/submit",
        "/approvals?all=true",
        "/incident/s",
        "/lab",
        "/lab/cases",
        "/posture",
        "/profiles",
        "/profiles/default?tab=guards",
        "/profiles/default?tab=tokens",
        "/profiles/default?tab=flow",
        "/publishers",
        "/delete?kind=Team&name=red",
        "/tokens",
        "/drills",
        "/nowhere",
        &format!("/sign-in?next={MARKUP}"),
    ] {
        // Otherwise the sign-in page leads straight back to the session.
        browser.step(json!(["script", "localStorage.clear()"]));
        browser.open(path);
        check(false);
    }
    browser
        .open("/servers/s/intake")
        .click("Read the server")
        .sees("What it offers");
    check(true);
    browser
        .open("/profiles/default?tab=rules")
        .fill("Cedar policies", "permit (principal, action, resource);")
        .click("Preview the change");
    check(true);
    browser
        .open("/lab/screen")
        .fill("A description", MARKUP)
        .click("Screen it");
    check(true);
    assert_eq!(browser.step(json!(["troubles"])), json!([]));
}

#[test]
fn a_viewer_can_do_nothing_and_nor_can_a_form_from_elsewhere() {
    let (picket, _server) = hostile();
    let (review, approval) = (
        format!("/reviews/{}", open_review(&picket)),
        picket.rows("approval list")[0]["id"].clone(),
    );
    let (viewer, browser) = (picket.operator("vic", "viewer"), Browser::of_administrator(&picket));
    let seen = browser
        .open(&review)
        .step(json!(["script", "document.querySelector('[name=seen]').value"]));
    let publisher = resource("Publisher", "new", &json!({"contact": "new@example.com"}));
    let digest = &picket.administrator().get("/v1/servers/s")["spec_digest"];
    browser
        .open("/servers/s/intake")
        .click("Read the server")
        .sees("What it offers");
    let stamp = browser.step(json!([
        "script",
        "document.querySelector('#reading [name=seen]').value"
    ]));
    let actions = [
        ("/submit", json!({"action": "apply", "text": publisher})),
        ("/servers/s/intake", json!({"action": "read", "seen": digest})),
        (
            "/servers/s/intake",
            json!({"action": "except", "check": "scan", "until": tomorrow(), "excuse": "why", "seen": stamp}),
        ),
        (&review, json!({"action": "reject", "seen": seen})),
        ("/approvals", json!({"action": "approve", "id": approval})),
        (
            "/incident/off",
            json!({"action": "reconnect", "seen": picket.rows("incident list")[0]["id"]}),
        ),
        ("/servers/s", json!({"action": "disconnect"})),
        ("/lab/cases", json!({"case": "MCP01"})),
    ];
    let (log, all) = (picket.cli("log --json"), |more: Value| {
        actions
            .clone()
            .map(|(path, fields)| browser.post(path, merged(merged(fields, json!({"reason": "why"})), more.clone())))
    });
    assert_eq!(all(json!({"csrf": "guessed"})), [403; 8]);

    browser.click("Sign out").sign_in(&viewer.token);
    assert_eq!(all(json!({})), [403; 8]);
    assert_eq!(
        [("/servers/s/intake", json!({"action": "approve"})), ("/lab", json!({}))]
            .map(|(path, fields)| browser.post(path, fields)),
        [403; 2]
    );
    for (path, action) in [
        ("/change", "apply"),
        ("/delete?kind=Team&name=red", "delete"),
        ("/profiles/default", "rules"),
        ("/profiles/default", "promote"),
        ("/profiles/default", "revoke-grant"),
        ("/profiles/default", "join-token"),
        ("/servers/s", "lift"),
        ("/servers/s", "scan"),
        ("/publishers/tests", "revoke"),
        ("/publishers/tests", "challenge"),
        ("/requests", "approve"),
        ("/incident", "disconnect"),
        ("/fleet", "revoke"),
        ("/laptops", "revoke"),
        ("/drills", "drill"),
        ("/teams", "new"),
        ("/tokens", "give"),
        ("/webhooks", "test"),
        (&review, "roll-back"),
    ] {
        let fields = json!({"action": action, "id": "1", "reason": "why"});
        assert_eq!(browser.post(path, fields), 403, "{action} at {path}");
    }
    for path in [
        "/profiles/default",
        "/profiles/default?tab=flow",
        "/servers/s?tab=deprecation",
        "/publishers/tests",
        "/requests",
        "/servers/s",
        &review,
        "/approvals",
        "/incident/s",
        "/incident/off",
        "/lab",
        "/lab/cases",
    ] {
        assert_eq!(browser.open(path).text("main button"), "", "{path}");
    }
    assert_eq!(
        browser.open("/approvals").text("pre") + &browser.open("/audit/made-up").text("pre"),
        ""
    );
    assert_has!(
        browser
            .open("/audit")
            .step(json!(["download", "Export JSON"]))
            .as_str()
            .unwrap(),
        r#""arguments":null"#
    );
    assert_eq!(picket.cli("log --json"), log);

    browser.step(json!(["open", picket.text("console_url")]));
    let stale = all(json!({"seen": "1 old", "text": "", "id": "", "reason": "", "case": ""}));
    assert_eq!([&stale[1], &stale[2], &stale[5]], [409; 3]);
    assert_eq!(all(json!({})), [200; 8]);
}

#[test]
fn a_session_is_a_guarded_cookie_that_works_only_on_the_console_until_it_is_ended() {
    let picket = Registry::default().up();
    let (http, api) = (
        Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .unwrap(),
        picket.text("api_url"),
    );
    let send = |request: reqwest::RequestBuilder| RUNTIME.block_on(async { request.send().await }).unwrap();
    let link = |next: &str| http.get(format!("{}&next={next}", picket.text("console_url")));
    let over_tls = |host: &str| send(link("").header("x-forwarded-proto", "https").header("host", host));
    let (named, local) = (over_tls("picket.example"), over_tls("localhost:7411"));
    assert_has!(named.headers()[SET_COOKIE].to_str().unwrap(), "__Host-", "Secure");
    assert_eq!(named.headers()["location"], "/console");
    assert_has!(
        local.headers()[SET_COOKIE].to_str().unwrap(),
        "; Secure",
        "Path=/console/at/"
    );
    let own_host = named.headers()[SET_COOKIE].to_str().unwrap().split(';').next().unwrap();
    let proxied = http
        .get(format!("{api}/console/fleet"))
        .header("x-forwarded-proto", "https");
    assert_eq!(send(proxied.header("cookie", own_host)).status(), 200);

    let response = send(link("//example.com/console/"));
    let (cookie, home) = (
        response.headers()[SET_COOKIE].to_str().unwrap(),
        response.headers()["location"].to_str().unwrap(),
    );
    assert_has!(cookie, "HttpOnly", "SameSite=Lax", format!("Path={home}"));
    assert_eq!(home.trim_end_matches(|c: char| c.is_ascii_hexdigit()), "/console/at/");

    let cookie = cookie.split(';').next().unwrap();
    let overview = || send(http.get(format!("{api}{home}")).header("cookie", cookie));
    let page = overview();
    assert_has!(
        page.headers()["content-security-policy"].to_str().unwrap(),
        "default-src 'none'",
        "frame-ancestors 'none'"
    );
    assert_lacks!(page.headers()["content-security-policy"].to_str().unwrap(), "unsafe");
    let page = RUNTIME.block_on(page.text()).unwrap();
    let csrf = &page.split_once(r#"name="csrf" value=""#).unwrap().1[..64];
    let rest = http
        .get(format!("{api}/v1/servers"))
        .header("cookie", cookie)
        .bearer_auth(cookie.split_once('=').unwrap().1);
    assert_eq!(send(rest).status(), 401);

    let post = |path: &str, site: &str, body: String| {
        send(
            http.post(format!(
                "{api}{}{path}",
                if path == "/sign-in" { "/console" } else { home }
            ))
            .header("cookie", cookie)
            .header("sec-fetch-site", site)
            .body(body),
        )
    };
    assert_eq!(
        (
            post("/sign-out", "same-site", format!("csrf={csrf}")).status().as_u16(),
            overview().status().as_u16()
        ),
        (403, 200)
    );
    post("/sign-out", "same-origin", format!("csrf={csrf}"));
    assert_eq!(overview().status(), 303);
    let late = post("/submit", "same-origin", format!("csrf={csrf}&text=an+hour+of+work"));
    assert_has!(
        RUNTIME.block_on(late.text()).unwrap(),
        "sign-in has ended",
        "an hour of work"
    );
    let caller = format!("token={}", picket.text("mcp_token"));
    assert_eq!(post("/sign-in", "same-origin", caller).status(), 401);
}

/// A server on another port of loopback. It keeps each request's head, and sends `/away` on to `target`.
fn neighbour(target: String) -> (String, Arc<Mutex<String>>) {
    let (heard, listener) = (
        Arc::<Mutex<String>>::default(),
        RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap(),
    );
    let (url, kept) = (format!("http://{}", listener.local_addr().unwrap()), heard.clone());
    let answer = async move |head: Parts| {
        *kept.lock() += &format!("{} {:?}\n", head.uri, head.headers);
        if head.uri.path() == "/away" {
            Redirect::to(&target).into_response()
        } else {
            "a page".into_response()
        }
    };
    RUNTIME.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    (url, heard)
}

/// As a script does it: curl with a cookie jar. Gives the last page, which is the sign-in page if there is no session.
fn curl(picket: &Picket, arguments: &[&str]) -> String {
    let mut curl = Command::new("curl");
    Ran::of(
        curl.args(["-sSL", "--noproxy", "*", "-b", "jar", "-c", "jar"])
            .args(arguments)
            .current_dir(picket.path("")),
    )
    .success()
}

/// The address of a page's link that ends so.
fn link(picket: &Picket, page: &str, end: &str) -> String {
    let path = page
        .split('"')
        .find(|it| it.starts_with("/console") && it.ends_with(end))
        .unwrap();
    format!("{}{path}", picket.text("api_url"))
}

#[test]
fn another_local_port_is_sent_nothing_of_a_session() {
    let picket = Registry::default().up();
    let (api, serve) = (picket.text("api_url"), picket.replica("serve", &[]));
    let (other, heard) = neighbour(format!("{api}/console/fleet"));
    let browser = Browser::start(&picket);
    browser.step(json!(["open", format!("{}/console/sign-in", serve.api_url)]));
    browser
        .fill("An operator's token", picket.read("home/admin.token").trim())
        .click("Sign in")
        .sees("Sign out");
    browser.step(json!(["open", picket.text("console_url")]));
    let home = browser.click("Servers").home();

    browser.step(json!([
        "script",
        format!("void (location = '{other}/console/servers')")
    ]));
    browser.sees("a page");
    // A plain link still leads a browser that is signed in to its page.
    browser.step(json!(["open", format!("{other}/away")]));
    browser.sees("Lease until");
    for path in [
        "",
        "/console",
        "/console/",
        "/console/at/",
        "/console/sign-in",
        "/console/sign-in/callback",
    ] {
        browser.step(json!(["open", format!("{other}{path}")]));
    }
    assert_has!(heard.lock(), "/console/servers", "/away");
    assert_lacks!(heard.lock(), "cookie", home);

    // Neither half of a session is any use alone.
    let cookies = browser.step(json!(["cookies"]));
    let own = cookies
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["path"] == home)
        .unwrap();
    let cookie = format!(
        "cookie: {}={}",
        own["name"].as_str().unwrap(),
        own["value"].as_str().unwrap()
    );
    let is_signed_in = |arguments: &[&str]| curl(&picket, arguments).contains("Sign out");
    assert!(is_signed_in(&["-H", &cookie, &format!("{api}{home}")]));
    assert!(!is_signed_in(&[&format!("{api}{home}")]));
    assert!(!is_signed_in(&["-H", &cookie, &format!("{api}/console")]));
    assert!(!is_signed_in(&["-H", &cookie, &format!("{api}/console/at/00")]));
    let as_over_tls = cookie.replace(": ", ": __Host-");
    assert!(!is_signed_in(&[
        "-H",
        &as_over_tls,
        "-H",
        "x-forwarded-proto: https",
        &format!("{api}/console")
    ]));
}

#[test]
fn a_script_follows_links_from_the_console_url_until_up_stops_or_is_killed() {
    let mut picket = Registry::default().up();
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let fleet = link(&picket, &curl(&picket, &[picket.text("console_url")]), "/fleet");
        assert_has!(curl(&picket, &[&fleet]), "Lease until");
        let path = fleet.replace(picket.text("api_url"), "");
        picket.restart(signal, &["-f", "registry.yaml"]);
        let page = curl(&picket, &[&format!("{}{path}", picket.text("api_url"))]);
        assert_has!(page, "An operator's token");
        assert_lacks!(page, "Lease until");
    }
}
