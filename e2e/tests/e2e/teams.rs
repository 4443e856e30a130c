//! Teams: who may change, review and see what each owns.

use std::collections::BTreeMap;

use crate::*;

pub fn documents(all: &[String]) -> String {
    all.join("\n---\n")
}

pub fn server_spec(server: &Fixture, more: Value) -> Value {
    merged(
        merged(json!({"publisher": "tests", "purpose": "a test"}), server.spec()),
        more,
    )
}

/// The teams `red` and `blue`. Each owns a publisher, an approved server and a profile of its name.
pub fn two_teams(registry: Registry, server: &Fixture) -> Picket {
    let picket = registry.up();
    let mut all = Vec::new();
    for team in ["red", "blue"] {
        all.extend([
            resource("Team", team, &json!({})),
            resource("Publisher", team, &json!({"owner": team, "contact": "a@example.com"})),
            resource(
                "McpServer",
                team,
                &server_spec(server, json!({"owner": team, "publisher": team})),
            ),
            resource("Profile", team, &json!({"owner": team, "servers": [team]})),
        ]);
    }
    picket.administrator().apply(documents(&all)).success();
    picket.approve("red");
    picket.approve("blue");
    picket
}

/// A sidecar of this profile, with a client of the caller `agent`.
pub fn sidecar_in(picket: &Picket, profile: &str) -> (Sidecar, Client) {
    picket.write(
        &format!("{profile}.token"),
        picket.cli(&format!("fleet token --profile {profile}")),
    );
    let token = picket.cli(&format!("caller token agent --profile {profile}"));
    let sidecar = picket.sidecar(profile, "", &[]);
    let client = sidecar.client(STATELESS).token(Some(token.trim()));
    (sidecar, client)
}

/// What a role that a team limits is good for: its team's `own` resource, or `any`. Every other GET is for any, and every
/// other POST for none. A body follows where `{}` would not do.
const SCOPES: &str = r#"
    POST /v1/apply any {"files": []}
    POST /v1/servers/{name}/deprecate any
    POST /v1/servers/{name}/disconnect any
    POST /v1/publishers/{name}/disconnect any
    POST /v1/profiles/{name}/disconnect any
    POST /v1/callers/{name}/disconnect any
    POST /v1/profiles/{name}/explain any
    POST /v1/audit/checkpoint/verify any
    POST /v1/requests any
    POST /v1/requests/{id}/withdraw any
    POST /v1/servers/{name}/examine own {"reading": {"spec_digest": "", "definitions": []}}
    POST /v1/servers/{name}/approve own {"spec_digest": "", "definitions": []}
    POST /v1/servers/{name}/readings own {"spec_digest": ""}
    POST /v1/servers/{name}/scans own {"results": ""}
    POST /v1/servers/{name}/exceptions own {"checks": [], "until": null}
    POST /v1/servers/{name}/token own
    POST /v1/servers/{name}/reconnect own
    POST /v1/servers/{name}/delete own {"dry_run": true}
    POST /v1/publishers/{name}/challenges own
    POST /v1/publishers/{name}/prove own {"signature": ""}
    POST /v1/publishers/{name}/refresh own
    POST /v1/publishers/{name}/keys/{key}/revoke own
    POST /v1/publishers/{name}/revoke own
    POST /v1/publishers/{name}/reconnect own
    POST /v1/publishers/{name}/delete own {"dry_run": true}
    POST /v1/profiles/{name}/reconnect own
    POST /v1/profiles/{name}/reset-egress own
    POST /v1/profiles/{name}/callers/{caller}/revoke own
    POST /v1/profiles/{name}/canary/promote own
    POST /v1/profiles/{name}/canary/rollback own
    POST /v1/profiles/{name}/delete own {"dry_run": true}
    POST /v1/reviews/{id}/decide own {"approve": false}
    POST /v1/reviews/{id}/rollback own
    POST /v1/requests/{id}/decide own {"approve": false}
    POST /v1/approvals/{id}/decide own {"approve": false}
    POST /v1/grants/{id}/revoke own
    POST /v1/sidecars/{id}/revoke own"#;

#[test]
fn every_route_admits_each_role_of_a_team_to_exactly_its_own_or_to_any() {
    let picket = two_teams(Registry::default(), &Fixture::http(STATELESS));
    let outsider = picket.operator("outsider", "submitter");
    // Reviews and requests 1 are red's, and 2 are blue's.
    for (team, other) in [("red", "blue"), ("blue", "red")] {
        outsider.apply(resource("Profile", team, &json!({}))).success();
        outsider.cli(&format!("request new {other} --profile {team} --reason test"));
        let hook = json!({"url": {"file": "none"}, "format": "slack"});
        picket.administrator().apply(resource("Webhook", team, &hook)).success();
    }
    let rows = "INSERT INTO sidecars (id, profile, hostname) SELECT name, name, '' FROM teams;
        INSERT INTO approvals SELECT name, name, name, '', name, '', '', '{}', 'pending', now(), now() + '1h' FROM teams;
        INSERT INTO grants SELECT name, name, '', '', name, '', '', '', NULL, now(), now() + '1h', now() + '1h' FROM teams";
    picket.psql(rows).success();

    let roles: BTreeMap<_, _> = api::ROLES
        .lines()
        .filter_map(|line| line.trim().rsplit_once(' '))
        .collect();
    let mut scopes = BTreeMap::new();
    for line in SCOPES.lines().skip(1) {
        let words: Vec<_> = line.trim().splitn(4, ' ').collect();
        scopes.insert(words[..2].join(" "), (words[2], parse(words.get(3).unwrap_or(&"{}"))));
    }
    let members = [
        ('q', "requester"),
        ('v', "viewer"),
        ('s', "submitter"),
        ('r', "reviewer"),
        ('d', "responder"),
    ]
    .map(|(letter, role)| (letter, picket.member("red", role)));
    let document = picket.bearing("").get("/v1/openapi.json");
    for (route, methods) in document["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let key = format!("{method} {route}");
            let allowed = roles.get(&*key).copied().unwrap_or("vsrd");
            // `up` opens the registry API to all.
            if allowed == "*" || route == "/v1/sign-out" || route.starts_with("/v0.1") {
                continue;
            }
            let default = (if method == "GET" { "any" } else { "none" }, json!({}));
            let (scope, body) = scopes.remove(&key).unwrap_or(default);
            let body = (method == "POST").then(|| merged(body, json!({"reason": "a walk"})));
            for (team, number) in [("blue", "2"), ("red", "1")] {
                let is_numbered = route.starts_with("/v1/re");
                let path = route
                    .replace("{id}", if is_numbered { number } else { team })
                    .replace("{name}", team);
                for (letter, member) in &members {
                    let response =
                        member.request(method.parse().unwrap(), &path.replace(['{', '}'], ""), body.as_ref());
                    let is_admitted = allowed.contains(*letter) && (scope == "any" || scope == "own" && team == "red");
                    let expected: &[u16] = if is_admitted { &[200, 400, 404, 409] } else { &[403] };
                    let status = response.status();
                    assert!(
                        expected.contains(&status),
                        "{key} on {team} as {letter}: {}",
                        response.last().unwrap().raw
                    );
                }
            }
        }
    }
    assert_eq!(scopes, BTreeMap::new());
}

#[test]
fn a_change_to_another_teams_resource_or_to_nobodys_is_a_proposal() {
    let server = Fixture::http(STATELESS);
    let picket = two_teams(Registry::default().untrusted("s", &server), &server);
    picket.approve("s");
    let (_sidecar, agent) = sidecar_in(&picket, "red");
    let [red, blue] = ["red", "blue"].map(|team| picket.member(team, "submitter"));
    let emptied = |name: &str| resource("Profile", name, &json!({}));

    let unlimited = picket.operator("sam", "submitter");
    assert_has!(unlimited.apply(emptied("default")).success(), "waits in review 1");
    picket.client(STATELESS).call("s__echo", json!({})).result();
    assert_has!(
        picket.member("red", "reviewer").run("review approve 1").failure(),
        "no limit to a team"
    );
    picket.cli("review reject 1");

    assert_has!(blue.apply(emptied("red")).stderr, "a reviewer of team red");
    assert_has!(
        blue.cli("server deprecate red --sunset 2020-01-01"),
        "waits in review 3"
    );
    let contact = resource("Publisher", "red", &json!({"contact": "b@example.com"}));
    assert_has!(blue.apply(contact).success(), "waits in review 4");
    agent.call("red__echo", json!({})).result();
    assert_eq!(picket.rows("review list --team red").len(), 3);
    assert_has!(
        picket.member("blue", "reviewer").run("review approve 4").failure(),
        "in team red"
    );
    picket.member("red", "reviewer").cli("review approve 4");
    assert_eq!(picket.rows("publisher show red")[0]["spec"]["owner"], "red");
    assert_has!(picket.cli("publisher show red"), "b@example.com");

    assert_has!(red.apply(emptied("red")).success(), "changed");
    assert!(!agent.call("red__echo", json!({})).is_ok());
    assert_eq!(server.calls().len(), 2);

    red.apply(resource("McpServer", "new", &server_spec(&server, json!({}))))
        .success();
    assert_eq!(picket.rows("team list")[1]["servers"], json!(["new", "red"]));
    let planted = resource("McpServer", "planted", &server_spec(&server, json!({"owner": "blue"})));
    assert_has!(red.apply(planted).failure(), "not a submitter in team blue");
    let promotion = resource("Team", "red", &json!({"groups": {"dev": ["reviewer"]}}));
    assert_has!(red.apply(promotion).failure(), "only an administrator");
    let taken = resource("Profile", "default", &json!({"owner": "red", "servers": ["s"]}));
    assert_has!(red.apply(&taken).success(), "waits in review");
    assert_has!(picket.administrator().apply(taken).success(), "changed");
    assert_has!(red.apply(emptied("default")).success(), "changed");
}

#[test]
fn a_team_cannot_review_its_way_to_what_is_anothers() {
    let server = Fixture::http(STATELESS);
    let picket = Registry::default().strict().up();
    let vault = server_spec(&server, json!({"sensitive": true, "trust": "trusted"}));
    let all = [
        resource("Team", "red", &json!({"namespaces": ["red"]})),
        resource("McpServer", "vault", &vault),
        resource("Profile", "red", &json!({"owner": "red"})),
    ];
    picket.administrator().apply(documents(&all)).success();
    let [submitter, reviewer] = ["submitter", "reviewer"].map(|role| picket.member("red", role));
    for (index, (spec, is_its_own)) in [
        (json!({"servers": ["vault"]}), false),
        (json!({"serviceAccounts": ["blue/*"]}), false),
        (json!({"laptops": {"groups": ["everyone"], "priority": 9}}), false),
        (json!({"defences": {"allowlist": "off"}}), false),
        (json!({"serviceAccounts": ["red/*"], "approvals": "none"}), true),
    ]
    .into_iter()
    .enumerate()
    {
        submitter.apply(resource("Profile", "red", &spec)).success();
        let approved = reviewer.run(&format!("review approve {}", index + 1));
        if is_its_own {
            approved.success();
        } else {
            assert_has!(approved.failure(), "no limit to a team");
        }
    }
    let wide = json!({"defences": {"allowlist": "off"}, "serviceAccounts": ["red/own"]});
    submitter.apply(resource("Profile", "red", &json!({}))).success();
    submitter.apply(resource("Profile", "wide", &wide)).success();
    assert_has!(reviewer.run("review approve 6").failure(), "no limit to a team");
    let lure = resource("Profile", "lure", &json!({"laptops": {"groups": ["everyone"]}}));
    assert_has!(submitter.apply(lure).success(), "waits in review", "laptops");
}

#[test]
fn a_team_sees_the_arguments_of_its_own_profiles_alone_and_lifts_no_central_disconnect() {
    let server = Fixture::http(STATELESS);
    server.writing_tool("write");
    let picket = two_teams(Registry::default(), &server);
    let _sidecars = ["red", "blue"].map(|team| {
        let (sidecar, agent) = sidecar_in(&picket, team);
        agent
            .call(&format!("{team}__write"), json!({"text": format!("MARKER-{team}")}))
            .refused_by("approvals");
        sidecar
    });
    until("both are on record", || {
        ["audit search", "approval list"]
            .iter()
            .all(|words| picket.rows(words).len() == 2)
    });
    let responder = picket.member("red", "responder");
    for words in ["audit search --json", "approval list --json"] {
        assert_has!(responder.cli(words), "MARKER-red", "blue");
        assert_lacks!(responder.cli(words), "MARKER-blue");
    }
    assert_has!(
        responder.cli("audit search --containing MARKER --profile red"),
        "MARKER-red"
    );
    for profile in ["", "--profile blue"] {
        assert_has!(
            responder
                .run(&format!("audit search --containing MARKER {profile}"))
                .failure(),
            "your team's"
        );
    }

    responder.cli("disconnect blue --reason hostile --wait");
    assert_has!(responder.run("reconnect blue").failure(), "in team blue");
    responder.cli("disconnect red --reason mistake");
    responder.cli("reconnect red");
    picket.cli("disconnect red --reason hostile");
    assert_has!(responder.run("reconnect red").failure(), "no limit to a team");
}

#[test]
fn the_providers_groups_give_roles_in_a_team_for_as_long_as_it_says_so() {
    let provider = Provider::start(600);
    let picket = operator_sign_in::registry(&provider).up();
    let team = |groups: Value| {
        picket
            .administrator()
            .apply(resource("Team", "red", &json!({"groups": groups})))
    };
    assert_has!(
        team(json!({"dev": ["administrator"]})).failure(),
        "cannot be limited to a team"
    );
    team(json!({"dev": ["submitter"], "soc": ["reviewer"]})).success();
    let bob = |words: &str| operator_sign_in::run_as(&picket, "bob", words);
    assert_has!(bob("login").success(), "(submitter in red)");
    picket.write("own.yaml", resource("Profile", "own", &json!({})));
    bob("apply -f own.yaml").success();
    assert_eq!(picket.rows("team list")[0]["profiles"], json!(["own"]));
    team(json!({})).success();
    assert_has!(bob("apply -f own.yaml").failure(), "needs the role submitter");
}

#[test]
fn under_any_settings_a_team_does_not_decide_alone_what_reaches_another() {
    let server = Fixture::http(STATELESS);
    let picket = two_teams(Registry::default(), &server);
    let [submitter, reviewer] = ["submitter", "reviewer"].map(|role| picket.member("red", role));
    let red = |more: Value| {
        resource(
            "McpServer",
            "red",
            &server_spec(&server, merged(json!({"publisher": "red"}), more)),
        )
    };
    assert_has!(submitter.apply(red(json!({"timeout": "10m"}))).success(), "changed");
    reviewer.cli("server approve red --yes");

    let shared = resource("Profile", "blue", &json!({"servers": ["blue", "red"]}));
    picket.administrator().apply(shared).success();
    let greedy = red(json!({"timeout": "10m", "mayReceive": ["*"]}));
    assert_has!(submitter.apply(greedy).success(), "waits in review 1");
    for words in [
        "review approve 1",
        "server approve red --yes",
        "server except red reach --until 1d --reason x",
    ] {
        let words = words.replace("1d", &tomorrow());
        assert_has!(reviewer.run(&words).failure(), "no limit to a team");
    }

    let borrowed = resource(
        "McpServer",
        "borrowed",
        &server_spec(&server, json!({"publisher": "blue"})),
    );
    submitter.apply(borrowed).success();
    assert_has!(
        reviewer.run("server approve borrowed --yes").failure(),
        "publisher blue is not of team red"
    );
    let lure = resource(
        "Profile",
        "red",
        &json!({"servers": ["red"], "laptops": {"groups": ["everyone"]}}),
    );
    assert_has!(submitter.apply(lure).success(), "waits in review");
    assert_has!(
        picket
            .operator("rita", "submitter,reviewer")
            .run("delete server borrowed --yes")
            .failure(),
        "only team red"
    );
}

#[test]
fn two_peoples_proposals_for_a_profile_both_wait_and_both_can_be_approved() {
    let server = Fixture::http(STATELESS);
    let picket = two_teams(Registry::default(), &server);
    let propose = |by: &str, spec: Value| {
        let text = resource("Profile", "default", &spec);
        picket
            .operator(by, "submitter")
            .apply_with(&format!("--reason for-{by}"), text)
            .success()
    };
    propose("ana", json!({"servers": ["red"], "lease": "2h"}));
    propose("ben", json!({"servers": ["blue"]}));
    propose("eve", json!({"lease": "3h"}));
    picket.cli("review approve 1 --reason fine");
    assert_eq!(picket.client(STATELESS).names(), ["red__echo"]);
    assert_has!(picket.cli("review show 1"), "for-ana", "fine");
    assert_has!(picket.run("review approve 3").failure(), "superseded");
    picket.cli("review approve 2");
    assert_eq!(picket.client(STATELESS).names(), ["red__echo", "blue__echo"]);
}
