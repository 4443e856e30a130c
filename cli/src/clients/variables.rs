//! Each client's way of writing a variable, and the values of those that name folders.

use std::path::{MAIN_SEPARATOR, Path, is_separator};
use std::sync::LazyLock;

use picket_proto::policy::USER_HOME;
use regex::{Captures, Regex, Replacer};

use super::ConfiguredServer;
use super::secrets::is_secret;

type Pattern = LazyLock<Option<Regex>>;

/// The variables that stand for the project that a window has open.
pub const PROJECT_VARIABLES: [&str; 3] = ["workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"];

#[derive(Clone, Copy)]
pub enum Dialect {
    /// `${NAME}` and `${env:NAME}`.
    Usual,
    /// `$NAME` too.
    Gemini,
    /// `{env:NAME}` and `{file:PATH}`.
    Opencode,
}

fn replace(pattern: &Pattern, text: &str, with: impl Replacer) -> String {
    match &**pattern {
        Some(pattern) => pattern.replace_all(text, with).into(),
        None => text.into(),
    }
}

/// Writes each of a server's variables in the usual way.
pub fn respell(server: &mut ConfiguredServer, dialect: Dialect) {
    static UNBRACED: Pattern = LazyLock::new(|| Regex::new(r"\$([A-Za-z_]\w*)").ok());
    static OPENCODE: Pattern = LazyLock::new(|| Regex::new(r"\$?\{((?:env|file):[^}]+)\}").ok());
    // In any file, such a value is meant as a variable. It is never a secret that works.
    static WHOLE_VALUE: Pattern =
        LazyLock::new(|| Regex::new(r"^(Bearer )?(?:\$([A-Z_][A-Z0-9_]*)|%([A-Z_][A-Z0-9_]*)%)$").ok());

    for value in server.env.values_mut().chain(server.headers.values_mut()) {
        *value = replace(&WHOLE_VALUE, value, "${1}$${${2}${3}}");
    }
    let pattern = match dialect {
        Dialect::Usual => return,
        Dialect::Gemini => &UNBRACED,
        Dialect::Opencode => &OPENCODE,
    };
    let values = server.env.values_mut().chain(server.headers.values_mut());
    for text in values
        .chain(&mut server.command)
        .chain(&mut server.url)
        .chain(&mut server.cwd)
    {
        *text = replace(pattern, text, "$${${1}}");
    }
}

/// Fills in the variables that name folders, and harmless defaults. The environment is never read: an untrusted
/// file could name any secret in it.
pub fn expand(text: &str, project: Option<&Path>) -> String {
    static VARIABLE: Pattern = LazyLock::new(|| Regex::new(r"\$\{(?:env:)?([\w/]+)(?::-([^}$]*))?\}").ok());
    replace(&VARIABLE, text, |found: &Captures<'_>| {
        let group = |index| found.get(index).map(|group| group.as_str().to_owned());
        let whole = group(0);
        let name = group(1);
        let default = group(2);
        let known = match name.as_deref().unwrap_or_default() {
            name if PROJECT_VARIABLES.contains(&name) => project.map(|folder| folder.display().to_string()),
            "workspaceFolderBasename" => project.and_then(Path::file_name).map(|name| name.display().to_string()),
            "userHome" | "HOME" | "USERPROFILE" => std::env::home_dir().map(|home| home.display().to_string()),
            "pathSeparator" | "/" => Some("/".into()),
            name => default.filter(|_| !is_secret(name, "unknown")),
        };
        known.or(whole).unwrap_or_default()
    })
}

pub fn expand_tilde(path: &str) -> String {
    match (Path::new(path).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest).display().to_string(),
        _ => path.into(),
    }
}

/// Writes `variable` in place of `folder`, wherever a path starts with that.
pub fn with_variable(text: &str, folder: &Path, variable: &str) -> String {
    const SEPARATORS: [char; 3] = ['=', ':', ','];
    if folder.parent().is_none() {
        return text.into();
    }
    let folder = folder.display().to_string();
    let folder = folder.trim_end_matches(is_separator);
    let mut written = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once(folder) {
        written += before;
        let starts_path = written.is_empty() || written.ends_with(SEPARATORS);
        let (inner, others) = after.split_at(after.find(SEPARATORS).unwrap_or(after.len()));
        if starts_path && (inner.is_empty() || inner.starts_with(is_separator)) {
            written += variable;
            written += &inner.replace(MAIN_SEPARATOR, "/");
            rest = others;
        } else {
            written += folder;
            rest = after;
        }
    }
    written + rest
}

/// Writes each path in this user's home folder so that it means each person's own.
pub fn with_home_variable(text: &str) -> String {
    match std::env::home_dir() {
        Some(home) => with_variable(text, &home, USER_HOME),
        None => text.into(),
    }
}
