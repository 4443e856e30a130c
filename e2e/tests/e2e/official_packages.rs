//! The official filesystem, git and fetch servers, from `import` to a joined machine. They come from this machine's own
//! registries.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use crate::packages::path_with_uv;
use crate::*;

fn site() -> SocketAddr {
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let page = axum::response::Html("<html><body><article><p>PAGE-MARKER</p></article></body></html>");
    let site = axum::Router::new().route("/", axum::routing::get(async move || page));
    RUNTIME.spawn(axum::serve(listener, site).into_future());
    address
}

/// The three servers, with a client's own word for the project.
fn servers(project: &str) -> Value {
    json!({
        "files": {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", project]},
        "git": {"command": "uvx", "args": ["mcp-server-git==2026.10.19"]},
        "fetch": {"command": "uvx", "args": ["mcp-server-fetch@2026.10.24", "--allow-private-ips"]},
    })
}

fn git(laptop: &Laptop, words: &str) -> String {
    Ran::of(
        Command::new("git")
            .current_dir(laptop.path("project"))
            .args(words.split(' ')),
    )
    .success()
}

/// The home folders are the test's, so the machine's settings for its registries are named.
fn package_settings(laptop: &Laptop, caches: &Laptop) -> [(&'static str, PathBuf); 4] {
    let search_path = format!("{}:{}", laptop.path("bin").display(), path_with_uv());
    [
        ("PATH", search_path.into()),
        ("npm_config_userconfig", std::env::home_dir().unwrap().join(".npmrc")),
        ("npm_config_cache", caches.path("npm")),
        ("UV_CACHE_DIR", caches.path("uv")),
    ]
}

#[test]
fn a_person_with_three_clients_is_guarded_by_one_command_and_their_tools_still_work_in_sandboxes() {
    let provider = Provider::start(600);
    let (named, unnamed) = (site(), site());
    let picket = joining::registry(&provider, json!({}))
        .without_flow()
        .profile(json!({"approvals": "none"}))
        .up();

    let reviewer = Laptop::of(&picket);
    reviewer.write(
        "project/.cursor/mcp.json",
        json!({"mcpServers": servers("${workspaceFolder}")}),
    );
    let review = |words: &str| {
        let mut command = reviewer.command(words);
        command
            .env("PICKET_DIR", picket.path("home"))
            .envs(package_settings(&reviewer, &reviewer));
        Ran::of(command.current_dir(reviewer.path("project"))).success()
    };
    let mut import = reviewer.command("import");
    import
        .env("PICKET_DIR", picket.path("home"))
        .envs(package_settings(&reviewer, &reviewer));
    let imported = Ran::of(import.current_dir(reviewer.path("project")));
    assert_has!(
        imported.stderr,
        "cannot follow a client's roots to any other folder",
        "nor one above the folder that a window has open"
    );
    let imported = imported.success();
    assert_eq!(imported.matches("sandbox:").count(), 3, "{imported}");
    let imported = imported.replace("- \"*\"", &format!("- \"*\"\n    - \"{named}\""));
    // The sidecar of `up` has no part in this, and need not fetch the packages.
    process::signal(picket.pid("sidecar"), process::Signal::SIGTERM);
    picket.administrator().apply(imported).success();
    std::thread::scope(|threads| {
        for name in ["files", "git", "fetch"] {
            threads.spawn(move || review(&format!("server approve {name} --yes")));
        }
    });
    assert_has!(
        review("connect cursor --file .cursor/mcp.json"),
        "serves them: files, git, fetch"
    );

    let laptop = Laptop::of(&picket).with_systemd();
    laptop.write(".gitconfig", "[user]\nname = Bob\nemail = bob@example.com\n");
    laptop.write("project/README", "");
    laptop.write("private/key", "PRIVATE-MARKER");
    git(&laptop, "init");
    let clients = [
        (".claude.json", json!({"mcpServers": servers(".")})),
        (
            ".config/Code/User/mcp.json",
            json!({"servers": servers("${workspaceFolder}")}),
        ),
        (".gemini/settings.json", json!({"mcpServers": servers(".")})),
    ];
    for (file, settings) in &clients {
        laptop.write(file, settings);
    }
    let mut join = laptop.command("join");
    join.arg(picket.text("api_url"))
        .envs(package_settings(&laptop, &reviewer));
    let joined = signing_in(&mut join, "bob");
    let said = format!("{}{}", joined.stdout, joined.stderr);
    assert_eq!(said.matches("has taken over files, git, fetch").count(), 3, "{said}");
    assert_lacks!(joined.success(), "Not guarded", "Missing");

    let project = laptop.path("project");
    for (index, (file, _)) in clients.iter().enumerate() {
        let mut client = laptop.start_entry(file, "project", [HANDSHAKE, STATELESS][index % 2]);
        if index % 2 == 0 {
            client.greet();
        }
        let name = format!("{index}.txt");
        let mut call = |tool: &str, arguments: Value| client.call(tool, arguments);
        call(
            "files__write_file",
            json!({"path": project.join(&name), "content": "FILE-MARKER"}),
        )
        .result();
        call("git__git_add", json!({"repo_path": ".", "files": [name]})).result();
        call(
            "git__git_commit",
            json!({"repo_path": project, "message": "Add a file"}),
        )
        .result();
        assert_has!(git(&laptop, "show"), "Bob <bob@example.com>", name, "+FILE-MARKER");
        assert_has!(
            call("fetch__fetch", json!({"url": format!("http://{named}/")})).text(),
            "PAGE-MARKER"
        );
        assert_has!(
            call("fetch__fetch", json!({"url": format!("http://{unnamed}/")})).complaint(),
            "403"
        );
        assert_lacks!(
            call("files__read_text_file", json!({"path": laptop.path("private/key")})),
            "PRIVATE-MARKER"
        );
    }
    laptop.write("project/inner/README", "");
    let mut inner = laptop.start_entry(".claude.json", "project/inner", STATELESS);
    let log = inner.call("git__git_log", json!({"repo_path": project}));
    assert_lacks!(log.complaint(), "Add a file");
    assert_eq!(laptop.sidecars().len(), 1);
    let commits = picket.audit("--tool git_commit", 3);
    assert!(commits.iter().all(|row| row["caller"] == "bob@example.com"));
}
