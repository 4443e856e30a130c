//! `picket import` and `picket connect`.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use tempfile::TempDir;

use crate::*;

const VS_CODE: &str = r#"{
  "inputs": [{"id": "key", "type": "promptString", "password": true}],
  "servers": {
    "Issue Tracker": {"type": "http", "url": "https://mcp.example.com/mcp?api_key=made-up-1&team=red", "headers": {"Authorization": "Bearer ${input:key}"}},
    "db": {"command": "npx", "args": ["-y", "@acme/db@1.2.3", "postgres://app:made-up-2@db/app", "--token", "made-up-3", "${workspaceFolder}/x"], "env": {"PORT": 5432, "DB_PASSWORD": "made-up-4"}}
  }
}
"#;
const CODEX: &str = r#"# My settings
model = "m"

[mcp_servers."Issue Tracker"]
url = "https://mcp.example.com/mcp?api_key=made-up-1&team=red"
bearer_token_env_var = "KEY"

[mcp_servers.db]
command = "npx"
args = ["-y", "@acme/db@1.2.3", "postgres://app:made-up-2@db/app", "--token", "made-up-3", "${workspaceFolder}/x",]
env = { PORT = "5432", DB_PASSWORD = "made-up-4" }

[mcp_servers.off]
command = "x"
enabled = false
"#;

fn import(dir: &TempDir, name: &str, text: impl AsRef<[u8]>) -> Ran {
    let path = dir.path().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
    // No registry is asked for these made-up packages.
    let mut command = Picket::command_in(dir.path());
    Ran::of(command.env("npm_config_offline", "true").args(["import", name]))
}

#[test]
fn every_clients_settings_however_saved_give_the_same_registry_file_with_no_secret_in_it() {
    let dir = TempDir::new().unwrap();
    let Ran {
        stdout: clean,
        stderr: said,
        ..
    } = import(&dir, ".vscode/mcp.json", VS_CODE);
    assert_has!(
        clean,
        "name: issue-tracker",
        "api_key=${API_KEY}&team=red",
        "file: db.DB_PASSWORD",
        format!("{}/x", dir.path().display())
    );
    assert_lacks!(clean.clone() + &said, "made-up");
    assert_has!(said, "you must write `Bearer ` and what stands for input:key");
    let secret = dir.path().join("home/secrets/db.TOKEN");
    assert_eq!(
        (
            std::fs::read_to_string(&secret).unwrap(),
            secret.metadata().unwrap().permissions().mode() & 0o777
        ),
        ("made-up-3".into(), 0o600)
    );

    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let commented = VS_CODE
        .replace("  \"servers\": {", "  // Ours\n  \"servers\": { /* \"old\": {} */")
        .replace("}}\n  }", "},},\n  },");
    let others = VS_CODE.replace("\"servers\"", "\"mcpServers\"");
    let project =
        json!({"numStartups": 3, "projects": {dir.path().display().to_string(): others.parse::<Value>().unwrap()}});
    for (name, text) in [
        (".vscode/mcp.json", windows(&commented)),
        (".cursor/mcp.json", others.replace("${input:key}", "${env:KEY}")),
        (
            ".mcp.json",
            others.replace("\"PORT\": 5432", "\"PORT\": \"${PORT:-5432}\""),
        ),
        ("elsewhere/.claude.json", project.to_string()),
        (".codex/config.toml", CODEX.into()),
        (".codex/config.toml", windows(CODEX)),
    ] {
        assert_eq!(import(&dir, name, &text).success(), clean, "{name}: {text}");
    }
    // Only a project's servers start in its folder.
    let cwd = format!("  cwd: {}\n", dir.path().display());
    assert_has!(clean, cwd);
    assert_eq!(
        import(&dir, "claude_desktop_config.json", windows(&others)).success(),
        clean.replace(&cwd, "")
    );
    for (name, text, cause) in [
        ("a.json", VS_CODE.replace("\"db\":", "\"db\""), "a.json:5: not JSON"),
        (
            "a.json",
            VS_CODE.replace("Issue Tracker", "db"),
            "\"db\" is given twice",
        ),
        (
            "a.json",
            VS_CODE.replace("\"args\": [", "\"args\": \"made-up\", \"more\": ["),
            "`args` must be",
        ),
        (
            "a.json",
            VS_CODE.replace("\"command\"", "\"comand\""),
            "exactly one of `command` and `url`",
        ),
        ("a.json", "{}".into(), "lists no MCP servers"),
        ("a.json", "[".repeat(100_000), "not JSON"),
        (
            "a.toml",
            CODEX.replace("\"made-up-4\"", "made-up-4"),
            "a.toml:11: not TOML",
        ),
    ] {
        let complaint = import(&dir, name, text).failure();
        assert_has!(complaint, cause);
        assert_lacks!(complaint, "made-up");
    }
    assert_has!(
        import(&dir, "a.json", b"\xff\xfe{\0").failure(),
        "save the file as UTF-8"
    );
}

#[test]
fn imported_entries_give_their_servers_the_secrets_that_were_taken_out() {
    let (remote, dir) = (Fixture::http(STATELESS), TempDir::new().unwrap());
    let local = Fixture::stdio(
        STATELESS,
        &format!("echo \"$1 $API_TOKEN\" > {}/got", dir.path().display()),
    );
    let picket = Registry::default()
        .untrusted("old", &Fixture::http(STATELESS))
        .profile(json!({"lease": "2h"}))
        .approved();
    picket.write("run", local.spec()["command"][2].as_str().unwrap());
    let url = remote.spec()["url"]
        .as_str()
        .unwrap()
        .replace("//", "//app:made-up%2D1@");
    let servers = json!({
        "remote": {"url": url, "headers": {"X-Team": "made-up-2"}},
        "local": {"command": "bash", "args": ["./run", "--api-key=made-up-3"], "env": {"API_TOKEN": "made-up-4"}},
    });
    picket.write(".cursor/mcp.json", json!({"mcpServers": servers}));
    let list = || {
        Ran::of(
            picket
                .command()
                .env("HOME", picket.path("nobody"))
                .args(["import", "--list"]),
        )
        .success()
    };
    assert_has!(list(), "remote", "local", "unregistered");
    assert_lacks!(list(), "made-up");

    picket.cli("import .cursor/mcp.json --out new.yaml");
    assert_has!(picket.run("import .cursor/mcp.json --out new.yaml").failure(), "exists");
    picket.cli("apply -f new.yaml");
    picket.approve("remote");
    assert_has!(list(), "local", "unapproved");
    assert_lacks!(list(), "remote");
    picket.approve("local");
    assert_eq!(
        picket.client(STATELESS).names(),
        ["old__echo", "remote__echo", "local__echo"]
    );
    picket.client(STATELESS).call("remote__echo", json!({})).result();
    let sent = &remote.calls()[0].headers;
    assert_eq!(
        [&sent["authorization"], &sent["x-team"]],
        ["Basic YXBwOm1hZGUtdXAtMQ==", "made-up-2"]
    );
    assert_eq!(
        std::fs::read_to_string(dir.path().join("got")).unwrap(),
        "--api-key=made-up-3 made-up-4\n"
    );
    assert_lacks!(picket.cli("export") + &picket.cli("log --diff"), "made-up");
    assert_has!(picket.cli("export"), "lease: 2h");
    assert_has!(picket.run("import .cursor/mcp.json").stderr, "nothing new");

    let mut hiding = json!({"picket": {"url": "https://mcp.example.com/mcp"}, "local": servers["local"]});
    hiding["local"]["env"]["MODE"] = "other".into();
    hiding["shell"] = json!({"command": "bash", "args": ["-c", "TOKEN=made-up-5 ./run"]});
    picket.write(".cursor/mcp.json", json!({"mcpServers": hiding}));
    assert_has!(list(), "mcp.example.com", "different");
    assert_has!(
        picket.run("import .cursor/mcp.json").stderr,
        "shell is not imported: its shell script has a secret"
    );
}

#[test]
fn a_server_json_or_a_page_of_them_imports() {
    let picket = Registry::default().up();
    let package = json!({
        "registryType": "pypi", "identifier": "weather-mcp", "version": "2.0.1", "transport": {"type": "stdio"},
        "registryBaseUrl": "https://packages.example.com", "runtimeArguments": [{"type": "named", "name": "--isolated"}],
        "packageArguments": [
            {"type": "named", "name": "--units", "value": "{u}", "variables": {"u": {"default": "metric"}}},
            {"type": "named", "name": "--host", "isRequired": true}, {"type": "named", "name": "--unset"},
        ],
        "environmentVariables": [{"name": "WEATHER", "isSecret": true}, {"name": "DEBUG", "default": "false"}],
    });
    let about = |version: &str| json!({"name": "com.example/weather", "description": "Forecasts", "version": version});
    let local = merged(about("2.0.1"), json!({"packages": [package]}));
    let remote = merged(
        about("3.0.0"),
        json!({"remotes": [{"type": "streamable-http", "url": "https://mcp.example.com/v3"}]}),
    );
    picket.write("server.json", &local);
    picket.write(
        "page.json",
        json!({"servers": [{"server": local}, {"server": remote}], "metadata": {"count": 2}}),
    );
    for file in ["server.json", "page.json"] {
        picket
            .administrator()
            .apply(picket.cli(&format!("import {file}")))
            .success();
    }
    let servers = picket.rows("server list");
    assert_eq!(
        servers[0]["spec"]["command"],
        json!([
            "uvx",
            "--default-index=https://packages.example.com/simple",
            "--isolated",
            "weather-mcp==2.0.1",
            "--units",
            "metric",
            "--host",
            "${HOST}"
        ])
    );
    assert_eq!(servers[0]["spec"]["env"], json!({"DEBUG": "false"}));
    assert_eq!(
        servers[0]["spec"]["credentials"]["env"],
        json!({"WEATHER": {"file": "weather.WEATHER"}})
    );
    assert_eq!(
        [
            &servers[1]["name"],
            &servers[1]["spec"]["version"],
            &servers[1]["purpose"]
        ],
        ["weather-2", "3.0.0", "Forecasts"]
    );
    assert_eq!(
        picket.rows("publisher show example-com")[0]["spec"]["domain"],
        "example.com"
    );
}

#[test]
fn connecting_keeps_a_backup_comments_and_other_settings_and_takes_out_only_what_is_served() {
    let server = Fixture::http(STATELESS);
    let (picket, url) = (
        Registry::default().untrusted("s", &server).approved(),
        server.spec()["url"].clone(),
    );
    let json = format!(
        "\u{feff}// About the file\n{{\n\t\"big\": 12345678901234567890123, /* inline */\n\t\"TABLE\": {{\n\t\t// About s\n\t\t\"s\": {{\"url\": {url}}},\n\t\t// About mine\n\t\t\"mine\": {{\"command\": \"x\"}},\n\t}},\n}}\n"
    );
    let toml = format!(
        "\u{feff}# About the file\nbig = 1_000 # inline\n\n# About s\n[mcp_servers.s]\nurl = {url}\n\n# About mine\n[mcp_servers.mine]\ncommand = 'x'\n"
    );
    for (client, file, old, kept) in [
        (
            "vscode",
            ".config/Code/User/mcp.json",
            json.replace("TABLE", "servers"),
            "\t\"big\": 12345678901234567890123, /* inline */\r\n",
        ),
        (
            "cursor",
            ".cursor/mcp.json",
            json.replace("TABLE", "mcpServers"),
            "\"mine\": {\"command\": \"x\"},\r\n",
        ),
        (
            "claude-code",
            ".claude.json",
            json.replace("TABLE", "mcpServers"),
            "\"type\": \"http\"",
        ),
        ("codex", ".codex/config.toml", toml, "big = 1_000 # inline\r\n"),
    ] {
        let (file, old) = (format!("user/{file}"), old.replace('\n', "\r\n"));
        let connect = || {
            Ran::of(
                picket
                    .command()
                    .env("HOME", picket.path("user"))
                    .args(["connect", client]),
            )
        };
        picket.write(&file, &old);
        assert_has!(connect().stderr, "Still reached directly, with no defence: mine");
        let new = picket.read(&file);
        assert_has!(
            new,
            "About the file",
            "About s",
            "About mine",
            kept,
            picket.text("mcp_url"),
            picket.text("mcp_token")
        );
        assert!(
            new.starts_with('\u{feff}')
                && !new.replace("\r\n", "").contains('\n')
                && !new.contains(url.as_str().unwrap()),
            "{new}"
        );
        assert_has!(connect().success(), "already");
        assert_eq!(
            (picket.read(&file), picket.read(&format!("{file}.before-picket-1"))),
            (new, old)
        );
        assert_eq!(picket.path(&file).metadata().unwrap().permissions().mode() & 0o077, 0);
    }
    picket.write("broken.json", "{\"servers\": ");
    assert_has!(
        picket.run("connect vscode --file broken.json").failure(),
        "broken.json:1"
    );
    assert_eq!(picket.read("broken.json"), "{\"servers\": ");
}

#[test]
fn claude_desktop_is_given_a_sidecar_of_its_own_that_works() {
    let picket = Registry::default()
        .untrusted("s", &Fixture::stdio(STATELESS, ""))
        .approved();
    picket.cli("connect claude-desktop --file new/config.json");
    let entry = picket.read("new/config.json").parse::<Value>().unwrap()["mcpServers"]["picket"].clone();
    let words = [&entry["command"]]
        .into_iter()
        .chain(entry["args"].as_array().unwrap())
        .map(|word| word.as_str().unwrap().to_owned());
    let mut child = peers::command(&words.collect::<Vec<_>>())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (_, call) = picket.client(STATELESS).prepare(
        "tools/call",
        json!({"name": "s__echo", "arguments": {"text": "MARKER-9"}}),
    );
    writeln!(child.stdin.as_ref().unwrap(), "{call}").unwrap();
    assert_has!(
        BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap(),
        "MARKER-9"
    );
    child.wait().unwrap();
}
