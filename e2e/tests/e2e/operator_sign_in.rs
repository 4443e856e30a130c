//! Operators who sign in with an identity provider, and the way in when it is down.

use reqwest::Method;

use crate::*;

pub fn registry(provider: &Provider) -> Registry {
    let roles = "security=reviewer;on-call=responder";
    Registry::default()
        .env("PICKET_OIDC_ISSUER", &provider.issuer)
        .env("PICKET_OIDC_CLIENT_ID", "cli")
        .env("PICKET_OIDC_ROLES", roles)
}

/// On a machine of the person's own, which has no administrator's token.
pub fn run_as(picket: &Picket, person: &str, words: &str) -> Ran {
    let mut command = picket.command();
    command.env("PICKET_DIR", picket.path(person)).args(words.split(' '));
    signing_in(
        command.envs((words == "login").then(|| ("PICKET_API_URL", picket.text("api_url")))),
        person,
    )
}

#[test]
fn groups_give_roles_and_a_sign_out_ends_the_token() {
    let (provider, server) = (Provider::start(600), Fixture::http(STATELESS));
    let picket = registry(&provider).untrusted("s", &server).up();
    assert_has!(
        run_as(&picket, "bob", "login").failure(),
        "none of the 1 groups",
        "--oidc-role"
    );
    assert_has!(
        run_as(&picket, "alice", "login").success(),
        "Signed in as alice@example.com (reviewer)"
    );
    run_as(&picket, "alice", "server approve s --yes").success();
    assert_has!(
        run_as(&picket, "alice", "disconnect s --reason test").failure(),
        "needs the role responder"
    );
    assert_eq!(picket.rows("server list")[0]["approved_by"], "alice@example.com");

    let session: Value = serde_json::from_str(&picket.read("alice/session.json")).unwrap();
    let elsewhere = Ran::of(
        picket
            .command()
            .env("PICKET_DIR", picket.path("alice"))
            .env("PICKET_API_URL", server.url())
            .args(["server", "list"]),
    );
    assert_has!(elsewhere.failure(), "run `picket login`");
    run_as(&picket, "alice", "logout").success();
    assert_has!(
        picket
            .bearing(session["token"].as_str().unwrap())
            .run("server list")
            .failure(),
        "revoked"
    );
}

#[test]
fn only_a_fresh_id_token_for_this_client_signs_in_and_only_once() {
    let provider = Provider::start(600);
    let picket = registry(&provider).up();
    let status = |token: &Value, verifier: &str| {
        picket
            .bearing("")
            .request(
                Method::POST,
                "/v1/sign-in",
                Some(&json!({"id_token": token, "verifier": verifier})),
            )
            .status()
    };
    let (own, verifier) = provider.sign_in("alice", "cli", "", "openid email profile");
    let (agents, _) = provider.sign_in("alice", "desk", "urn:sidecar", "openid email profile read");
    assert_eq!(
        [
            status(&agents["id_token"], verifier),
            status(&agents["access_token"], verifier),
            status(&own["id_token"], "guess")
        ],
        [401; 3]
    );
    assert_eq!(
        picket
            .bearing(own["id_token"].as_str().unwrap())
            .request(Method::GET, "/v1/servers", None)
            .status(),
        401
    );
    assert_eq!(
        [status(&own["id_token"], verifier), status(&own["id_token"], verifier)],
        [200, 401]
    );
}

#[test]
fn a_person_is_not_their_own_second_person_under_another_claim() {
    let (provider, server) = (Provider::start(600), Fixture::http(STATELESS));
    server.writing_tool("write");
    let profile = json!({"auth": "oidc", "oidc": {"issuer": provider.issuer, "audience": "urn:sidecar"}, "approver": "second-person"});
    let picket = registry(&provider).untrusted("s", &server).profile(profile).approved();
    let client = picket
        .client(STATELESS)
        .token(Some(&provider.token("alice", "urn:sidecar", "read")));
    client.call("s__write", json!({})).refused_by("approvals");
    let id = wait_for("the call waits", || {
        picket.rows("approval list").first()?["id"].as_str().map(str::to_owned)
    });
    ["alice", "carol"]
        .iter()
        .for_each(|person| _ = run_as(&picket, person, "login").success());
    assert_has!(
        run_as(&picket, "alice", &format!("approval approve {id}")).failure(),
        "somebody else"
    );
    run_as(&picket, "carol", &format!("approval approve {id}")).success();
    client.call("s__write", json!({})).result();
}

#[test]
fn with_the_provider_down_a_break_glass_token_disconnects_and_is_announced() {
    let (mut provider, server, hook) = (Provider::start(600), Fixture::http(STATELESS), Hook::start());
    let picket = registry(&provider)
        .env("PICKET_WEBHOOK_URL", &hook.url)
        .untrusted("s", &server)
        .approved();
    let safe = picket.operator("safe", "break-glass");
    run_as(&picket, "carol", "login").success();
    provider.stop();
    assert_has!(
        run_as(&picket, "alice", "login").failure(),
        "break-glass token",
        "cannot be reached"
    );

    safe.cli("disconnect s --reason incident --wait");
    picket
        .client(STATELESS)
        .call("s__echo", json!({}))
        .refused_by("disconnect");
    assert_has!(safe.run("reconnect s").failure(), "needs the role");
    assert!(server.calls().is_empty());
    until("the webhook is told", || {
        hook.heard("break-glass.used")
            .iter()
            .any(|event| event["name"] == "safe")
    });
    assert_has!(
        picket.cli("log --operator safe --json"),
        "POST /v1/servers/s/disconnect",
        "POST /v1/servers/s/reconnect"
    );
    run_as(&picket, "carol", "reconnect s").success();
}
