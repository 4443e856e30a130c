//! The Helm chart, against a real API server, and what its images hold.

use std::process::Command;

use crate::*;

#[test]
fn defaults_install_as_restricted_pods_and_wrong_values_are_named() {
    let cluster = Cluster::start();
    cluster.cli("helm lint --strict charts/picket");
    let wrong = [
        ("controlPlane.replica=3", "replica"),
        ("controlPlane.replicas=many", "replicas"),
        ("intake=lax", "intake"),
        ("ingress.enabled=true", "host"),
        ("tls.certManager.enabled=true", "issuerRef"),
        ("injector.allowNetworks={10.0.0.300/8}", "allowNetworks"),
        (
            "injector.resources.requests.memory=0.5Gi",
            "injector.resources.requests.memory",
        ),
        ("image.registry=https://registry.example.com", "registry"),
        ("injector.resources.limits.memory=1GB", "memory"),
    ];
    for (value, key) in wrong {
        assert_has!(
            cluster
                .run(&format!("helm install picket charts/picket --set {value}"))
                .failure(),
            key
        );
    }
    let rendered = cluster.cli("helm template picket charts/picket -n picket");
    assert_eq!(rendered, cluster.cli("helm template picket charts/picket -n picket"));
    assert!(!rendered.lines().any(|line| line == "kind: Secret"));

    let restricted = "pod-security.kubernetes.io/enforce=restricted pod-security.kubernetes.io/warn=restricted";
    cluster.namespace("picket", &format!("{restricted} picket.dev/inject=enabled"));
    // No replica runs, so the test's pod gets in only if the webhook passes over it.
    cluster
        .send("apply --server-side --warnings-as-errors", &rendered)
        .success();
    assert_eq!(cluster.get("-n picket deployment picket")["spec"]["replicas"], 2);

    let others = "--set ingress.enabled=true,ingress.host=picket.example.com,tls.certManager.enabled=true,tls.certManager.issuerRef.name=ca \
        --set serviceMonitor.enabled=true,secrets.wrappingKey=k,secrets.previousWrappingKey=p,secrets.admin=a,secrets.reader=r,postgres.existingSecret=d \
        --set secrets.webhooks=hooks,reader.secrets={crm},image.pullSecrets={pull},image.registry=registry.example.com/,ipFamily=6,injector.allowNetworks={fd00::/8}";
    let rendered = cluster.cli(&format!("helm template other charts/picket -n picket {others}"));
    assert_has!(
        rendered,
        "kind: Certificate",
        "kind: ServiceMonitor",
        "--webhook-secrets-dir=/run/picket/webhooks",
        "mountPath: /run/picket/webhooks",
        "registry.example.com/picket-sidecar:"
    );
    assert_lacks!(rendered, "resources: [secrets]", "kind: StatefulSet");
    let is_built_in = |it: &&str| !it.contains("kind: Certificate") && !it.contains("kind: ServiceMonitor");
    let built_in: Vec<_> = rendered.split("\n---\n").filter(is_built_in).collect();
    cluster
        .send(
            "apply --server-side --warnings-as-errors --dry-run=server",
            built_in.join("\n---\n"),
        )
        .success();
}

#[test]
fn on_openshift_no_pod_names_its_user_and_anywhere_no_pod_holds_up_a_drain_or_waits_for_a_mesh() {
    let cluster = Cluster::start();
    cluster.namespace("picket", "pod-security.kubernetes.io/enforce=restricted");
    let render = |flags: &str| cluster.cli(&format!("helm template picket charts/picket -n picket {flags}"));
    assert_has!(render(""), "runAsUser: 7411");
    assert_has!(
        render("-a security.openshift.io/v1 --set openshift=false"),
        "runAsUser: 7411"
    );
    for flags in ["-a security.openshift.io/v1", "--set openshift=true"] {
        let rendered = render(flags);
        assert_has!(rendered, "assignedIds: true");
        assert_lacks!(rendered, "runAsUser", "runAsGroup", "fsGroup:");
        cluster
            .send("apply --server-side --warnings-as-errors", &rendered)
            .success();
    }
    for object in ["deployment picket", "statefulset picket-postgres", "pod picket-test"] {
        let object = cluster.get(&format!("-n picket {object}"));
        let pod = object.pointer("/spec/template").unwrap_or(&object);
        let annotations = &pod["metadata"]["annotations"];
        assert_eq!(pod["metadata"]["labels"]["sidecar.istio.io/inject"], "false");
        assert_eq!(annotations["linkerd.io/inject"], "disabled");
        let volumes = pod["spec"]["volumes"].as_array().unwrap().iter();
        for volume in volumes.filter(|volume| volume["emptyDir"].is_object()) {
            let evictable = &annotations["cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"];
            assert_has!(evictable, volume["name"].as_str().unwrap());
        }
    }
    let private = cluster
        .cli("helm template other charts/picket -n picket --set postgres.existingSecret=d,postgres.caSecret=rds");
    assert_has!(private, "PGSSLROOTCERT", "secretName: \"rds\"");
    cluster
        .send("apply --server-side --force-conflicts --dry-run=server", private)
        .success();
}

#[test]
fn keys_and_data_outlast_an_upgrade_and_an_uninstall_and_a_wrong_key_stops_the_start() {
    let cluster = Cluster::start();
    let release = Release::install(&cluster, "");
    let secrets = || {
        [("key", "wrapping.key"), ("ca", "ca.key"), ("admin", "token")]
            .map(|(name, key)| cluster.secret("picket", &format!("picket-{name}"), key))
    };
    let (first, process) = release.replica();
    release.run(&first, "operator token kept --role viewer").success();
    let (before, keys) = (secrets(), release.run(&first, "keys show --json").success());
    drop(process);
    let account = "--as system:serviceaccount:picket:picket -n picket";
    for right in [
        "list secrets",
        "get secret/database",
        "create pods",
        "update mcpservers",
        "patch mutatingwebhookconfigurations/other",
    ] {
        assert_has!(
            cluster.run(&format!("kubectl auth can-i {right} {account}")).stdout,
            "no"
        );
    }

    let values = "-n picket --set postgres.existingSecret=database --set injector.user=7500";
    // They point at a replica's own port here, which the chart's Service would clash with.
    cluster.cli("kubectl delete mutatingwebhookconfiguration,validatingwebhookconfiguration picket.picket.svc");
    cluster.cli(&format!("helm upgrade picket charts/picket {values}"));
    assert_eq!(secrets(), before);
    cluster.cli("helm uninstall picket -n picket");
    cluster.cli("kubectl get crd mcpservers.picket.dev");
    cluster.cli(&format!("helm install picket charts/picket {values}"));
    let (second, _process) = release.replica();
    assert_eq!(
        (secrets(), release.run(&second, "keys show --json").success()),
        (before, keys)
    );
    assert_has!(release.run(&second, "operator list").success(), "kept");

    cluster.cli("kubectl -n picket delete secret picket-key");
    let third = release.pod("picket", None);
    Ran::of(&mut third.command("prepare")).success();
    assert_has!(
        Ran::of(&mut third.command("control-plane")).failure(),
        "is not this database's",
        "restore the key's Secret"
    );
}

#[test]
fn the_charts_definitions_are_those_of_the_types() {
    let printed = Ran::of(Command::new(program("picket")).args(["kube", "crds"])).success();
    let kept = std::fs::read_to_string(peers::installed("charts/picket/files/crds.yaml")).unwrap();
    assert!(printed == kept, "run: picket kube crds > charts/picket/files/crds.yaml");
}

#[test]
fn each_program_runs_with_only_what_its_image_holds_and_not_as_root() {
    let dockerfile = std::fs::read_to_string(peers::installed("Dockerfile")).unwrap();
    for name in ["picket", "picket-sidecar"] {
        let stage = dockerfile.split_once(&format!("FROM scratch AS {name}\n")).unwrap().1;
        let after = |start: &str, end: char| stage.split_once(start).unwrap().1.split(end).next().unwrap();
        let (root, user) = (tempfile::tempdir().unwrap(), after("USER ", ':'));
        assert_ne!(user.parse::<u32>().unwrap(), 0);
        Ran::of(
            Command::new(peers::installed("scripts/rootfs"))
                .arg(root.path())
                .arg(program(name)),
        )
        .success();
        let mut inside = Command::new("bwrap");
        inside
            .args(["--unshare-all", "--uid", user, "--ro-bind"])
            .arg(root.path())
            .args(["/", after("ENTRYPOINT [\"", '"'), "--version"]);
        assert_has!(Ran::of(&mut inside).success(), name);
    }
}
