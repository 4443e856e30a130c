//! The registry as Kubernetes objects.

use picket_e2e::process::Signal;

use crate::*;

/// Waits until an object's condition has this reason, for its current spec, and gives the message.
#[track_caller]
fn condition(cluster: &Cluster, object: &str, kind: &str, reason: &str) -> String {
    wait_for(&format!("{object} is {reason}"), || {
        let it = cluster.get(object);
        let found = it["status"]["conditions"]
            .as_array()?
            .iter()
            .find(|it| it["type"] == kind)?;
        (found["reason"] == reason && found["observedGeneration"] == it["metadata"]["generation"])
            .then(|| found["message"].to_string())
    })
}

#[test]
fn objects_are_applied_by_one_replica_and_never_approve_or_reconnect() {
    let (cluster, server) = (Cluster::start(), Fixture::http(STATELESS));
    let release = Release::install(&cluster, "");
    let spec = |more: Value| {
        merged(
            merged(json!({"publisher": "tests", "purpose": "a test"}), server.spec()),
            more,
        )
    };
    // With no replica up, nothing turns these away.
    cluster
        .send(
            "apply",
            resource("McpServer", "misspelt", &spec(json!({"trusted": true}))),
        )
        .success();
    cluster
        .send(
            "apply",
            resource("McpServer", "orphan", &spec(json!({"publisher": "nobody"}))),
        )
        .success();
    let profile = json!({"auth": "none", "serviceAccounts": ["agents/*"], "defences": {"fencing": "off"}});
    let registry = Registry::default().untrusted("s", &server).profile(profile);
    cluster.send("apply", registry.text()).success();

    let ((_, mut leader), (replica, follower)) = (release.replica(), release.replica());
    let picket = |words: &str| release.run(&replica, words).success();
    assert_has!(
        condition(&cluster, "mcpserver/s", "Ready", "Unapproved"),
        "picket server approve s"
    );
    assert_has!(
        condition(&cluster, "mcpserver/misspelt", "Synced", "Invalid"),
        "trusted"
    );
    assert_has!(condition(&cluster, "mcpserver/orphan", "Synced", "Invalid"), "nobody");
    assert_has!(
        cluster
            .send("apply", resource("McpServer", "t", &spec(json!({"timeuot": "1s"}))))
            .failure(),
        "timeuot"
    );
    assert_has!(
        cluster
            .send("apply", resource("McpServer", "t", &spec(json!({"trust": "fully"}))))
            .failure(),
        "spec.trust"
    );
    until("there are events", || {
        cluster.cli("kubectl get events").contains("mcpserver/orphan")
    });
    assert!(server.transcript().is_empty());

    let mut reader = release.pod("picket-reader", Some(&replica)).start("reader");
    assert_has!(picket("server review s --reader"), "echo");
    picket(&format!(
        "server except s publisher audience reach version on-call --until {} --reason trial",
        tomorrow()
    ));
    picket("server approve s --reader --yes");
    reader.stop(Signal::SIGTERM);
    condition(&cluster, "mcpserver/s", "Ready", "Approved");
    assert_has!(
        cluster.cli("kubectl get picket"),
        "STATE",
        "approved",
        "Applied",
        "tests@example.com"
    );

    assert_has!(leader.log(), "this replica applies");
    assert_lacks!(follower.log(), "this replica applies");
    leader.stop(Signal::SIGKILL);
    let review = || {
        picket("review list --json")
            .lines()
            .map(|it| serde_json::from_str::<Value>(it).unwrap()["id"].to_string())
            .next()
            .unwrap()
    };
    condition(&cluster, "profile/default", "Synced", "InReview");
    picket(&format!("review approve {}", review()));
    condition(&cluster, "profile/default", "Synced", "Applied");
    let mixed = registry
        .clone()
        .profile(json!({"approvals": "none", "approver": "second-person"}));
    cluster.send("apply", mixed.text()).success();
    condition(&cluster, "profile/default", "Synced", "InReview");
    assert_has!(
        picket("profile list --json"),
        r#""approvals":"writes""#,
        r#""approver":"second-person""#
    );
    picket(&format!("review reject {} --reason no", review()));
    condition(&cluster, "profile/default", "Synced", "Rejected");
    assert_eq!(picket("review list --json"), "");

    picket("disconnect s --reason hostile");
    let another = json!({"purpose": "another", "toolDeprecations": {"echo": {"sunset": "14.03.2099"}}});
    cluster
        .send("apply", resource("McpServer", "s", &spec(another)))
        .success();
    condition(&cluster, "mcpserver/s", "Ready", "Disconnected");
    assert_has!(picket("server show s --json"), "another", "2099-03-14T00:00:00Z");
    picket("reconnect s");

    std::fs::write(
        cluster.path("own.yaml"),
        resource("McpServer", "s", &spec(json!({"purpose": "overruled"}))),
    )
    .unwrap();
    assert_has!(
        release
            .run(&replica, &format!("apply -f {}", cluster.path("own.yaml").display()))
            .stderr,
        "held by Kubernetes"
    );
    condition(&cluster, "mcpserver/s", "Synced", "Diverged");
    cluster.cli("kubectl annotate mcpserver/s picket.dev/resync=1");
    condition(&cluster, "mcpserver/s", "Synced", "Applied");
    condition(&cluster, "mcpserver/s", "Ready", "Approved");

    cluster.cli("kubectl delete mcpserver/s");
    until("it is withdrawn", || picket("server list").contains("unapproved"));
    let approve = || {
        release
            .run(&replica, "server approve s --yes --allow-private 127.0.0.0/8")
            .failure()
    };
    assert_has!(approve(), "object has been deleted");
    cluster.send("apply", registry.text()).success();
    condition(&cluster, "mcpserver/s", "Ready", "Unapproved");
    assert_lacks!(approve(), "object has been deleted");
    cluster.cli("kubectl delete crd mcpservers.picket.dev");
    until("it is withdrawn again", || {
        approve().contains("object has been deleted")
    });
    assert_lacks!(follower.log(), "forbidden");
}

#[test]
fn a_namespaces_objects_are_its_teams_and_a_definition_deleted_with_no_replica_is_withdrawn() {
    let (cluster, server) = (Cluster::start(), Fixture::http(STATELESS));
    let release = Release::install(&cluster, "");
    let (replica, mut process) = release.replica();
    let picket = |words: &str| release.run(&replica, words).success();
    let spec = |more: Value| teams::server_spec(&server, more);
    for team in ["red", "blue"] {
        cluster.namespace(team, "a=b");
        cluster
            .send("apply", resource("Team", team, &json!({"namespaces": [team]})))
            .success();
    }
    cluster
        .send("apply", Registry::default().untrusted("central", &server).text())
        .success();
    cluster
        .send("-n red apply", resource("TeamMcpServer", "s", &spec(json!({}))))
        .success();
    assert_has!(
        condition(&cluster, "-n red teammcpserver/s", "Synced", "Invalid"),
        "no Team has red"
    );
    for team in ["team/red", "team/blue"] {
        let id = condition(&cluster, team, "Synced", "InReview").replace(|c: char| !c.is_ascii_digit(), "");
        picket(&format!("review approve {id}"));
    }
    condition(&cluster, "-n red teammcpserver/s", "Synced", "Applied");
    assert_has!(picket("server show s --json"), r#""owner":"red""#);

    cluster
        .send(
            "-n blue apply",
            resource("TeamMcpServer", "s", &spec(json!({"purpose": "taken"}))),
        )
        .success();
    condition(&cluster, "-n blue teammcpserver/s", "Synced", "InReview");
    assert_has!(picket("review list --team red"), "server");
    assert_lacks!(picket("review show 3 --json"), r#"owner\":\"blue"#);
    cluster.cli("kubectl -n blue delete teammcpserver/s");
    until("its proposal is withdrawn", || picket("review list --json").is_empty());
    assert_has!(picket("server show s"), "a test");
    assert_has!(
        release.run(&replica, "delete server s --yes").failure(),
        "held by Kubernetes"
    );

    cluster
        .send("-n red apply", resource("TeamProfile", "own", &json!({})))
        .success();
    condition(&cluster, "-n red teamprofile/own", "Synced", "Applied");
    cluster.cli("kubectl -n red annotate teamprofile/own picket.dev/canary=10%");
    cluster.cli(r#"kubectl -n red patch teamprofile/own --type merge -p {"spec":{"approvals":"all"}}"#);
    condition(&cluster, "-n red teamprofile/own", "Synced", "InCanary");
    picket("canary promote own");
    condition(&cluster, "-n red teamprofile/own", "Synced", "Applied");

    process.stop(Signal::SIGTERM);
    cluster.cli("kubectl delete crd teammcpservers.picket.dev");
    let (replica, _process) = release.replica();
    until("it is deleted", || !release.run(&replica, "server show s").ok);
    release.run(&replica, "server show central").success();
}
