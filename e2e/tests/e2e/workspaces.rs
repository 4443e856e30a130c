//! `${workspaceFolder}`: one entry, and a folder for each window.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::own_files::{run, shell, with_shell};
use crate::*;

/// A client whose only root is this folder.
pub fn in_folder(client: Client, folder: &Path) -> Client {
    let roots = json!({"roots": [{"uri": format!("file://{}", folder.display())}]});
    client.offering(json!({"roots": {}})).answering(move |_| roots.clone())
}

fn entry() -> Value {
    let more = json!({
        "env": {"GIVEN": "${workspaceFolder}/x"},
        "cwd": "${workspaceFolder}",
        "sandbox": {"write": ["${workspaceFolder}"]},
    });
    merged(shell(""), more)
}

#[test]
fn each_window_has_its_own_folder_and_no_other() {
    let picket = with_shell(entry()).approved();
    let projects = [(); 2].map(|()| TempDir::new().unwrap());
    let [one, other] = projects.each_ref().map(TempDir::path);
    fs::write(one.join("a"), "ONE").unwrap();
    fs::write(other.join("a"), "OTHER").unwrap();
    let code = format!("echo $GIVEN; cat a {}/a {}/a", one.display(), other.display());
    for revision in ERAS {
        for (folder, text) in [(one, "ONE"), (other, "OTHER")] {
            let client = in_folder(picket.client(revision), folder);
            assert_eq!(client.names(), ["s__run"]);
            assert_eq!(run(&client, &code), format!("{}/x\n{text}{text}", folder.display()));
        }
    }

    picket.write("caller", picket.text("mcp_token"));
    let mut command = peers::command(&picket.sidecar_words("piped"));
    command.args(["--stdio", "--allow-commands", "--caller-token-file"]);
    let mut piped = Piped::start(command.arg(picket.path("caller")).current_dir(other), STATELESS);
    assert_eq!(piped.call("s__run", json!({"code": "cat a"})).text(), "OTHER");
}

#[test]
fn a_client_with_no_folder_or_too_wide_a_one_sees_the_tools_and_is_told_why_they_do_not_run() {
    let outer = TempDir::new().unwrap();
    let home = outer.path().join("home");
    fs::create_dir_all(home.join("${SECRET}")).unwrap();
    std::os::unix::fs::symlink(&home, outer.path().join("link")).unwrap();
    let read_only = merged(shell(""), json!({"sandbox": {"read": ["${workspaceFolder}"]}}));
    let picket = with_shell(read_only).env("HOME", home.display()).approved();
    let refusal = |client: Client| {
        assert_eq!(client.names(), ["s__run"]);
        let reply = client.call("s__run", json!({"code": ":"}));
        reply.complaint().to_owned()
    };
    for revision in ERAS {
        assert_has!(refusal(picket.client(revision)), "this client has given none");
    }
    for (folder, cause) in [
        ("/".into(), "the whole disk"),
        (home.clone(), "the whole home folder"),
        (outer.path().into(), "the whole home folder"),
        (outer.path().join("link"), "the whole home folder"),
        (picket.path("home/sidecar"), "Picket's own files"),
        (home.join("missing"), "is not a folder"),
        (home.join("${SECRET}"), "cannot be passed on"),
    ] {
        assert_has!(refusal(in_folder(picket.client(HANDSHAKE), &folder)), cause);
    }
}

#[test]
fn a_server_that_needs_a_real_project_is_reviewed_in_one() {
    let picket = with_shell(merged(entry(), shell("[ -e settings ] || exit"))).up();
    assert_has!(picket.run("server approve s --yes").failure(), "its process ended");
    picket.write("project/settings", "");
    picket.cli("server approve s --yes --workspace project");
    let client = in_folder(picket.client(STATELESS), &picket.path("project"));
    assert_eq!(run(&client, "ls"), "settings");
}

#[test]
fn a_first_call_waits_for_the_roots_that_its_server_has_asked_for() {
    let [project, spare] = [(); 2].map(|()| TempDir::new().unwrap());
    let files = merged(
        peers::server("filesystem", spare.path()),
        json!({"requests": ["roots"]}),
    );
    let picket = Registry::default().entry("files", files).approved();
    let client = in_folder(picket.client(HANDSHAKE), project.path());
    let mut stream = client.listen(&[]);
    std::thread::scope(|threads| {
        let call = threads.spawn(|| client.call("files__list_allowed_directories", json!({})));
        let request = stream.next_of("roots/list");
        // A client that is slower than the sidecar's first reading of the server.
        std::thread::sleep(std::time::Duration::from_millis(500));
        client.send(json!({"id": request["id"], "result": client.answer(&request)}));
        assert_has!(call.join().unwrap().text(), project.path().to_str().unwrap());
    });
}
