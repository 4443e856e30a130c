//! What a local server can reach. Every file and socket that it tries is the test's own.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use crate::own_files::{at_home, run, shell, with_shell};
use crate::*;

/// The port through which a stdio fixture talks to the test.
fn own_host(server: &Fixture) -> String {
    let relay = server.spec()["command"][2].as_str().unwrap().to_owned();
    format!(
        "127.0.0.1:{}",
        relay.rsplit_once("127.0.0.1/").unwrap().1.split(';').next().unwrap()
    )
}

#[test]
fn a_sandboxed_server_reaches_what_it_is_granted_and_nothing_else() {
    let mut picket = Registry::default().up();
    let (outside, out) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    fs::write(outside.path().join("private"), "OUTSIDE-MARKER").unwrap();
    fs::write(picket.path("granted"), "GRANTED-MARKER").unwrap();
    std::os::unix::fs::symlink(outside.path().join("private"), picket.path("link")).unwrap();
    let [granted, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let [granted_port, other_port, udp_port] =
        [granted.local_addr(), other.local_addr(), udp.local_addr()].map(|it| it.unwrap().port());
    let (api, here) = (
        picket.text("api_url").replace("http://", ""),
        picket.path("").display().to_string(),
    );
    let probes = format!(
        "{{ cat {here}granted {here}link {outside}/private {here}home/admin.token {here}home/sidecar/identity.json
            echo > {here}written; env
            echo hello > /dev/tcp/localhost/{granted_port}; echo hello > /dev/tcp/127.0.0.1/{other_port}; echo hello > /dev/udp/127.0.0.1/{udp_port}
            (exec 4<>/dev/tcp/{api}; printf 'GET /v1/servers HTTP/1.0\\r\\n\\r\\n' >&4; cat <&4)
         }} >> {out}/seen 2>/dev/null",
        outside = outside.path().display(),
        out = out.path().display(),
        api = api.replace(':', "/"),
    );
    let server = Fixture::stdio(HANDSHAKE, &probes);
    let sandbox = json!({"read": [here], "write": [out.path()], "hosts": [own_host(&server), format!("localhost:{granted_port}"), api]});
    let reached = |picket: &mut Picket, spec: Value| {
        picket.apply(|registry| {
            registry.entry(
                "s",
                merged(merged(server.spec(), json!({"env": {"GIVEN": "ENV-MARKER"}})), spec),
            )
        });
        picket.approve("s");
        assert_has!(
            picket
                .client(STATELESS)
                .call("s__echo", json!({"text": "works"}))
                .text(),
            "works"
        );
        let tcp = [&granted, &other].map(|it| it.set_nonblocking(true).and_then(|()| it.accept()).is_ok());
        let udp = udp.set_nonblocking(true).and_then(|()| udp.recv(&mut [0; 16])).is_ok();
        (
            fs::read_to_string(out.path().join("seen")).unwrap(),
            tcp,
            udp,
            picket.path("written").exists(),
        )
    };
    let beyond = ["OUTSIDE-MARKER", "401 Unauthorized"];

    let (seen, tcp, udp, wrote) = reached(&mut picket, json!({"sandbox": sandbox}));
    assert_has!(seen, "GRANTED-MARKER", "GIVEN=ENV-MARKER", "HOME=/run/home");
    assert_lacks!(seen, "PICKET_", "USER=", "picket_admin_", "PRIVATE KEY");
    beyond.iter().for_each(|marker| assert_lacks!(seen, marker));
    assert_eq!((tcp, udp, wrote), ([true, false], false, false));

    let (seen, tcp, udp, wrote) = reached(&mut picket, json!({}));
    beyond.iter().for_each(|marker| assert_has!(seen, marker));
    assert_lacks!(seen, "picket_admin_", "PRIVATE KEY");
    assert_eq!((tcp, udp, wrote), ([true, true], true, true));
    assert_has!(picket.cli("server show s"), "Finding: the command can reach");
}

#[test]
fn a_server_whose_grant_cannot_be_enforced_does_not_start() {
    let out = TempDir::new().unwrap();
    let server = Fixture::stdio(HANDSHAKE, &format!("touch {}/started", out.path().display()));
    let spec = |write: Value| {
        merged(
            server.spec(),
            json!({"sandbox": {"write": write, "hosts": [own_host(&server)]}}),
        )
    };
    let mut picket = Registry::default().entry("s", spec(json!([out.path()]))).approved();
    picket.client(STATELESS).call("s__echo", json!({})).result();
    fs::remove_file(out.path().join("started")).unwrap();

    // What bubblewrap does where the kernel allows no user namespaces.
    fs::create_dir(picket.path("bin")).unwrap();
    fs::write(
        picket.path("bin/bwrap"),
        "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1",
    )
    .unwrap();
    fs::set_permissions(picket.path("bin/bwrap"), PermissionsExt::from_mode(0o755)).unwrap();
    for (name, path, cause) in [
        (
            "failing",
            format!("{}:$PATH", picket.path("bin").display()),
            "unavailable",
        ),
        ("missing", "/none".into(), "needs bubblewrap"),
    ] {
        let sidecar = picket.sidecar(name, &format!("PATH={path}"), &["--allow-commands"]);
        assert_has!(sidecar.client(STATELESS).call("s__echo", json!({})).complaint(), cause);
    }
    assert!(!out.path().join("started").exists());

    std::os::unix::fs::symlink(picket.path("bin"), out.path().join("link")).unwrap();
    picket.apply(|registry| registry.entry("s", spec(json!([out.path().join("link")]))));
    assert_has!(picket.run("server approve s --yes").failure(), "by a link");
    for own in [picket.path("home/sidecar"), picket.path("")] {
        picket.apply(|registry| registry.entry("s", spec(json!([own]))));
        assert_has!(picket.run("server approve s --yes").failure(), "Picket's own files");
    }
}

#[test]
fn official_servers_work_in_a_sandbox() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("note"), "GRANTED-MARKER").unwrap();
    let sandboxed = |name: &str| {
        merged(
            peers::server(name, dir.path()),
            json!({"sandbox": {"read": peers::folders(), "write": [dir.path()]}}),
        )
    };
    let picket = Registry::default()
        .entry("time", sandboxed("time"))
        .entry("files", sandboxed("filesystem"))
        .approved();
    let client = picket.client(STATELESS).approving();

    assert_has!(
        client
            .call("time__get_current_time", json!({"timezone": "Europe/Paris"}))
            .text(),
        "Europe/Paris"
    );
    assert_has!(
        client
            .call("files__read_text_file", json!({"path": dir.path().join("note")}))
            .text(),
        "GRANTED-MARKER"
    );
    client
        .call(
            "files__write_file",
            json!({"path": dir.path().join("new"), "content": "x"}),
        )
        .result();
    assert!(dir.path().join("new").exists());
}

#[test]
fn a_grant_that_becomes_a_link_after_its_check_gives_what_was_checked() {
    let dir = TempDir::new().unwrap();
    let [granted, private, bin] = ["granted", "private", "bin"].map(|name| dir.path().join(name));
    for (folder, text) in [(&granted, "GRANTED-MARKER"), (&private, "PRIVATE-MARKER"), (&bin, "")] {
        fs::create_dir(folder).unwrap();
        fs::write(folder.join("note"), text).unwrap();
    }
    let picket = with_shell(merged(shell(""), json!({"sandbox": {"read": [granted]}}))).approved();
    // The swap comes at the last moment, as bubblewrap starts.
    let real = Ran::of(std::process::Command::new("sh").args(["-c", "command -v bwrap"])).success();
    let swap = format!(
        "cd {}; mv granted moved; ln -s {} granted",
        dir.path().display(),
        private.display()
    );
    fs::write(
        bin.join("bwrap"),
        format!(
            "#!/bin/sh\n[ $1 = --help ] || {{ {swap}; }}\nexec {} \"$@\"",
            real.trim()
        ),
    )
    .unwrap();
    fs::set_permissions(bin.join("bwrap"), PermissionsExt::from_mode(0o755)).unwrap();

    let sidecar = picket.sidecar("raced", &format!("PATH={}:$PATH", bin.display()), &["--allow-commands"]);
    assert_eq!(
        run(&sidecar.client(STATELESS), &format!("cat {}/note", granted.display())),
        "GRANTED-MARKER"
    );
    assert!(granted.is_symlink());
}

#[test]
fn a_key_that_is_replaced_in_a_granted_folder_stays_hidden() {
    let dir = TempDir::new().unwrap();
    let [key, new, plain] = ["key", "new", "plain"].map(|name| dir.path().join(name));
    [&key, &new, &plain]
        .iter()
        .for_each(|file| fs::write(file, "made-up, and of 32 bytes or more").unwrap());
    let picket = with_shell(merged(shell(""), json!({"sandbox": {"read": [dir.path()]}}))).approved();
    let alone = dir.path().join("keys/alone");
    fs::create_dir(dir.path().join("keys")).unwrap();
    fs::write(&alone, "made-up").unwrap();
    let flags = [
        "--allow-commands",
        "--token-key-file",
        key.to_str().unwrap(),
        "--hide-dir",
        alone.to_str().unwrap(),
    ];
    let sidecar = picket.sidecar("keyed", "", &flags);
    let code = format!("cd {}; readable key keys/alone plain", dir.path().display());
    let attempt = || run(&sidecar.client(STATELESS), &code);

    assert_eq!(attempt(), "plain");
    fs::rename(new, key).unwrap();
    assert_eq!(attempt(), "plain");
}

#[test]
fn both_relays_go_on_after_a_failed_accept() {
    let host = TcpListener::bind("127.0.0.1:0").unwrap();
    host.set_nonblocking(true).unwrap();
    let port = host.local_addr().unwrap().port();
    let picket = with_shell(merged(
        shell(""),
        json!({"sandbox": {"hosts": [format!("localhost:{port}")]}}),
    ))
    .approved();
    let sidecar = picket.sidecar("relaying", &at_home(&picket), &["--allow-commands"]);
    let client = sidecar.client(STATELESS);
    let dial = || run(&client, &format!("echo > /dev/tcp/localhost/{port}"));
    let limit = |pid: u32, files: u32| {
        let words = [format!("--pid={pid}"), format!("--nofile={files}:")];
        Ran::of(std::process::Command::new("prlimit").args(words)).success();
    };
    dial();
    until("a connection arrives", || host.accept().is_ok());
    let is_inside =
        |pid: &u32| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.starts_with(b"/run/picket-sandbox"));
    let inside = process::descendants(sidecar.process.pid())
        .into_iter()
        .find(is_inside)
        .unwrap();

    for relay in [inside, sidecar.process.pid()] {
        limit(relay, 3);
        dial();
        std::thread::sleep(std::time::Duration::from_millis(200));
        assert!(host.accept().is_err(), "it had no file descriptor to accept with");
        limit(relay, 1024);
        until("the connection that waited arrives", || host.accept().is_ok());
    }
}

#[test]
fn any_host_leaves_out_this_machine_unless_a_port_is_named_and_always_pickets_own() {
    let mut picket = Registry::default().up();
    let [named, other] = [(); 2].map(|()| Fixture::http(STATELESS));
    let [named_host, other_host] = [&named, &other].map(|server| {
        let url = server.spec()["url"].as_str().unwrap().to_owned();
        url.split('/').nth(2).unwrap().to_owned()
    });
    let api = picket.text("api_url").replace("http://", "");
    let spec = merged(shell(""), json!({"sandbox": {"hosts": ["*", named_host, api]}}));
    picket.apply(|_| with_shell(spec).without_flow());
    picket.approve("s");
    let client = picket.client(STATELESS);
    let by_name = other_host.replace("127.0.0.1", "localhost");
    for tunnel in ["", "--proxytunnel"] {
        for host in [&named_host, &other_host, &by_name, &api] {
            let ping = r#"-H content-type:application/json -d '{"jsonrpc":"2.0","id":1,"method":"ping"}'"#;
            let said = run(&client, &format!("curl -sSf {tunnel} {ping} http://{host}/mcp 2>&1"));
            assert_eq!(said.contains("403"), *host != named_host, "{host} {tunnel}: {said}");
        }
    }
    assert_eq!([&named, &other].map(|server| server.received("ping").len()), [2, 0]);
}
