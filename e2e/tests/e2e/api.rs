//! The REST API: roles, tokens, paging, its OpenAPI document, and the MCP registry API.

use std::collections::BTreeMap;

use reqwest::Method;

use crate::*;

/// Who may use each route, besides an administrator: viewer, submitter, reviewer, responder (d), break-glass (g), reader (e), requester (q), or anyone.
/// Every other GET is for every role but the last two, and any other POST is a route that nobody has thought about.
pub const ROLES: &str = "
    POST /v1/apply s
    POST /v1/servers/{name}/examine sr
    POST /v1/servers/{name}/approve r
    POST /v1/servers/{name}/readings sr
    POST /v1/readings/claim e
    POST /v1/readings/{id}/answer e
    POST /v1/servers/{name}/scans sr
    POST /v1/servers/{name}/exceptions r
    POST /v1/servers/{name}/deprecate sr
    POST /v1/servers/{name}/disconnect dg
    POST /v1/servers/{name}/reconnect rd
    POST /v1/publishers/{name}/disconnect dg
    POST /v1/publishers/{name}/reconnect rd
    POST /v1/profiles/{name}/disconnect dg
    POST /v1/profiles/{name}/reconnect rd
    POST /v1/callers/{name}/disconnect dg
    POST /v1/callers/{name}/reconnect rd
    POST /v1/drills d
    POST /v1/sidecars/{id}/revoke dg
    POST /v1/people/{name}/revoke dg
    POST /v1/join *
    POST /v1/keys/announce -
    POST /v1/keys/finish -
    POST /v1/audit/checkpoint/verify vsrdg
    POST /v1/publishers/{name}/challenges sr
    POST /v1/publishers/{name}/prove sr
    POST /v1/publishers/{name}/refresh sr
    POST /v1/publishers/{name}/attest -
    POST /v1/publishers/{name}/keys/{key}/revoke rd
    POST /v1/publishers/{name}/revoke dg
    POST /v1/publishers/{name}/reinstate -
    POST /v1/reviews/{id}/decide r
    POST /v1/reviews/{id}/rollback r
    POST /v1/approvals/{id}/decide rd
    POST /v1/grants/{id}/revoke rd
    POST /v1/profiles/{name}/explain vsrdg
    POST /v1/profiles/{name}/join-tokens -
    POST /v1/profiles/{name}/reset-egress rd
    POST /v1/profiles/{name}/callers/{caller}/token -
    POST /v1/profiles/{name}/callers/{caller}/revoke dg
    POST /v1/servers/{name}/token r
    GET /v1/servers/{name}/keys *
    GET /v1/sign-in *
    POST /v1/sign-in *
    POST /v1/sign-in/code *
    POST /v1/sign-out vsrdgq
    GET /v1/catalog vsrdgq
    GET /v1/requests vsrdgq
    POST /v1/requests vsrdgq
    GET /v1/requests/{id} vsrdgq
    POST /v1/requests/{id}/withdraw vsrdgq
    POST /v1/requests/{id}/decide r
    POST /v1/profiles/{name}/canary/promote sr
    POST /v1/profiles/{name}/canary/rollback sr
    POST /v1/teams/{name}/delete s
    POST /v1/publishers/{name}/delete s
    POST /v1/servers/{name}/delete s
    POST /v1/profiles/{name}/delete s
    POST /v1/webhooks/{name}/delete s
    POST /v1/webhooks/{name}/test -
    POST /v1/settings -
    GET /v1/operator-tokens -
    POST /v1/operator-tokens -
    POST /v1/operator-tokens/{id}/revoke -";

#[test]
fn every_route_admits_exactly_its_roles() {
    let picket = Registry::default().up();
    picket.kill_control_plane();
    let _closed_catalog = picket.serve(&[]);
    let mut table: BTreeMap<_, _> = ROLES.lines().filter_map(|line| line.trim().rsplit_once(' ')).collect();
    let roles = [
        ('v', "viewer"),
        ('s', "submitter"),
        ('r', "reviewer"),
        ('d', "responder"),
        ('g', "break-glass"),
        ('e', "reader"),
        ('q', "requester"),
        ('a', "administrator"),
    ];
    let operators = roles.map(|(letter, role)| (letter, picket.operator(role, role)));
    let (expired, revoked) = (
        picket.cli("operator token x --role administrator --lifetime 1s"),
        picket.operator("y", "administrator"),
    );
    picket.cli("operator revoke y");
    until("the token expires", || {
        !picket.bearing(expired.trim()).run("operator whoami").ok
    });
    let strangers = [
        picket.bearing(""),
        picket.bearing(picket.text("mcp_token")),
        picket.bearing(expired.trim()),
        revoked,
    ];

    let document = picket.bearing("").get("/v1/openapi.json");
    for (route, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let allowed = table
                .remove(&*format!("{method} {route}"))
                .or((method == "GET").then_some("vsrdg"))
                .expect(route);
            let ask = |operator: &Operator<'_>| {
                let body = (method == "POST").then(|| json!({"reason": "a walk"}));
                let response = operator.request(method.parse().unwrap(), &route.replace(['{', '}'], ""), body.as_ref());
                let is_problem = response.response.headers()["content-type"] == "application/problem+json";
                assert_eq!(is_problem, response.status() != 200, "{method} {route}");
                response.status()
            };
            if allowed == "*" {
                assert!(
                    strangers.iter().all(|it| [200, 400, 404].contains(&ask(it))),
                    "{method} {route}"
                );
                continue;
            }
            // That route spends the token that it is asked with.
            let spare =
                (route == "/v1/sign-out").then(|| roles.map(|(letter, role)| (letter, picket.operator(role, role))));
            for (letter, operator) in spare.as_ref().unwrap_or(&operators) {
                let expected: &[u16] = if allowed.contains(*letter) || *letter == 'a' {
                    &[200, 400, 404, 409]
                } else {
                    &[403]
                };
                assert!(
                    expected.contains(&ask(operator)),
                    "{method} {route} as {letter}: {}",
                    ask(operator)
                );
            }
            assert_eq!(strangers.each_ref().map(ask), [401; 4], "{method} {route}");
        }
    }
    assert_eq!(table, BTreeMap::new());
    let stored = picket.psql("SELECT t FROM operator_tokens t").success();
    operators
        .iter()
        .for_each(|(_, operator)| assert_lacks!(stored, &operator.token[20..]));
}

#[test]
fn only_reviewers_and_responders_see_what_callers_sent() {
    let server = Fixture::http(STATELESS);
    server.writing_tool("write");
    let picket = Registry::default().untrusted("s", &server).approved();
    picket
        .client(STATELESS)
        .call("s__write", json!({"text": "MARKER-7"}))
        .refused_by("approvals");
    until("it is on record", || {
        ["audit search", "approval list"]
            .iter()
            .all(|words| picket.cli(words).contains("MARKER-7"))
    });
    for (role, may_see) in [
        ("viewer", false),
        ("submitter", false),
        ("reviewer", true),
        ("responder", true),
    ] {
        let operator = picket.operator(role, role);
        let seen =
            ["audit search --json", "approval list --json"].map(|words| operator.cli(words).contains("MARKER-7"));
        assert_eq!(
            (seen, operator.run("audit search --argument MARKER").ok),
            ([may_see; 2], may_see),
            "{role}"
        );
    }
}

/// Something in every list.
fn busy(registry: Registry) -> Picket {
    let server = Fixture::http(STATELESS);
    server.writing_tool("write");
    let versioned = |version: &str| {
        merged(
            server.spec(),
            json!({"registryName": "com.example/s", "version": version}),
        )
    };
    let registry = registry
        .entry("s-1", versioned("1.9.0"))
        .entry("s-2", versioned("1.10.0"))
        .untrusted("plain", &server);
    let mut picket = registry.profile(json!({"recheck": "1s"})).approved();
    picket.apply(|registry| registry.untrusted("unapproved", &server));
    for name in ["s-1", "plain"] {
        picket.cli(&format!("server deprecate {name} --sunset 2099-01-01"));
        picket
            .caller(name, STATELESS)
            .call(&format!("{name}__write"), json!({}))
            .refused_by("approvals");
    }
    server.tool("new", |_| text(""));
    until("all is reported", || {
        [("review list", 3), ("approval list", 2), ("audit search", 2)]
            .iter()
            .all(|(words, count)| picket.rows(words).len() == *count)
    });
    picket
}

#[test]
fn every_list_gives_the_same_items_a_page_at_a_time() {
    let picket = busy(Registry::default());
    let admin = picket.administrator();
    for list in
        "resources profiles changes servers deprecations publishers reviews approvals audit sidecars callers operator-tokens"
            .split(' ')
    {
        let (mut paged, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(at) = cursor {
            let page = admin.get(&format!("/v1/{list}?limit=1{at}"));
            assert_eq!(page["items"].as_array().unwrap().len(), 1, "{list}");
            paged.push(page["items"][0].clone());
            cursor = page["next_cursor"].as_str().map(|cursor| format!("&cursor={cursor}"));
        }
        let names = |items: &[Value]| {
            items.iter().map(|it| format!("{}{}{}", it["id"], it["name"], it["server"])).collect::<Vec<_>>()
        };
        assert_eq!(names(&paged), names(admin.get(&format!("/v1/{list}"))["items"].as_array().unwrap()), "{list}");
    }
    assert_eq!(admin.request(Method::GET, "/v1/servers?limit=1001", None).status(), 400);
}

#[test]
fn an_ide_is_shown_approved_servers_at_the_sidecars_address() {
    let picket = busy(Registry::default());
    let ide = picket.bearing("");
    let listed = |query: &str| {
        let status = |it: &Value| it["_meta"]["io.modelcontextprotocol.registry/official"]["status"].clone();
        let all = ide.get(&format!("/v0.1/servers{query}"))["servers"]
            .as_array()
            .unwrap()
            .clone();
        all.iter()
            .map(|it| format!("{} {}", it["server"]["title"], status(it)).replace('"', ""))
            .collect::<Vec<_>>()
    };
    assert_eq!(listed(""), ["s-2 active", "s-1 deprecated", "plain deprecated"]);
    assert_eq!(listed("?search=EXAMPLE&version=latest"), ["s-2 active"]);
    assert_eq!(listed("/com.example%2Fs/versions"), ["s-2 active", "s-1 deprecated"]);
    let next = ide.get("/v0.1/servers?limit=2")["metadata"]["nextCursor"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(listed(&format!("?cursor={next}")), ["plain deprecated"]);

    let latest = ide.get("/v0.1/servers/com.example%2Fs/versions/latest")["server"].clone();
    let client =
        Client::new(latest["remotes"][0]["url"].as_str().unwrap(), HANDSHAKE).token(Some(picket.text("mcp_token")));
    assert_has!(client.call("echo", json!({"text": "hello"})).text(), "hello");
    let preflight = ide.request(Method::OPTIONS, "/v0.1/servers", None);
    assert_eq!(preflight.response.headers()["access-control-allow-origin"], "*");
    assert!(
        !ide.request(Method::GET, "/v1/servers", None)
            .response
            .headers()
            .contains_key("access-control-allow-origin")
    );

    picket.cli("disconnect s-2 --reason test");
    assert_eq!(listed("?version=latest&search=example"), ["s-1 deprecated"]);
    assert_has!(listed("?updated_since=2020-01-01T00:00:00Z").join(","), "s-2 deleted");
}

#[test]
fn schemathesis_finds_no_server_error_and_no_answer_that_breaks_the_document() {
    let domain = Domain::start();
    let picket = busy(domain.registry());
    // Names that exist, so that requests get past the look-up.
    let parameters = |route: &str, name: &str| {
        format!("[[operations]]\ninclude-path-regex = '^/v1/{route}/'\nparameters = {{ 'path.{name} }}\n")
    };
    let known = [
        ("servers", "name' = 's-1'"),
        ("publishers", "name' = 'tests'"),
        ("profiles", "name' = 'default'"),
        ("reviews", "id' = '1'"),
    ];
    picket.write(
        "schemathesis.toml",
        known.map(|(route, name)| parameters(route, name)).concat(),
    );
    let mut command = peers::schemathesis();
    command
        .current_dir(picket.path(""))
        .env("NO_PROXY", "*")
        .args(["run", &format!("{}/v1/openapi.json", picket.text("api_url"))]);
    command.args([
        "-H",
        &format!("Authorization: Bearer {}", picket.administrator().token),
        "--seed",
        "1",
        "--no-color",
    ]);
    command.args([
        "--checks",
        "not_a_server_error,content_type_conformance,response_schema_conformance",
    ]);
    command.args([
        "--phases",
        "coverage,fuzzing",
        "--max-examples",
        "15",
        "--suppress-health-check",
        "all",
    ]);
    // The sidecar has to outlive this, or every drill would wait for it.
    command.args([
        "--exclude-path-regex",
        "^/v1/(sidecars/.*revoke|keys/finish)",
        "--request-timeout",
        "60",
    ]);
    assert_has!(Ran::of(&mut command).success(), "generated");
}
