//! What `picket` says when nothing is running.
#![cfg(test)]

use std::process::Command;

fn complaint(arguments: &[&str]) -> String {
    let dir = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_picket"))
        .env_clear()
        .env("PICKET_DIR", dir.path())
        .args(arguments)
        .output()
        .unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_command_before_the_first_start_says_how_to_start() {
    assert!(complaint(&["server", "list"]).contains("run `picket up`"));
}

#[test]
fn a_routable_api_without_tls_does_not_start() {
    assert!(
        complaint(&["serve", "--database-url", "postgres://unused", "--api", "0.0.0.0:0"]).contains("give --tls-cert")
    );
}
