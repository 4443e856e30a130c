//! After `import`, approval and `connect`, a server behaves as it did in its client, or `import` has said why not.

use crate::*;

/// Runs `picket` as the user whose home folder is the test's `user`, in the folder `project` there.
fn as_user(picket: &Picket, words: &str) -> Ran {
    std::fs::create_dir_all(picket.path("user/project")).unwrap();
    let mut command = picket.command();
    command
        .env("HOME", picket.path("user"))
        .current_dir(picket.path("user/project"));
    Ran::of(command.args(words.split(' ')))
}

/// Imports and applies, and returns what `import` said.
fn adopt(picket: &Picket) -> String {
    let imported = as_user(picket, "import");
    let said = imported.stderr.clone();
    picket.administrator().apply(imported.success()).success();
    said
}

fn specs(picket: &Picket) -> Value {
    let servers = picket.rows("server list");
    servers
        .iter()
        .map(|row| (row["name"].as_str().unwrap(), row["spec"].clone()))
        .collect()
}

#[test]
fn each_client_is_found_imported_and_connected_in_its_own_spelling() {
    let picket = Registry::default().up();
    let cline = ".config/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json";
    let clients = [
        ("gemini", ".gemini/settings.json", "/mcpServers", "httpUrl", None),
        (
            "windsurf",
            ".codeium/windsurf/mcp_config.json",
            "/mcpServers",
            "serverUrl",
            None,
        ),
        ("zed", ".config/zed/settings.json", "/context_servers", "url", None),
        (
            "opencode",
            ".config/opencode/opencode.jsonc",
            "/mcp",
            "url",
            Some("remote"),
        ),
        ("cline", cline, "/mcpServers", "url", Some("streamableHttp")),
        ("jetbrains", ".junie/mcp/mcp.json", "/mcpServers", "url", None),
        (
            "claude-code --file .mcp.json",
            "project/.mcp.json",
            "",
            "url",
            Some("http"),
        ),
    ];
    let servers = clients.map(|_| Fixture::http(STATELESS));
    for (index, (_, file, table, url_key, kind)) in clients.into_iter().enumerate() {
        let entries = json!({format!("s{index}"): {url_key: servers[index].spec()["url"], "type": kind}});
        let settings = table
            .strip_prefix('/')
            .map_or(entries.clone(), |key| json!({key: entries, "theme": "dark"}));
        picket.write(&format!("user/{file}"), settings);
    }
    adopt(&picket);
    for (index, (client, file, table, url_key, kind)) in clients.into_iter().enumerate() {
        picket.approve(&format!("s{index}"));
        assert_has!(as_user(&picket, &format!("connect {client}")).success(), "Taken out");
        let settings = parse(&picket.read(&format!("user/{file}")));
        let entries = settings.pointer(table).unwrap().as_object().unwrap();
        assert_eq!(entries.keys().collect::<Vec<_>>(), ["picket"], "{client}");
        let entry = &entries["picket"];
        assert_eq!(entry["type"].as_str(), kind, "{client}");
        let token = entry["headers"]["Authorization"]
            .as_str()
            .unwrap()
            .strip_prefix("Bearer ");
        let agent = Client::new(entry[url_key].as_str().unwrap(), HANDSHAKE)
            .token(token)
            .approving();
        agent.call(&format!("s{index}__echo"), json!({"text": "x"})).result();
        assert_eq!(servers[index].calls().len(), 1, "{client}");
    }
    assert_has!(
        as_user(&picket, "import --list").stderr,
        "Every configured server is approved"
    );
}

#[test]
fn every_spelling_of_a_command_and_its_variables_gives_the_same_entry() {
    let picket = Registry::default().up();
    let home = picket.path("user").display().to_string();
    let usual = |token: &str, home: &str| json!({"command": "notes", "args": ["--dir", format!("{home}/notes")], "env": {"TOKEN": token}});
    let files = [
        (
            ".gemini/settings.json",
            json!({"mcpServers": {"a": usual("$MY_TOKEN", "$HOME")}}),
        ),
        (
            ".cursor/mcp.json",
            json!({"mcpServers": {"b": {"command": "notes --dir '${userHome}/notes'", "env": {"TOKEN": "%MY_TOKEN%"}}}}),
        ),
        (
            ".codeium/windsurf/mcp_config.json",
            json!({"mcpServers": {"c": usual("${file:~/token}", &home)}}),
        ),
        (
            ".config/opencode/opencode.json",
            json!({"mcp": {"d": {"type": "local", "command": ["notes", "--dir", "{env:HOME}/notes"], "environment": {"TOKEN": "{env:MY_TOKEN}"}}}}),
        ),
        (
            ".config/zed/settings.json",
            json!({"context_servers": {"e": {"command": {"path": "notes", "args": ["--dir", format!("{home}/notes")], "env": {"TOKEN": "made-$up"}}}}}),
        ),
        (
            ".claude.json",
            json!({"mcpServers": {"unset": {"type": "http", "url": ""}}}),
        ),
    ];
    for (file, settings) in files {
        picket.write(&format!("user/{file}"), settings);
    }
    picket.write(
        "user/.codex/config.toml",
        "[mcp_servers.f]\ncommand = 'notes'\nargs = ['--dir', '${HOME}/notes']\nenv_vars = [{name = 'TOKEN', source = 'local'}]",
    );
    assert_has!(
        adopt(&picket),
        "unset is left out",
        "what stands for MY_TOKEN",
        "what stands for file:~/token"
    );
    let specs = specs(&picket);
    for name in ["a", "b", "c", "d", "e", "f"] {
        assert_eq!(
            specs[name]["command"],
            json!(["notes", "--dir", "${userHome}/notes"]),
            "{name}"
        );
        assert_eq!(
            specs[name]["credentials"]["env"],
            json!({"TOKEN": {"file": format!("{name}.TOKEN")}})
        );
        assert_eq!(
            picket.path(&format!("home/secrets/{name}.TOKEN")).exists(),
            name == "e",
            "{name}"
        );
    }
    assert_eq!(picket.read("home/secrets/e.TOKEN"), "made-$up");
}

#[test]
fn a_projects_servers_start_where_their_client_started_them() {
    let server = Fixture::stdio(STATELESS, "echo \"$PWD\" > \"$1/started-$2\"");
    let picket = Registry::default().up();
    let project = picket.path("work");
    picket.write("work/build/index.sh", server.spec()["command"][2].as_str().unwrap());
    let servers = json!({
        "relative": {"command": "bash", "args": ["build/index.sh", ".", "relative"]},
        "given": {"command": "bash", "args": ["index.sh", "..", "given"], "cwd": "${workspaceFolder}/build"},
        "plain": {"command": "bash", "args": [project.join("build/index.sh"), project, "plain"]},
    });
    picket.write("work/.vscode/mcp.json", json!({"servers": servers}));
    picket
        .administrator()
        .apply(picket.cli("import work/.vscode/mcp.json"))
        .success();
    for (name, folder) in [
        ("relative", project.clone()),
        ("given", project.join("build")),
        ("plain", project),
    ] {
        picket.approve(name);
        picket
            .client(STATELESS)
            .approving()
            .call(&format!("{name}__echo"), json!({"text": "x"}))
            .result();
        assert_eq!(
            picket.read(&format!("work/started-{name}")).trim(),
            folder.to_str().unwrap()
        );
    }

    // The same words in another project mean other files.
    picket.write(
        "other/.vscode/mcp.json",
        json!({"servers": {"relative": servers["relative"]}}),
    );
    assert_has!(
        picket.run("connect vscode --file other/.vscode/mcp.json").stderr,
        "Still reached directly"
    );
    assert_has!(picket.cli("import other/.vscode/mcp.json"), "name: relative-2");
    assert_has!(
        picket.cli("connect vscode --file work/.vscode/mcp.json"),
        "serves them: relative, given, plain"
    );
}

#[test]
fn a_server_that_works_on_the_project_gets_one_entry_for_every_project() {
    let picket = Registry::default().up();
    let servers = json!({
        "dot": {"command": "files", "args": ["--root=."]},
        "window": {"command": "node", "args": ["/opt/files.js", "${workspaceRoot}/docs"]},
    });
    picket.write("user/.cursor/mcp.json", json!({"mcpServers": servers}));
    let settings = |project: &str| {
        let own = json!({"command": "notes", "env": {"NOTES": picket.path(project).join("notes")}});
        picket.write(&format!("{project}/.mcp.json"), json!({"mcpServers": {"own": own}}));
    };
    settings("user/project");
    assert_has!(adopt(&picket), "own: it works in the project of each window");
    let specs = specs(&picket);
    assert_eq!(specs["dot"]["cwd"], "${workspaceFolder}");
    assert_eq!(specs["window"]["command"][2], "${workspaceFolder}/docs");
    assert_eq!(specs["own"]["env"]["NOTES"], "${workspaceFolder}/notes");

    settings("other");
    assert_eq!(picket.rows("import other/.mcp.json --list")[0]["state"], "unapproved");
}

#[test]
fn what_no_entry_could_do_is_named_and_stays_in_the_clients_settings() {
    let picket = Registry::default().up();
    let servers = json!({
        "dot": {"command": "uv", "args": ["--directory=.", "run", "server"]},
        "window": {"command": "${workspaceFolder}/files"},
        "script": {"command": "node", "args": ["build/index.js"]},
        "inline": {"command": "API_KEY=made-up-1 npx files@1.0.0"},
        "spaced": {"command": "/opt/My Tools/files --password made-up-2"},
        "dotenv": {"command": "files", "envFile": ".env"},
        "fine": {"command": "uv", "args": ["--directory", "/opt/fine", "run", "server.py"]},
    });
    picket.write("user/.cursor/mcp.json", json!({"mcpServers": servers}));
    picket.write(
        "user/.config/zed/settings.json",
        json!({"context_servers": {"added": {"settings": {}}}}),
    );
    picket.write("user/.gemini/settings.json", "{\"theme\": ");
    assert_has!(as_user(&picket, "import --list").failure(), "settings.json:1: not JSON");
    assert_has!(
        adopt(&picket),
        "dot is not imported: it depends on the project",
        "window is not imported: it depends on the project",
        "script is not imported: it depends on the project",
        "inline is not imported: its command starts with a variable",
        "spaced is not imported: its command is one line",
        "Nothing is imported from",
        "dotenv is not imported: its `envFile`",
        "added is not imported: an extension",
        "fine: it will start in the sidecar's folder"
    );
    assert_eq!(specs(&picket).as_object().unwrap().len(), 1);
    assert_has!(
        as_user(&picket, "connect cursor").stderr,
        "no defence: dot, window, script, inline, spaced, dotenv, fine"
    );
}

#[test]
fn a_pinned_package_with_other_arguments_does_not_replace_a_server() {
    let registered = json!({"command": ["npx", "-y", "@acme/files@1.2.3", "/srv/a"]});
    let picket = Registry::default().entry("files", registered).up();
    for (folder, state) in [("/srv/a", "unapproved"), ("/srv/b", "different")] {
        let entry = json!({"command": "npx", "args": ["@acme/files", folder]});
        picket.write("a.json", json!({"mcpServers": {"files": entry}}));
        assert_eq!(picket.rows("import a.json --list")[0]["state"], state);
    }
}

#[test]
fn tools_that_were_switched_off_stay_off() {
    let servers = [(); 2].map(|()| Fixture::http(STATELESS));
    for server in &servers {
        server.tool("run.code", |_| text("ran"));
    }
    let picket = Registry::default()
        .untrusted("a", &servers[0])
        .untrusted("b", &servers[1])
        .approved();
    let [a, b] = servers.each_ref().map(|server| server.spec()["url"].clone());
    let mut off = picket.client(STATELESS).names();
    off.retain(|name| !name.ends_with("echo"));

    picket.write(
        "user/.codex/config.toml",
        format!("[mcp_servers.a]\nurl = {a}\ndisabled_tools = ['run.code']\n"),
    );
    as_user(&picket, "connect codex").success();
    assert_has!(
        picket.read("user/.codex/config.toml"),
        format!("disabled_tools = [\"{}\"]", off[0])
    );

    // A later `connect` adds to what an earlier one, and the person, put in the sidecar's entry.
    let file = "user/.gemini/settings.json";
    let entries = json!({"a": {"httpUrl": a, "excludeTools": ["run.code"]}, "off": {"command": "x"}});
    picket.write(file, json!({"mcpServers": entries, "mcp": {"allowed": ["a", "b"]}}));
    assert_has!(as_user(&picket, "import").stderr, "off is left out");
    as_user(&picket, "connect gemini").success();
    let mut settings = parse(&picket.read(file));
    settings["mcpServers"]["b"] = json!({"httpUrl": b, "includeTools": ["echo"]});
    settings["mcpServers"]["picket"]["timeout"] = 5.into();
    picket.write(file, settings);
    as_user(&picket, "connect gemini").success();
    let settings = parse(&picket.read(file));
    assert_eq!(settings["mcpServers"]["picket"]["excludeTools"], json!(off));
    assert_eq!(settings["mcpServers"]["picket"]["timeout"], 5);
    assert_eq!(settings["mcp"]["allowed"], json!(["a", "b", "picket"]));

    picket.write(
        "user/project/.claude/settings.local.json",
        json!({"permissions": {"deny": ["mcp__a__run_code"]}}),
    );
    let zed_profiles = json!({"write": {"context_servers": {"a": {"tools": {"run.code": false}}}}});
    for (client, file, settings) in [
        ("claude-code", ".claude.json", json!({"mcpServers": {"a": {"url": a}}})),
        (
            "opencode",
            ".config/opencode/opencode.json",
            json!({"mcp": {"a": {"type": "remote", "url": a}}, "tools": {"a_run*": false}}),
        ),
        (
            "zed",
            ".config/zed/settings.json",
            json!({"context_servers": {"a": {"url": a}}, "agent": {"profiles": zed_profiles}}),
        ),
        (
            "cursor",
            ".cursor/mcp.json",
            json!({"mcpServers": {"a": {"url": a, "disabledTools": ["run.code"]}}}),
        ),
    ] {
        picket.write(&format!("user/{file}"), settings);
        assert_has!(
            as_user(&picket, &format!("connect {client}")).stderr,
            "a is left in place"
        );
        assert_has!(picket.read(&format!("user/{file}")), a.as_str().unwrap());
    }
}

#[test]
fn an_entry_keeps_its_words_may_ask_for_roots_and_has_the_tools_of_every_client() {
    let picket = Registry::default().up();
    let shared = json!({"command": "~/bin/srv", "args": ["--mount", "type=bind,src=${HOME}/a"], "env": {"DIRS": "${HOME}/b:${HOME}"}});
    let nested = json!({"transport": merged(shared.clone(), json!({"type": "stdio"}))});
    picket.write(
        "user/.cline/data/settings/cline_mcp_settings.json",
        json!({"mcpServers": {"shared": nested}}),
    );
    let servers = json!({
        "shared": merged(shared, json!({"includeTools": ["one"]})),
        "own": {"command": "/usr/bin/env -C /opt/tools ./run ./data/", "cwd": "~/work", "includeTools": ["one"]},
    });
    picket.write("user/.gemini/settings.json", json!({"mcpServers": servers}));
    adopt(&picket);
    let specs = specs(&picket);
    assert_eq!(specs.as_object().unwrap().len(), 2);
    assert_eq!(
        specs["shared"]["command"],
        json!(["${userHome}/bin/srv", "--mount", "type=bind,src=${userHome}/a"])
    );
    assert_eq!(specs["shared"]["env"]["DIRS"], "${userHome}/b:${userHome}");
    assert_eq!(specs["shared"]["requests"], json!(["roots"]));
    assert_eq!(
        specs["own"]["command"],
        json!(["/usr/bin/env", "-C", "/opt/tools", "./run", "./data/"])
    );
    assert_eq!(specs["own"]["cwd"], "${userHome}/work");
    assert_eq!(
        picket.administrator().get("/v1/profiles/default")["spec"]["tools"],
        json!({"own": ["one"]})
    );
}

#[test]
fn a_rule_in_any_project_or_spelling_keeps_its_server_in_place() {
    let server = Fixture::http(STATELESS);
    let picket = Registry::default().untrusted("my-notes", &server).approved();
    let entries = json!({"my.notes": {"url": server.spec()["url"]}});
    let other = picket.path("other").display().to_string();
    picket.write(
        "other/.claude/settings.json",
        json!({"permissions": {"ask": ["mcp__my_notes__echo"]}}),
    );
    let zed = json!({"tool_permissions": {"tools": {"mcp:my.notes:echo": {"default": "deny"}}}});
    for (client, file, settings, said) in [
        (
            "claude-code",
            ".claude.json",
            json!({"mcpServers": entries, "projects": {other: {}}}),
            "`permissions` in",
        ),
        (
            "claude-code",
            ".claude.json",
            json!({"mcpServers": entries, "projects": {"/x": {"disabledMcpServers": ["my.notes"]}}}),
            "`disabledMcpServers` of /x",
        ),
        (
            "zed",
            ".config/zed/settings.json",
            json!({"context_servers": entries, "agent": zed}),
            "`agent.tool_permissions`",
        ),
    ] {
        picket.write(&format!("user/{file}"), settings);
        assert_has!(
            as_user(&picket, &format!("connect {client}")).stderr,
            "my.notes is left in place",
            said
        );
    }
}
