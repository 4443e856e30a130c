//! The Windows programs under Wine, with a control plane on Linux. `scripts/systems` builds them and runs these tests.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use picket_e2e::process::{Running, Signal};
use tempfile::TempDir;

use crate::*;

const RUN_KEY: &str = r"HKCU\Software\Microsoft\Windows\CurrentVersion\Run";

/// A Windows machine of a test's own. Dropping it ends every program on it.
struct Wine(TempDir);

impl Wine {
    fn start() -> Self {
        let wine = Self(TempDir::new().unwrap());
        fs::create_dir(wine.0.path().join("prefix")).unwrap();
        // The server stays for a minute after the last program, in place of starting again for each.
        for (tool, flag) in [("wineserver", "-p60"), ("wineboot", "--init")] {
            let mut command = wine.tool(tool);
            command.arg(flag).stdout(Stdio::null()).stderr(Stdio::null());
            assert!(command.status().unwrap().success());
        }
        wine
    }

    /// A file on drive C.
    fn drive(&self, name: &str) -> PathBuf {
        self.0.path().join("prefix/drive_c").join(name)
    }

    fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.0.path())
            .env("WINEPREFIX", self.0.path().join("prefix"))
            .env("WINEDEBUG", "-all")
            // No download of .NET or a browser engine, and no entries in Linux's menus.
            .env("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe=")
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        command
    }

    /// One of Windows's programs, or of those that `scripts/systems` has built.
    fn program(&self, name: &str) -> Command {
        let mut command = self.tool("wine");
        let built = windows_path(&peers::installed("target/systems/windows"));
        command.env("WINEPATH", built).arg(name);
        command
    }

    /// Starts the Windows sidecar, and returns a client of it.
    fn sidecar(&self, picket: &Picket) -> (Running, Client) {
        let ready = picket.path("windows.json");
        _ = fs::remove_file(&ready);
        let mut command = self.program("picket-sidecar.exe");
        command.args([
            "--control-plane",
            picket.text("grpc_url"),
            "--listen",
            "127.0.0.1:0",
            "--allow-commands",
        ]);
        command.args([
            "--join-token-file",
            "join.token",
            "--state-dir",
            r"state of R&D\windows",
        ]);
        command
            .args(["--ready-file", "windows.json"])
            .current_dir(picket.path(""));
        let mut sidecar = Running::start(command.env("MADE_UP_SECRET", PASSWORD), picket.path("windows.log"));
        let ready = sidecar.wait_for("it holds policy", |_| fs::read_to_string(&ready).ok());
        let client = Client::new(parse(&ready)["mcp_url"].as_str().unwrap(), STATELESS);
        (sidecar, client.token(Some(picket.text("mcp_token"))))
    }

    /// The Windows `picket`, as an operator of the control plane.
    fn cli(&self, picket: &Picket, words: &str) -> Command {
        let mut command = self.program("picket.exe");
        command
            .args(words.split(' '))
            .env("PICKET_API_URL", picket.text("api_url"));
        command.env("PICKET_TOKEN", picket.read("home/admin.token"));
        command
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        // Each acts only on the server of this test's prefix.
        _ = self.tool("wineserver").arg("--kill").status();
        _ = self.tool("wineserver").arg("--wait").status();
    }
}

/// Wine gives Linux's standard error to every program that another starts, so a service would keep a pipe open.
fn run_to_end(command: &mut Command) -> Ran {
    let log = tempfile::NamedTempFile::new().unwrap();
    let ran = Ran::of(command.stderr(log.reopen().unwrap()));
    Ran {
        stderr: fs::read_to_string(log).unwrap(),
        ..ran
    }
}

fn windows_path(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', r"\")
}

/// Gives both systems the command `notes`, as npm would: a shell script, and `notes.cmd` beside it. Starts Picket with
/// it approved, as an entry with `more` in it.
fn with_notes(wine: &Wine, server: &Fixture, registry: Registry, more: Value) -> Picket {
    let relay = server.spec()["command"][2].as_str().unwrap().to_owned();
    let port = relay.rsplit('/').next().unwrap().split(';').next().unwrap();
    let folder = wine.drive("windows");
    fs::write(folder.join("notes"), format!("#!/bin/bash\n{relay}")).unwrap();
    fs::set_permissions(folder.join("notes"), PermissionsExt::from_mode(0o755)).unwrap();
    fs::write(folder.join("notes.cmd"), "@set > C:\\variables\r\n@relay.exe %1\r\n").unwrap();

    let mut entry = merged(json!({"command": ["notes", port]}), more);
    if entry["sandbox"].is_object() {
        entry["sandbox"]["hosts"] = json!([format!("127.0.0.1:{port}")]);
    }
    let search_path = format!("{}:{}", std::env::var("PATH").unwrap(), folder.display());
    let picket = registry.entry("notes", entry).env("PATH", &search_path).up();
    let mut approve = picket.command();
    Ran::of(
        approve
            .args(["server", "approve", "notes", "--yes"])
            .env("PATH", search_path),
    )
    .success();
    picket.write("join.token", picket.cli("fleet token --profile default"));
    picket
}

#[test]
#[ignore = "it needs the Windows programs; scripts/systems runs it"]
fn windows_sidecar_enrols_and_guards_a_remote_server_and_a_command() {
    let wine = Wine::start();
    let (crm, notes) = (crm(STATELESS), Fixture::stdio(STATELESS, ""));
    notes.tool("save", |_| text("saved"));
    let picket = with_notes(
        &wine,
        &notes,
        Registry::default().trusted("crm", &crm).without_flow(),
        json!({}),
    );
    picket.approve("crm");

    // Wine merges the list of the folder above into a new one, even if it is told not to.
    fs::DirBuilder::new()
        .mode(0o700)
        .create(picket.path("state of R&D"))
        .unwrap();
    let (mut sidecar, client) = wine.sidecar(&picket);
    assert_has!(client.call("crm__owner", json!({})).text(), PHONE);
    assert_eq!(crm.calls().len(), 1);
    // Wine turns an access list into a mode, in which the user's own group has the user's rights.
    for private in ["", "identity.json"] {
        let file = fs::metadata(picket.path("state of R&D/windows").join(private)).unwrap();
        assert_eq!(file.permissions().mode() & 0o007, 0, "{private}");
    }

    let save = |client: &Client, note: &str| client.call("notes__save", json!({"note": note}));
    assert_has!(
        save(&client, "early").complaint(),
        "server except notes hiding",
        "unconfined:"
    );
    assert!(notes.calls().is_empty() && !wine.drive("variables").exists());

    let except = format!("server except notes hiding --until {} --reason Windows", tomorrow());
    run_to_end(&mut wine.cli(&picket, &except)).success();
    assert_has!(save(&client, "harmless").text(), "saved");
    save(&client, PHONE).refused_by("egress");
    let variables = fs::read_to_string(wine.drive("variables")).unwrap();
    assert!(
        variables.contains("SystemRoot=") && !variables.contains(PASSWORD),
        "{variables}"
    );
    // The early call, the harmless one and the refused one. A kill would lose no record, but would delay them.
    picket.audit("--server notes", 3);

    let sessions = notes.state().sessions.len();
    sidecar.stop(Signal::SIGKILL);
    until("the command has ended with its sidecar", || {
        notes.state().sessions.len() < sessions
    });

    // It comes back from its own files, with what it had remembered.
    fs::remove_file(picket.path("join.token")).unwrap();
    let (_sidecar, client) = wine.sidecar(&picket);
    save(&client, PHONE).refused_by("egress");
    assert_eq!(notes.calls().len(), 1);
    assert!(notes.transcript().contains("harmless") && !notes.transcript().contains(PHONE));
    picket.audit("--server notes", 4);
    run_to_end(&mut wine.cli(&picket, "audit verify")).success();

    let doctor = run_to_end(&mut wine.cli(&picket, "doctor")).success();
    assert_has!(doctor, "limited  hiding", "limited  sandbox", "ok       api");
    assert_has!(
        run_to_end(&mut wine.cli(&picket, "up")).failure(),
        "does not run on Windows"
    );
}

#[test]
#[ignore = "it needs the Windows programs; scripts/systems runs it"]
fn windows_service_is_started_again_only_after_a_failure_and_stops_when_removed() {
    let wine = Wine::start();
    let name = "R&D 100%PATH% $HOME.txt";
    let file = wine.0.path().join(name);
    let starts = || fs::read_to_string(&file).unwrap_or_default().lines().count();
    let run = |program: &str, words: &[&str]| run_to_end(wine.program(program).args(words));
    let processes = || {
        run("wmic.exe", &["process", "get", "name"])
            .success()
            .replace('\0', "")
            .matches("user_service")
            .count()
    };

    // This returns only if the service has not kept the installer's output open.
    run("user_service.exe", &["install", name]).success();
    until("it has failed, and been started again", || starts() == 2);
    assert_eq!(processes(), 2);

    fs::remove_file(&file).unwrap();
    until("it has ended, and so has its supervisor", || processes() == 0);
    assert!(!file.exists());

    // Wine has no sign-in, so the test runs what one would.
    let value = run("reg.exe", &["query", RUN_KEY, "/v", "picket-example"]).success();
    let (program, arguments) = value.split_once('"').unwrap().1.split_once('"').unwrap();
    fs::write(&file, "").unwrap();
    run(program, &Vec::from_iter(arguments.split_whitespace())).success();
    until("it has started at sign-in", || starts() == 1);

    run("user_service.exe", &["install", name]).success();
    until("it has been replaced", || starts() == 2 && processes() == 2);

    run("user_service.exe", &["remove"]).success();
    until("it has been stopped", || processes() == 0);
    assert!(!run("reg.exe", &["query", RUN_KEY, "/v", "picket-example"]).ok);
    run("user_service.exe", &["remove"]).success();
}

#[test]
#[ignore = "it needs the Windows programs; scripts/systems runs it"]
fn windows_machine_joins_and_starts_a_sandboxed_server_only_by_its_profiles_exception() {
    let wine = Wine::start();
    let notes = Fixture::stdio(STATELESS, "");
    notes.tool("save", |_| text("saved"));
    let registry = Registry::default().profile(json!({"laptops": {"unattended": true}}));
    let mut picket = with_notes(&wine, &notes, registry, json!({"sandbox": {}}));
    let run = |words: &[&str]| run_to_end(wine.program("picket.exe").args(words));
    let user = fs::read_dir(wine.drive("users"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let user = user.into_iter().find(|folder| !folder.ends_with("Public")).unwrap();
    let settings = user.join("AppData/Roaming/Claude/claude_desktop_config.json");
    fs::create_dir_all(settings.parent().unwrap()).unwrap();
    fs::write(&settings, "{}").unwrap();

    picket.write("join.token", picket.cli("fleet token --profile default --laptops"));
    let token = windows_path(&picket.path("join.token"));
    let joined = run(&[
        "join",
        picket.text("api_url"),
        "--token-file",
        &token,
        "--person",
        "erin@example.com",
    ]);
    assert_lacks!(joined.stderr, "left as it is");
    assert_has!(joined.success(), "erin@example.com");
    assert_has!(
        run_to_end(wine.program("reg.exe").args(["query", RUN_KEY])).success(),
        "picket.exe"
    );

    let entry = parse(&fs::read_to_string(&settings).unwrap())["mcpServers"]["picket"].clone();
    let mut shim = wine.program(entry["command"].as_str().unwrap());
    shim.args(
        entry["args"]
            .as_array()
            .unwrap()
            .iter()
            .map(|word| word.as_str().unwrap()),
    );
    let mut client = Piped::start(&mut shim, STATELESS);
    assert_has!(client.call("notes__save", json!({})).complaint(), "unconfined:");
    assert!(notes.calls().is_empty() && !wine.drive("variables").exists());

    drop(client);
    let mut client = Piped::start(&mut shim, STATELESS);
    picket.set(json!({"unconfined": {"until": tomorrow(), "reason": "Windows"}}));
    // Wine lets a command inherit each socket that the sidecar has accepted. So from here the shim, which `client`
    // waits for, can end only after the sidecar has.
    let reply = client.call("notes__save", json!({}));
    run(&["leave"]).success();
    assert_has!(reply.text(), "saved");
    assert_eq!(notes.calls().len(), 1);
    assert_eq!(picket.audit("--decision allowed", 1)[0]["caller"], "erin@example.com");
    assert_lacks!(fs::read_to_string(&settings).unwrap(), "picket");
    assert_lacks!(
        run_to_end(wine.program("reg.exe").args(["query", RUN_KEY])).stdout,
        "picket.exe"
    );
}
