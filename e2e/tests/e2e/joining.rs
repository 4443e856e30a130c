//! `picket join` and `picket leave`: what they do to a person's clients, and what a joined machine reports.

use crate::*;

const CURSOR: &str = ".cursor/mcp.json";
const CODEX: &str = ".codex/config.toml";

/// Bob's group may join.
pub fn registry(provider: &Provider, laptops: Value) -> Registry {
    operator_sign_in::registry(provider).profile(json!({"laptops": merged(json!({"groups": ["dev"]}), laptops)}))
}

fn servers_in(laptop: &Laptop, file: &str) -> Vec<String> {
    let settings = parse(&laptop.read(file));
    let mut names: Vec<_> = settings["mcpServers"].as_object().unwrap().keys().cloned().collect();
    names.sort();
    names
}

#[test]
fn one_command_guards_each_client_with_no_secret_left_and_leaving_restores_every_byte() {
    let (provider, crm) = (Provider::start(600), Fixture::http(STATELESS));
    let credentials = json!({"credentials": {"headers": {"Authorization": {"file": "crm"}}}});
    let picket = registry(&provider, json!({}))
        .entry("crm", merged(crm.spec(), credentials))
        .up();
    picket.write("home/secrets/crm", "Bearer made-up-reviewer");
    picket.approve("crm");
    let laptop = Laptop::of(&picket).with_systemd();
    let own = json!({"url": crm.url(), "headers": {"Authorization": "Bearer made-up-bob"}});
    let cursor = format!("\u{feff}// mine\r\n{}\r\n", json!({"mcpServers": {"crm": own}}));
    let codex = format!(
        "# mine\nmodel = \"m\"\n\n[mcp_servers.crm]\nurl = \"{}\"\nbearer_token_env_var = \"CRM_TOKEN\"\n",
        crm.url()
    );
    laptop.write(CURSOR, &cursor);
    laptop.write(CODEX, &codex);
    laptop.write(".config/Claude/logs", "");
    let desktop = ".config/Claude/claude_desktop_config.json";

    let mut join = laptop.command("join");
    join.arg(picket.text("api_url")).env("CRM_TOKEN", "made-up-bob");
    assert_has!(
        signing_in(&mut join, "bob").success(),
        "guarded, as bob@example.com in profile default",
        "claude-desktop, cursor, codex"
    );
    for file in [CURSOR, CODEX, desktop] {
        assert_has!(laptop.read(file), "shim");
        assert_lacks!(laptop.read(file), "made-up", "crm", "picket_");
    }
    assert_has!(laptop.systemctl("show -p UnitFileState picket").success(), "=enabled");
    let killed = laptop.sidecars();
    assert_has!(
        laptop.systemctl("show -p MainPID picket").success(),
        killed[0].to_string()
    );
    laptop.stop_sidecar(process::Signal::SIGKILL);
    until("systemd has started it again", || !laptop.sidecars().is_empty());
    let mut client = laptop.start_entry(desktop, "", STATELESS);
    client.call("crm__echo", json!({})).result();
    assert_eq!(crm.calls()[0].headers["authorization"], "Bearer made-up-bob");
    assert_eq!(picket.audit("--tool echo", 1)[0]["caller"], "bob@example.com");
    assert_eq!(picket.rows("person list")[0]["machines"].as_array().unwrap().len(), 1);

    laptop.run("leave").success();
    assert_eq!([laptop.read(CURSOR), laptop.read(CODEX)], [cursor, codex]);
    for gone in [desktop, ".config/systemd/user/picket.service", ".picket/laptop"] {
        assert!(!laptop.path(gone).exists(), "{gone}");
    }
    until("the shim has given up", || !process::is_alive(client.pid()));
    assert_eq!(laptop.sidecars(), [0; 0]);
    assert_eq!(picket.rows("person list")[0]["machines"], json!([]));
    assert_has!(picket.cli("fleet list"), "(bob@example.com)", "left");
    assert_has!(laptop.run("status").failure(), "has not joined");
}

#[test]
fn what_picket_cannot_run_stays_and_later_changes_outlast_a_second_join_and_leaving() {
    let (provider, web) = (Provider::start(600), Fixture::http(STATELESS));
    let tool = Fixture::stdio(STATELESS, "[ -e \"$HOME/broken\" ] && exit 1");
    let picket = registry(&provider, json!({}))
        .untrusted("web", &web)
        .untrusted("tool", &tool)
        .approved();
    let laptop = Laptop::of(&picket);
    laptop.write("broken", "");
    let keyed = json!({"url": web.url(), "headers": {"X-Key": "made-up"}});
    let first = json!({"web": {"url": web.url(), "timeout": 5, "autoApprove": []}, "tool": tool.spec()});
    laptop.write(CURSOR, json!({"mcpServers": first}));
    laptop.write(".junie/mcp/mcp.json", json!({"mcpServers": {"web": keyed}}));
    laptop.write(".gemini/settings.json", "{ not json");
    laptop.write(
        CODEX,
        format!("[mcp_servers.web]\nurl = \"{}\"\ntool_timeout_sec = 9\n", web.url()),
    );

    let joined = laptop.join("bob");
    assert_has!(
        joined.stderr,
        "tool is left in cursor, since Picket cannot run it here",
        "web is left in jetbrains, since its entry has no place for your secret",
        "settings.json:1: not JSON"
    );
    assert_has!(joined.success(), "Missing       tool: ", "Not guarded");
    assert_eq!(servers_in(&laptop, CURSOR), ["picket", "tool"]);
    assert_eq!(laptop.read(".gemini/settings.json"), "{ not json");

    let mut settings = parse(&laptop.read(CURSOR));
    settings["mcpServers"]["later"] = json!({"command": "later"});
    laptop.write(CURSOR, settings);
    laptop.write(CODEX, format!("# later\n{}", laptop.read(CODEX)));
    std::fs::remove_file(laptop.path("broken")).unwrap();
    signing_in(&mut laptop.command("join"), "bob").success();
    assert_eq!(servers_in(&laptop, CURSOR), ["later", "picket"]);
    assert_eq!(picket.rows("fleet list").len(), 2, "the machine has kept its identity");

    laptop.run("leave").success();
    let expected = merged(first, json!({"later": {"command": "later"}}));
    assert_eq!(parse(&laptop.read(CURSOR)), json!({"mcpServers": expected}));
    assert_has!(
        laptop.read(CODEX),
        "# later",
        "[mcp_servers.web]",
        "tool_timeout_sec = 9"
    );
    assert_lacks!(laptop.read(CODEX), "picket");
}

#[test]
fn a_join_that_fails_changes_nothing() {
    let provider = Provider::start(600);
    let picket = registry(&provider, json!({}))
        .env("PICKET_FLEET_URL", format!("https://{}", free_address()))
        .up();
    let laptop = Laptop::of(&picket).with_systemd();
    laptop.write(CURSOR, "{}");
    assert_has!(laptop.run("join").failure(), "picket join https://HOST");
    assert_has!(
        laptop.run("join http://picket.example").failure(),
        "is not an address like"
    );
    assert_has!(
        laptop.join("alice").failure(),
        "none of the 2 groups of alice@example.com"
    );
    assert_has!(
        laptop.join("bob").failure(),
        "no client's settings were changed",
        "--fleet-url"
    );
    assert_eq!(laptop.read(CURSOR), "{}");
    assert!(!laptop.path(".picket/laptop").exists() && !laptop.path(".config/systemd/user/picket.service").exists());
    assert_eq!(laptop.sidecars(), [0; 0]);
}

#[test]
fn direct_servers_are_reported_without_arguments_or_secrets_and_can_start_an_intake() {
    let provider = Provider::start(600);
    let picket = registry(&provider, json!({"groups": ["dev", "soc"]})).up();
    let remote = json!({"url": "https://mcp.example/MARK?key=MARK", "headers": {"Authorization": "MARK"}});
    let image = json!({"command": "docker", "args": ["run", "-i", "org/notes:1.2", "MARK"], "env": {"KEY": "MARK"}});
    let [alice, bob] = [(); 2].map(|()| Laptop::of(&picket));
    alice.write(
        CURSOR,
        json!({"mcpServers": {"docs": remote, "off": {"command": "off", "disabled": true}}}),
    );
    bob.write(CURSOR, json!({"mcpServers": {"wiki": remote}}));
    bob.write("project/.mcp.json", json!({"mcpServers": {"picket": image}}));
    bob.write(".claude.json", "{}");
    alice.join("alice").success();
    bob.join("bob").success();
    let _window = bob.start_entry(".claude.json", "project", STATELESS);

    let rows = wait_for("both servers are reported", || {
        Some(picket.rows("direct list")).filter(|rows| rows.len() == 2)
    });
    assert_eq!(rows[0]["servers"], json!(["mcp.example"]));
    assert_eq!(rows[0]["people"], json!(["alice@example.com", "bob@example.com"]));
    assert_eq!([&rows[1]["servers"][0], &rows[1]["versions"][0]], ["org/notes", "1.2"]);
    let of_bob = picket.rows("direct list --by person --person Bob@example.com");
    assert_eq!(of_bob[0]["clients"], json!(["claude-code", "cursor"]));
    let stored = picket.psql("SELECT servers FROM direct_servers").success();
    assert_lacks!(stored, "MARK", "\"off\"");
    assert_eq!(bob.run("status --reported --json").success().lines().count(), 2);

    picket.write("draft.yaml", picket.cli("direct intake org/notes -- --read-only"));
    assert_has!(
        picket.read("draft.yaml"),
        "kind: McpServer",
        "org/notes:1.2",
        "--read-only"
    );
    assert_has!(picket.cli("direct intake mcp.example"), "https://mcp.example/mcp");
    alice.run("leave").success();
    assert_eq!(picket.rows("direct list --by person").len(), 1);
}

#[test]
fn no_later_join_swaps_a_secret_and_no_leave_loses_one() {
    let (provider, crm, project) = (
        Provider::start(600),
        Fixture::http(STATELESS),
        Fixture::stdio(STATELESS, ""),
    );
    let credentials = json!({"credentials": {"headers": {"X-Key": {"file": "crm"}}}});
    let in_project = merged(project.spec(), json!({"cwd": "${workspaceFolder}"}));
    let mut picket = registry(&provider, json!({}))
        .entry("crm", merged(crm.spec(), credentials))
        .entry("project", in_project)
        .up();
    picket.write("home/secrets/crm", "made-up-reviewer");
    picket.approve("crm");
    picket.approve("project");
    let laptop = Laptop::of(&picket);
    let keyed = |key: &str| json!({"url": crm.url(), "headers": {"X-Key": key}});
    let desktop = ".config/Claude/claude_desktop_config.json";
    laptop.write(
        desktop,
        json!({"mcpServers": {"crm": keyed("made-up-staging"), "project": project.spec()}}),
    );
    laptop.write(CURSOR, json!({"mcpServers": {"crm": keyed("made-up-production")}}));
    for _ in 0..2 {
        let said = laptop.join("bob").stderr;
        assert_has!(said, "crm is left in cursor", "project is left in claude-desktop");
    }
    let mut client = laptop.shim(STATELESS);
    client.call("crm__echo", json!({})).result();
    assert_eq!(crm.calls()[0].headers["x-key"], "made-up-staging");

    // Bob is moved to another profile while his client runs.
    picket.set(json!({"laptops": {"groups": ["soc"]}}));
    let other = resource("Profile", "other", &json!({"laptops": {"groups": ["dev"]}}));
    picket.administrator().apply(other).success();
    let moved = laptop.join("bob");
    assert_has!(moved.stderr, "claude-desktop no longer has crm");
    assert_has!(moved.success(), "in profile other");
    let list = client.open("tools/list", json!({}));
    assert_eq!(client.reply(list).result()["tools"], json!([]));

    std::fs::remove_file(laptop.path(desktop)).unwrap();
    let said = laptop.run("leave").stderr;
    let kept = said
        .split_once("Their entries are in ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap();
    assert_has!(
        std::fs::read_to_string(kept.trim_end_matches('.')).unwrap(),
        "made-up-staging"
    );
}
