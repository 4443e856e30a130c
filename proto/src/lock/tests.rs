use serde_json::{Value, json};

use super::*;

fn npm_lock(change: impl FnOnce(&mut Value)) -> Result<Lock, BadLock> {
    let mut packages = json!({
        "": {"dependencies": {"@a/top": "1.0.0"}},
        "node_modules/@a/top": {
            "version": "1.0.0", "integrity": "sha512-AA==", "hasShrinkwrap": true, "bin": {"run": "dist/run.js"},
            "dependencies": {"dep": "npm:@b/other@^2"},
        },
        "node_modules/@a/top/node_modules/inner": {"version": "3.0.0", "inBundle": true},
        "node_modules/dep": {"name": "@b/other", "version": "2.0.0", "integrity": "sha512-BB==", "hasInstallScript": true},
    });
    change(&mut packages);
    NpmLock::read("@a/top", &json!({"packages": packages}).to_string())
}

fn requirements() -> String {
    let hash = "a".repeat(64);
    format!(
        "dep==2.0 ; sys_platform == 'win32' \\\n    --hash=sha256:{hash}\nmy-top==1.0 \\\n    --hash=sha256:{hash}\n"
    )
}

#[test]
fn an_npm_lock_keeps_digests_and_programs_and_drops_a_packages_own_lock() {
    let lock = npm_lock(|_| {}).unwrap();
    assert_eq!(Lock::parse(&lock.to_definition().unwrap().text).as_ref(), Ok(&lock));
    assert_eq!(lock.with_install_scripts(), ["dep"]);
    assert!(lock.summary().contains("dep (which is @b/other) 2.0.0 sha512-BB=="));
    let Contents::Npm(npm) = &lock.contents else { panic!() };
    assert!(!npm.file("@a/top", "1.0.0").contains("hasShrinkwrap"));
    let programs = ["@a/top", "run", "sh"].map(|name| npm.program("@a/top", name));
    let file = Some("node_modules/@a/top/dist/run.js".to_owned());
    assert_eq!(programs, [file.clone(), file, None]);
}

#[test]
fn an_npm_package_from_anywhere_but_the_registry_or_with_a_weak_digest_is_refused() {
    for (key, value) in [
        ("resolved", json!("https://example.com/dep.tgz")),
        ("integrity", json!("sha1-AA==")),
        ("integrity", json!("sha512-AA== sha1-AA==")),
        ("integrity", Value::Null),
        ("inBundle", json!(true)),
        ("version", json!("git+ssh://example.com/dep")),
        ("name", json!("../dep")),
        ("dependencies", json!({"x": "owner/repository"})),
        ("optionalDependencies", json!({"x": "file:../x"})),
        ("peerDependencies", json!({"x": "npm:x@https://example.com/x"})),
    ] {
        let lock = npm_lock(|packages| packages["node_modules/dep"][key] = value);
        assert!(lock.unwrap_err().0.starts_with("package dep "), "{key}");
    }
    for folder in ["../x", "node_modules/../x", "node_modules/dep/lib", "x"] {
        let lock = npm_lock(|packages| packages[folder] = packages["node_modules/dep"].clone());
        assert!(lock.is_err(), "{folder}");
    }
}

#[test]
fn requirements_are_written_as_they_were_read_and_only_a_registrys_pass() {
    let lock = PypiLock::read("My_Top", "3.10", &requirements().replace('\n', "\r\n")).unwrap();
    let Contents::Pypi(pypi) = &lock.contents else { panic!() };
    assert_eq!((lock.version.as_str(), pypi.file()), ("1.0", requirements()));
    for other in [
        "dep @ https://example.com/dep.whl",
        "-e ./dep",
        "--index-url https://example.com",
        "dep==2.0 ; os_name == 'a' --no-binary dep",
        "unhashed==1\ndep==2.0",
    ] {
        let text = requirements().replace("dep==2.0", other);
        assert!(PypiLock::read("my-top", "3.10", &text).is_err(), "{other}");
    }
}

#[test]
fn no_damage_to_requirements_puts_an_option_or_a_place_in_the_file() {
    let pieces = [
        " ", "\n", "\\", "-r x", " --x", "@", "/", ":", ";", "#", "\r", "$", "==", "1",
    ];
    let mut accepted = 0;
    for seed in 0..2000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut text = requirements();
        for _ in 0..rng.u8(1..3) {
            text.insert_str(rng.usize(..text.len()), pieces[rng.usize(..pieces.len())]);
        }
        let Ok(lock) = PypiLock::read("my-top", "3.10", &text) else {
            continue;
        };
        let Contents::Pypi(pypi) = &lock.contents else { panic!() };
        accepted += 1;
        for word in pypi.file().split_whitespace() {
            let is_plain = !word.starts_with('-') && !word.contains(['/', '@', ':', '$', '#']);
            assert!(is_plain || word.starts_with("--hash=sha256:"), "{text}");
        }
    }
    assert!(accepted > 20);
}
