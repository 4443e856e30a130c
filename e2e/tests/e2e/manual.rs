//! The manual agrees with the product.

use std::fs;
use std::process::Command;

use regex::Regex;

use crate::*;

fn read(path: &str) -> String {
    fs::read_to_string(peers::installed(path)).unwrap()
}

#[test]
fn the_list_of_routes_is_the_apis_own() {
    let api = Registry::default().up().administrator().get("/v1/openapi.json");
    let mut page = "# REST routes\n\nGenerated from `/v1/openapi.json`, which has the bodies and the answers. [Operators](operators.md) explains the roles.\n\n| Route | What it does | Roles |\n|---|---|---|\n".to_owned();
    for (path, methods) in api["paths"].as_object().unwrap() {
        for (method, route) in methods.as_object().unwrap() {
            let roles: Vec<_> = route["x-roles"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| it.as_str().unwrap())
                .collect();
            let roles = if roles.is_empty() {
                "needs no token".into()
            } else {
                let teams = if route["x-for-teams"] == true {
                    "; also in a team"
                } else {
                    ""
                };
                roles.join(", ") + teams
            };
            page += &format!(
                "| `{} {path}` | {} | {roles} |\n",
                method.to_uppercase(),
                route["summary"].as_str().unwrap()
            );
        }
    }
    if std::env::var_os("REGENERATE").is_some() {
        fs::write(peers::installed("docs").join("routes.md"), &page).unwrap();
    }
    assert!(
        read("docs/routes.md") == page,
        "docs/routes.md is out of date; run this test with REGENERATE=1"
    );
}

/// Runs a page's shell block that holds `words`, as pasted by the person who has started this Picket.
fn paste(picket: &Picket, page: &str, words: &str) -> String {
    let page = read(page);
    let block = page
        .split("```")
        .filter_map(|it| it.strip_prefix("sh\n"))
        .find(|it| it.contains(words))
        .unwrap();
    let path = format!("{}:/usr/bin:/bin", program("picket").parent().unwrap().display());
    let mut shell = Command::new("bash");
    shell
        .env_clear()
        .env("PATH", path)
        .env("HOME", picket.path(""))
        .current_dir(picket.path(""));
    Ran::of(shell.args(["-c", &format!("set -eo pipefail; ln -sfn home .picket; {block}")])).success()
}

#[test]
fn the_readmes_commands_do_what_their_comments_say() {
    let picket = Picket::start(tempfile::tempdir().unwrap(), |_| {});
    let said = paste(&picket, "README.md", "call()");
    assert_has!(
        said,
        "[REDACTED",
        "555 0143",
        "hostile",
        "(egress)",
        "(flow)",
        "(approvals)",
        "The trail is whole"
    );
    let received = picket.read("home/examples/reputation.jsonl");
    assert!(
        received.contains("203.0.113.9") && !received.contains("555-0143"),
        "{received}"
    );
}

#[test]
fn the_reference_has_every_key_of_the_registry() {
    fn keys(schema: &Value) -> Vec<String> {
        let own = schema["properties"].as_object().into_iter().flatten();
        let inner = ["items", "additionalProperties"]
            .into_iter()
            .filter_map(|key| schema.get(key));
        own.flat_map(|(key, schema)| [vec![key.clone()], keys(schema)].concat())
            .chain(inner.flat_map(keys))
            .collect()
    }
    let crds: Vec<Value> = serde_saphyr::from_multiple(&read("charts/picket/files/crds.yaml")).unwrap();
    let specs = crds
        .iter()
        .map(|it| &it["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
    let (all, page): (Vec<_>, _) = (
        specs.flat_map(keys).collect(),
        read("docs/registry.md") + &read("docs/identity.md"),
    );
    let missing: Vec<_> = all
        .iter()
        .filter(|key| !Regex::new(&format!(r"\b{key}\b")).unwrap().is_match(&page))
        .collect();
    assert!(all.len() > 50 && missing.is_empty(), "{missing:?}");
}

#[test]
fn each_control_names_a_test_and_each_test_exists() {
    let (page, test) = (read("docs/controls.md"), Regex::new(r"`(\w+)::(\w+)`").unwrap());
    for control in 1..=24 {
        let row = page
            .lines()
            .find(|line| line.starts_with(&format!("| {control} |")))
            .unwrap();
        assert!(test.is_match(row), "{row}");
    }
    for (_, [module, name]) in test.captures_iter(&page).map(|it| it.extract()) {
        assert_has!(
            read(&format!("e2e/tests/e2e/{module}.rs")),
            format!("#[test]\nfn {name}(")
        );
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^():#]*)#?([\w-]*)\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    let docs = ["docs", "docs/providers"]
        .into_iter()
        .flat_map(|dir| fs::read_dir(peers::installed(dir)).unwrap())
        .map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    for page in pages.chain(["README.md", "ARCHITECTURE.md"].map(peers::installed)) {
        for (whole, [path, heading]) in link
            .captures_iter(&fs::read_to_string(&page).unwrap())
            .map(|it| it.extract())
        {
            let target = if path.is_empty() {
                page.clone()
            } else {
                page.with_file_name(path)
            };
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(
                target.exists() && (heading.is_empty() || has_heading()),
                "{}: {whole}",
                page.display()
            );
        }
    }
}
