//! The two ways to install, each run where the source cannot be seen.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use picket_e2e::process::{self, Signal};
use tempfile::TempDir;

use crate::*;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs `up`, its console, `tour` and `cases` with the `picket` under `prefix`, while `sources` are empty.
fn works_without(sources: &[PathBuf], prefix: &Path) {
    let (dir, hidden) = (
        TempDir::new().unwrap(),
        sources.iter().flat_map(|path| ["--tmpfs".as_ref(), path.as_path()]),
    );
    let home = dir.path().join("home");
    let installed = || {
        let mut command = Command::new("bwrap");
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("PICKET_DIR", &home)
            .current_dir(prefix);
        command
            .args(["--die-with-parent", "--dev-bind", "/", "/"])
            .args(hidden.clone())
            .arg(prefix.join("bin/picket"));
        command
    };

    let picket = Picket::start(dir, |up| {
        let mut own = installed();
        own.args(up.get_args());
        *up = own;
    });
    assert_has!(
        picket.client(STATELESS).call("cmdb__health_check", json!({})).text(),
        "[REDACTED"
    );
    picket.audit("--server cmdb", 1);
    let style = Client::builder()
        .build()
        .unwrap()
        .get(format!("{}/console/console.css", picket.text("api_url")));
    let style = RUNTIME.block_on(async { style.send().await?.error_for_status()?.text().await });
    assert_has!(style.unwrap(), ":root {");
    // bubblewrap passes no signal on.
    process::signal(process::descendants(picket.up.pid())[0], Signal::SIGTERM);
    until("it has stopped", || !process::is_alive(picket.up.pid()));

    assert_has!(Ran::of(installed().arg("tour")).success(), "refused (egress)");
    assert_eq!(
        Ran::of(installed().args(["cases", "--json"])).success().lines().count(),
        11
    );
}

#[test]
fn the_archive_runs_by_itself_and_comes_with_completions_checksums_an_sbom_and_the_chart() {
    let (dist, prefix) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let run = |program: &Path, words: &[&str]| Ran::of(Command::new(program).args(words).current_dir(&dist)).success();
    run(
        &peers::installed("scripts/release"),
        &[program("picket").parent().unwrap().to_str().unwrap(), "."],
    );

    let name = format!("picket-{VERSION}-{}-linux", std::env::consts::ARCH);
    let [sbom, archive, chart] = [
        format!("{name}.cdx.json"),
        format!("{name}.tar.gz"),
        format!("picket-{VERSION}.tgz"),
    ];
    assert_eq!(
        run("sha256sum".as_ref(), &["-c", "SHA256SUMS"]),
        format!("{sbom}: OK\n{archive}: OK\n{chart}: OK\n")
    );
    let sbom: Value = fs::read_to_string(dist.path().join(sbom)).unwrap().parse().unwrap();
    assert_eq!(sbom["bomFormat"], "CycloneDX");
    assert_has!(sbom["components"], "pkg:cargo/rustls@", "pkg:cargo/cedar-policy@");
    let rendered = run(
        &peers::installed("target/peers/release/bin/helm"),
        &["template", &chart],
    );
    assert_has!(rendered, "kind: CustomResourceDefinition", format!(":{VERSION}"));

    run(
        "tar".as_ref(),
        &[
            "-xzf",
            &archive,
            "--strip-components",
            "1",
            "-C",
            prefix.path().to_str().unwrap(),
        ],
    );
    for (file, text) in [
        ("bash-completion/completions/picket", "complete -F _picket"),
        ("zsh/site-functions/_picket", "#compdef picket"),
        ("fish/vendor_completions.d/picket.fish", "complete -c picket"),
        ("doc/picket/docs/quick-start.md", "picket up"),
    ] {
        assert_has!(
            fs::read_to_string(prefix.path().join("share").join(file)).unwrap(),
            text
        );
    }
    assert_has!(run(&prefix.path().join("bin/picket-sidecar"), &["--version"]), VERSION);
    works_without(&[peers::installed("")], prefix.path());
}

/// Copies what this run's build has of other people's crates. Cargo uses only those with the features that it wants.
fn copy_built_dependencies(to: &Path) {
    for part in [".fingerprint", "build", "deps"] {
        let entries = fs::read_dir(program("picket").with_file_name(part)).unwrap();
        let is_foreign = |path: &PathBuf| {
            let name = path.file_name().unwrap().to_string_lossy();
            !name.contains("picket") && !name.starts_with("e2e-")
        };
        let foreign = entries.map(|entry| entry.unwrap().path()).filter(is_foreign);
        fs::create_dir_all(to.join(part)).unwrap();
        Ran::of(Command::new("cp").arg("-a").args(foreign).arg(to.join(part))).success();
    }
}

/// It installs the last commit. Built by itself, a package gets none of the features that only its neighbours ask for.
#[test]
#[ignore = "it builds Picket again; .ci/run runs it"]
fn cargo_install_from_a_git_url_gives_a_picket_that_runs_by_itself() {
    let (prefix, checkout) = (TempDir::new().unwrap(), peers::installed(""));
    let cargo_home =
        std::env::var_os("CARGO_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), PathBuf::from);
    let build = prefix.path().join("build");
    copy_built_dependencies(&build.join("debug"));
    let mut install = Command::new(env!("CARGO"));
    install.args([
        "install",
        "--locked",
        "--debug",
        "--git",
        &format!("file://{}", checkout.display()),
        "picket",
    ]);
    // In a build folder that it has used before, Cargo installs the earlier commit's program again.
    install
        .arg("--root")
        .arg(prefix.path())
        .arg("--target-dir")
        .arg(build)
        .env("CARGO_INCREMENTAL", "0");
    Ran::of(install.current_dir(&prefix)).success();
    works_without(&[checkout, cargo_home.join("git")], prefix.path());
}
