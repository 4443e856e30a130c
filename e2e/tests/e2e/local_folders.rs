//! A command's working folder, and the home folder of whoever runs it.

use std::os::unix::fs::PermissionsExt;

use crate::own_files::{run, shell, with_shell};
use crate::*;

/// The entry of a shell that is started by a script in `project`, in the home folder of each of two people.
fn in_project(more: Value) -> (Picket, [tempfile::TempDir; 2]) {
    let homes = [(); 2].map(|()| tempfile::TempDir::new().unwrap());
    for home in &homes {
        let script = home.path().join("project/bin/start");
        std::fs::create_dir_all(script.parent().unwrap()).unwrap();
        std::fs::write(
            &script,
            format!(
                "#!/bin/bash\n{}",
                shell("export GIVEN=$1")["command"][2].as_str().unwrap()
            ),
        )
        .unwrap();
        std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755)).unwrap();
        std::fs::write(home.path().join("private"), "HOME-MARKER").unwrap();
    }
    let spec = json!({
        "command": ["bin/start", "--data=${userHome}/data"],
        "env": {"NOTES": "${userHome}/notes"},
        "cwd": "${userHome}/project",
    });
    let picket = with_shell(merged(spec, more))
        .env("HOME", homes[0].path().display())
        .up();
    Ran::of(
        picket
            .command()
            .env("HOME", homes[0].path())
            .args(["server", "approve", "s", "--yes"]),
    )
    .success();
    (picket, homes)
}

#[test]
fn one_entry_runs_in_each_persons_own_folders_with_or_without_a_sandbox() {
    for (more, sees_home) in [
        (json!({}), true),
        (json!({"sandbox": {"write": ["${userHome}/project"]}}), false),
    ] {
        let (picket, homes) = in_project(more);
        let other = picket.sidecar(
            "other",
            &format!("export HOME={}", homes[1].path().display()),
            &["--allow-commands"],
        );
        for (client, home) in [picket.client(STATELESS), other.client(STATELESS)].iter().zip(&homes) {
            let said = run(client, "echo $PWD $GIVEN $NOTES > said; cat ../private");
            let home = home.path().display();
            assert_eq!(
                std::fs::read_to_string(format!("{home}/project/said")).unwrap(),
                format!("{home}/project --data={home}/data {home}/notes\n")
            );
            assert_eq!(said.contains("HOME-MARKER"), sees_home, "{said}");
        }
    }
}

#[test]
fn a_working_folder_is_part_of_the_approval_and_a_bad_one_is_named() {
    let mut picket = with_shell(merged(shell(""), json!({"cwd": "/usr"}))).approved();
    assert_has!(picket.cli("server show s"), "Working folder", "/usr");
    for (cwd, cause) in [
        (json!("/no/such/folder"), "cannot start in its `cwd`, /no/such/folder"),
        (json!(picket.path("home/sidecar")), "cannot start in its `cwd`"),
    ] {
        picket.apply(|registry| registry.entry("s", merged(shell(""), json!({"cwd": cwd}))));
        assert_eq!(picket.rows("server list")[0]["state"], "changed");
        assert_has!(picket.run("server approve s --yes").failure(), cause);
    }
    for (more, cause) in [
        (json!({"cwd": "project"}), "must be an absolute path"),
        (json!({"cwd": "${userHome}/../other"}), "no `..`"),
        (
            json!({"cwd": "/srv", "sandbox": {}}),
            "must lie in a folder that its sandbox",
        ),
    ] {
        let registry = with_shell(merged(shell(""), more));
        assert_has!(picket.administrator().apply(registry.text()).failure(), cause);
    }
}

#[test]
fn a_grant_that_reaches_a_package_only_on_this_machine_keeps_it_from_starting() {
    let home = tempfile::TempDir::new().unwrap();
    let tools = home.path().join("tools");
    std::fs::create_dir(&tools).unwrap();
    std::fs::write(tools.join("start"), shell("")["command"][2].as_str().unwrap()).unwrap();
    let mut picket = Registry::default().up();
    let digest = picket.cli(&format!("digest {}", tools.display()));
    let spec = json!({
        "command": ["bash", "${userHome}/tools/start"],
        "package": {"name": "tools", "version": "1", "path": "${userHome}/tools", "digest": digest.trim()},
        "sandbox": {"write": [tools]},
    });
    picket.apply(|registry| registry.entry("s", spec));
    let mut command = picket.command();
    let approval = Ran::of(
        command
            .env("HOME", home.path())
            .args(["server", "approve", "s", "--yes"]),
    );
    assert_has!(approval.failure(), "its sandbox would let it change its package");
}
