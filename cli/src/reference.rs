//! Tests that the manual's list of commands, and each release's flags, agree with the parser.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use clap::{Arg, Command, CommandFactory};

fn repository_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(name)
}

/// Each command that can be run, with the words that lead to it.
fn runnable_commands(command: &Command, before: &str) -> Vec<(String, Command)> {
    let words = format!("{before} {}", command.get_name()).trim().to_owned();
    let mut found = Vec::new();
    if !command.is_subcommand_required_set() {
        found.push((words.clone(), command.clone()));
    }
    for subcommand in command.get_subcommands() {
        if subcommand.get_name() != "help" && !subcommand.is_hide_set() {
            found.extend(runnable_commands(subcommand, &words));
        }
    }
    found
}

fn commands() -> Vec<(String, Command)> {
    let mut root = crate::args::Cli::command();
    root.build();
    runnable_commands(&root, "")
}

fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command
        .get_arguments()
        .filter(|argument| !argument.is_hide_set() && argument.get_id() != "help")
}

fn defaults(argument: &Arg) -> Option<String> {
    let values: Vec<_> = argument
        .get_default_values()
        .iter()
        .map(|value| value.to_string_lossy())
        .collect();
    if argument.get_action().takes_values() && !values.is_empty() {
        Some(values.join(","))
    } else {
        None
    }
}

fn describe(argument: &Arg) -> Option<String> {
    let notes = [
        argument
            .get_help()
            .map(|help| help.to_string().replace(" [default: ", ". Default: ").replace(']', "")),
        defaults(argument).map(|value| format!("Default: `{value}`")),
        argument.get_env().map(|name| format!("Or `{}`", name.display())),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    let is_common = ["dir", "json"].contains(&argument.get_id().as_str());
    assert!(
        argument.is_positional() || !notes.is_empty(),
        "{argument} has no description"
    );
    let short = argument
        .get_short()
        .map(|short| format!("`-{short}`, "))
        .unwrap_or_default();
    if is_common || notes.is_empty() {
        return None;
    }
    Some(format!("- {short}`{argument}`: {}\n", notes.join(". ")))
}

#[test]
fn the_manuals_list_of_commands_is_the_parsers_own() {
    let mut page = "# Commands\n\nGenerated from `picket --help`. Each takes `--dir DIR` or `PICKET_DIR`, for \
        the files of `up` and `serve`. With `--json`, one prints a JSON object a line.\n`picket-sidecar` takes \
        the flags of [`picket sidecar`](#picket-sidecar).\n"
        .to_owned();
    for (words, command) in commands() {
        let needed = arguments(&command).filter(|argument| argument.is_positional() || argument.is_required_set());
        let json = if arguments(&command).any(|argument| argument.get_id() == "json") {
            " [--json]"
        } else {
            ""
        };
        let usage: String = needed.map(|argument| format!(" {argument}")).collect();
        page += &format!(
            "\n## {words}\n\n`{words}{usage}{json}`: {}.\n",
            command.get_about().unwrap()
        );
        let notes: String = arguments(&command).filter_map(describe).collect();
        if !notes.is_empty() {
            page += &format!("\n{notes}");
        }
    }
    if std::env::var_os("REGENERATE").is_some() {
        fs::write(repository_path("docs/commands.md"), &page).unwrap();
    }
    let is_current = fs::read_to_string(repository_path("docs/commands.md")).unwrap() == page;
    assert!(
        is_current,
        "docs/commands.md is out of date; run this test with REGENERATE=1"
    );
}

/// A line for everything that a script can rely on.
fn promises() -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for (words, command) in commands() {
        let needed = arguments(&command).filter(|argument| argument.is_required_set());
        let name = |argument: &Arg| {
            argument.get_long().map_or_else(
                || format!("#{}", argument.get_index().unwrap()),
                |long| format!("--{long}"),
            )
        };
        lines.insert(needed.fold(words.clone(), |line, argument| {
            format!("{line} needs {}", name(argument))
        }));
        for argument in arguments(&command).filter(|argument| argument.get_id() != "dir" || words == "picket up") {
            let name = name(argument);
            let value = if argument.get_action().takes_values() { "=" } else { "" };
            let values = argument
                .get_possible_values()
                .into_iter()
                .map(|possible| format!(" can be {}", possible.get_name()));
            let more = [
                Some(value.to_owned()),
                argument.get_short().map(|short| format!(" is -{short}")),
                argument.get_env().map(|name| format!(" is ${}", name.display())),
                defaults(argument).map(|value| format!(" defaults to {value}")),
            ];
            let values = values.filter(|_| !value.is_empty());
            lines.extend(
                more.into_iter()
                    .flatten()
                    .chain(values)
                    .map(|fact| format!("{words} {name}{fact}")),
            );
        }
    }
    lines
}

/// What has been changed on purpose. CHANGELOG.md has the upgrade step.
const CHANGED: [&str; 2] = [
    "picket serve --otlp-endpoint is $OTEL_EXPORTER_OTLP_ENDPOINT",
    "picket sidecar --otlp-endpoint is $OTEL_EXPORTER_OTLP_ENDPOINT",
];

#[test]
fn each_releases_commands_flags_and_variables_are_still_taken() {
    let promises = promises();
    let releases = fs::read_dir(repository_path("e2e/releases")).unwrap();
    let read =
        |release: std::io::Result<fs::DirEntry>| fs::read_to_string(release.unwrap().path().join("commands.txt"));
    let promised: String = releases.map(|release| read(release).unwrap()).collect();
    assert!(!promised.is_empty());
    assert_eq!(
        promised
            .lines()
            .filter(|line| !promises.contains(*line))
            .collect::<Vec<_>>(),
        CHANGED
    );
}

#[test]
#[ignore = "writes this version's samples"]
fn make_samples() {
    let lines: String = promises().into_iter().map(|line| line + "\n").collect();
    fs::write(
        repository_path("e2e/releases")
            .join(env!("CARGO_PKG_VERSION"))
            .join("commands.txt"),
        lines,
    )
    .unwrap();
}
