//! How long a joined machine's access lasts: sign-ins, revocation, and the offline allowance.

use picket_e2e::process::Signal;
use reqwest::Method;

use crate::joining::registry;
use crate::*;

fn echo(client: &mut Piped, server: &str) -> Reply {
    client.call(&format!("{server}__echo"), json!({}))
}

#[test]
fn revoking_a_person_ends_each_machine_and_bars_a_new_one_until_they_are_reconnected() {
    let (provider, server) = (Provider::start(600), Fixture::http(STATELESS));
    let rules = "permit (principal in Group::\"dev\", action, resource);";
    let picket = registry(&provider, json!({}))
        .untrusted("s", &server)
        .profile(json!({"rules": rules}))
        .approved();
    let laptops = [(); 2].map(|()| Laptop::of(&picket));
    let mut clients = laptops.each_ref().map(|laptop| {
        laptop.join("bob").success();
        laptop.shim(STATELESS)
    });
    for client in &mut clients {
        echo(client, "s").result();
    }

    assert_has!(
        picket.run("person revoke bob --reason typo").failure(),
        "has no machine"
    );
    let revoked = picket.cli("person revoke Bob@example.com --reason left");
    assert_eq!(revoked.matches("asleep or offline, it can serve until").count(), 2);
    for (laptop, client) in laptops.iter().zip(&mut clients) {
        until("it knows", || !laptop.run("status").ok);
        assert!(!echo(client, "s").is_ok());
    }
    assert_eq!(server.calls().len(), 2);
    assert_has!(laptops[0].join("bob").failure(), "has been cut off");
    assert_has!(picket.cli("person list"), "bob@example.com (revoked)");

    picket.cli("reconnect --caller bob@example.com");
    laptops[0].join("bob").success();
    echo(&mut laptops[0].shim(STATELESS), "s").result();
    laptops[1].stop_sidecar(Signal::SIGTERM);
    assert_has!(echo(&mut clients[1], "s").complaint(), "has been revoked");
    assert_eq!(server.calls().len(), 3);
    assert_has!(laptops[1].run("leave").failure(), "--force");
    assert_has!(laptops[1].run("leave --force").stderr, "were not sent stay in");
}

#[test]
fn a_sign_in_that_is_about_to_end_is_announced_and_joining_again_renews_it_under_a_running_client() {
    let (provider, server) = (Provider::start(600), Fixture::http(STATELESS));
    let mut picket = registry(&provider, json!({})).untrusted("s", &server).approved();
    let laptop = Laptop::of(&picket);
    laptop.join("bob").success();
    let mut client = laptop.shim(HANDSHAKE);
    client.greet();
    echo(&mut client, "s").result();
    assert_eq!(laptop.read("notifications"), "");

    // The registry's clock dates the sign-in, so the profile is what can be made to end it.
    picket.set(json!({"lease": "3s", "laptops": {"groups": ["dev"], "signInFor": "12s"}}));
    until("the person is told", || {
        laptop.read("notifications").contains("runs out at")
    });
    assert_has!(laptop.read("notifications"), "Run `picket join`");
    until("the sign-in has ended", || !laptop.run("status").ok);
    assert_has!(echo(&mut client, "s").complaint(), "sign-in ran out", "`picket join`");
    until("the control plane has let it go", || {
        let is_away = |row: &Value| row["person"].is_string() && row["connected"] == false;
        picket.rows("fleet list").iter().any(is_away)
    });
    assert_eq!(server.calls().len(), 1);

    picket.set(json!({"lease": "1h", "laptops": {"groups": ["dev"]}}));
    let before = laptop.status()["sign_in_until"].clone();
    signing_in(&mut laptop.command("join"), "bob").success();
    assert_ne!(laptop.status()["sign_in_until"], before);
    echo(&mut client, "s").result();

    picket.set(json!({"laptops": {"groups": ["soc"]}}));
    until("it knows", || !laptop.run("status").ok);
    assert_has!(echo(&mut client, "s").complaint(), "no longer admits");
    assert_eq!(server.calls().len(), 2);
}

#[test]
fn a_sign_in_or_a_persons_token_works_once_and_an_unattended_join_needs_the_profiles_leave() {
    let (provider, server) = (Provider::start(600), Fixture::http(STATELESS));
    let mut picket = registry(&provider, json!({})).untrusted("s", &server).approved();
    let (tokens, verifier) = provider.sign_in("bob", "cli", "", "openid email profile");
    let proof = json!({"proof": {"sign_in": {"id_token": tokens["id_token"], "verifier": verifier}}});
    let ask = || picket.bearing("").request(Method::POST, "/v1/join", Some(&proof));
    let token = ask().reply().json["token"].as_str().unwrap().to_owned();
    assert_eq!(ask().status(), 401);
    picket.write("first.token", &token);
    picket.write("second.token", &token);
    let _first = picket.sidecar("first", "", &[]);
    let second = Ran::of(peers::command(&picket.sidecar_words("second")).args(["--listen", "127.0.0.1:0"]));
    assert_has!(second.failure(), "another machine has used this token");

    let laptop = Laptop::of(&picket);
    let words = format!(
        "join {} --token-file token --person Erin@example.com",
        picket.text("api_url")
    );
    laptop.write("token", &token);
    assert_has!(
        laptop.run(&words).failure(),
        "is not from `picket fleet token --laptops`"
    );
    let managed = picket.cli("fleet token --profile default --laptops");
    picket.write("ownerless.token", &managed);
    let ownerless = Ran::of(peers::command(&picket.sidecar_words("ownerless")).args(["--listen", "127.0.0.1:0"]));
    assert_has!(ownerless.failure(), "only for `picket join`");
    laptop.write("token", managed);
    assert_has!(laptop.run(&words).failure(), "`laptops.unattended: true`");
    picket.set(json!({"laptops": {"unattended": true}}));
    assert_has!(laptop.run(&words).success(), "guarded, as erin@example.com");
    assert_eq!(laptop.read("links"), "");
    echo(&mut laptop.shim(STATELESS), "s").result();
    assert_eq!(picket.audit("--tool echo", 1)[0]["caller"], "erin@example.com");
}

#[test]
fn a_joined_machine_gets_no_key_with_which_it_could_pass_for_another_caller() {
    let (provider, server) = (Provider::start(600), Fixture::http(STATELESS));
    let entry = merged(server.spec(), json!({"auth": {"type": "picket"}}));
    let picket = registry(&provider, json!({})).entry("s", entry).approved();
    picket.client(STATELESS).call("s__echo", json!({})).result();
    let laptop = Laptop::of(&picket);
    laptop.join("bob").success();
    assert_has!(
        echo(&mut laptop.shim(STATELESS), "s").complaint(),
        "none to a joined machine"
    );
    assert_eq!(server.calls().len(), 1);
}

#[test]
fn offline_only_local_servers_go_on_for_the_allowance_and_a_disconnect_counts_it_for_them_alone() {
    let provider = Provider::start(600);
    let (remote, local) = (Fixture::http(STATELESS), Fixture::stdio(STATELESS, ""));
    let cable = Cable::to("https://127.0.0.1:1");
    let mut picket = registry(&provider, json!({"offline": "1h"}))
        .env("PICKET_FLEET_URL", &cable.url)
        .profile(json!({"lease": "3s"}))
        .untrusted("remote", &remote)
        .untrusted("local", &local)
        .without_flow()
        .approved();
    cable.redirect(picket.text("grpc_url"));
    let laptop = Laptop::of(&picket);
    laptop.join("bob").success();
    let pod = picket.sidecar_of(&cable.url, "pod", "", &["--allow-commands"]);
    let mut client = laptop.shim(STATELESS);
    let go_offline = || {
        cable.cut();
        until("the lease has run out", || laptop.status()["lease_until"].is_null());
    };

    go_offline();
    assert_has!(echo(&mut client, "remote").refused_by("lease"), "only local servers");
    echo(&mut client, "local").result();
    laptop.stop_sidecar(Signal::SIGKILL);
    echo(&mut laptop.shim(STATELESS), "local").result();
    assert_has!(
        laptop.run("status").success(),
        "Remote servers have stopped, and local ones stop at"
    );
    pod.client(STATELESS).call("local__echo", json!({})).refused_by("lease");
    assert_eq!([remote.calls().len(), local.calls().len()], [0, 2]);

    // The machine still holds the longer allowance.
    picket.set(json!({"laptops": {"groups": ["dev"], "offline": "2s"}}));
    picket.cli("disconnect remote --reason test --wait --timeout 50s");
    let report = picket
        .run("disconnect local --reason test --wait --timeout 3s")
        .failure();
    assert_has!(
        report,
        "bob@example.com's",
        "lets its local servers go on until",
        "may still reach local: 1"
    );
    picket.cli("reconnect local");

    cable.mend();
    until("it is back", || laptop.status()["lease_until"].is_string());
    go_offline();
    until("the allowance has run out", || !laptop.run("status").ok);
    echo(&mut client, "local").refused_by("lease");
    assert_eq!(local.calls().len(), 2);
    picket.cli("disconnect local --reason test --wait --timeout 50s");
}
