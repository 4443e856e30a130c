//! The table of the MCP clients that Picket knows: where each keeps its settings, and how it writes a server there.

use std::path::{Path, PathBuf};

use picket_platform::desktop;
use picket_proto::words::expected_one_of;
use strum::{VariantArray, VariantNames};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, VariantArray, VariantNames)]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = expected_one_of::<Self>)]
pub enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    #[strum(serialize = "vscode")]
    VsCode,
    Codex,
    Gemini,
    Windsurf,
    Zed,
    Opencode,
    Cline,
    Jetbrains,
}

/// The folder that a user's settings lie under.
#[derive(Clone, Copy)]
enum Base {
    Home,
    /// Where this system's desktop programs keep their settings.
    Apps,
    /// Where a program that is installed as this Windows package keeps them, if it is.
    Package(&'static str),
    /// `Apps` on Windows, and `XDG` on other systems.
    AppsOnWindows,
    /// The folder that a variable names, or else this one in the home folder.
    Variable(&'static str, &'static str),
}

const XDG: Base = Base::Variable("XDG_CONFIG_HOME", ".config");
const CLAUDE_VARIABLE: &str = "CLAUDE_CONFIG_DIR";

pub struct Layout {
    /// `connect` edits the first that exists, or else makes the first.
    user_files: &'static [(Base, &'static str)],
    pub project_files: &'static [&'static str],
    /// The key of its table of servers.
    pub table: &'static str,
    /// The `type` of a Streamable HTTP server, if it needs one.
    pub http_type: Option<&'static str>,
    pub url_key: &'static str,
    pub headers_key: &'static str,
    /// The key of a server's entry that lists tools which are switched off.
    pub disabled_tools_key: Option<&'static str>,
}

const USUAL: Layout = Layout {
    user_files: &[],
    project_files: &[],
    table: "mcpServers",
    http_type: None,
    url_key: "url",
    headers_key: "headers",
    disabled_tools_key: None,
};

impl Client {
    pub fn layout(self) -> Layout {
        match self {
            Self::ClaudeDesktop => Layout {
                user_files: &[
                    (
                        Base::Package("Claude_pzs8sxrjxfjjc"),
                        "Claude/claude_desktop_config.json",
                    ),
                    (Base::Apps, "Claude/claude_desktop_config.json"),
                ],
                ..USUAL
            },
            Self::ClaudeCode => Layout {
                user_files: &[(Base::Variable(CLAUDE_VARIABLE, ""), ".claude.json")],
                project_files: &[".mcp.json"],
                http_type: Some("http"),
                ..USUAL
            },
            Self::Cursor => Layout {
                user_files: &[(Base::Home, ".cursor/mcp.json")],
                project_files: &[".cursor/mcp.json"],
                ..USUAL
            },
            Self::VsCode => Layout {
                user_files: &[(Base::Apps, "Code/User/mcp.json")],
                project_files: &[".vscode/mcp.json"],
                table: "servers",
                http_type: Some("http"),
                ..USUAL
            },
            Self::Codex => Layout {
                user_files: &[(Base::Variable("CODEX_HOME", ".codex"), "config.toml")],
                project_files: &[".codex/config.toml"],
                table: "mcp_servers",
                headers_key: "http_headers",
                disabled_tools_key: Some("disabled_tools"),
                ..USUAL
            },
            Self::Gemini => Layout {
                user_files: &[(Base::Home, ".gemini/settings.json")],
                project_files: &[".gemini/settings.json"],
                url_key: "httpUrl",
                disabled_tools_key: Some("excludeTools"),
                ..USUAL
            },
            Self::Windsurf => Layout {
                user_files: &[
                    (Base::Home, ".codeium/windsurf/mcp_config.json"),
                    (Base::AppsOnWindows, "devin/mcp_config.json"),
                ],
                url_key: "serverUrl",
                disabled_tools_key: Some("disabledTools"),
                ..USUAL
            },
            Self::Zed => Layout {
                user_files: &[(Base::AppsOnWindows, "zed/settings.json")],
                project_files: &[".zed/settings.json"],
                table: "context_servers",
                ..USUAL
            },
            Self::Opencode => Layout {
                user_files: &[(XDG, "opencode/opencode.json"), (XDG, "opencode/opencode.jsonc")],
                project_files: &["opencode.json", "opencode.jsonc"],
                table: "mcp",
                http_type: Some("remote"),
                ..USUAL
            },
            Self::Cline => Layout {
                user_files: &[
                    (Base::Home, ".cline/data/settings/cline_mcp_settings.json"),
                    (
                        Base::Apps,
                        "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
                    ),
                ],
                http_type: Some("streamableHttp"),
                ..USUAL
            },
            Self::Jetbrains => Layout {
                user_files: &[(Base::Home, ".junie/mcp/mcp.json")],
                project_files: &[".junie/mcp/mcp.json"],
                ..USUAL
            },
        }
    }

    pub fn user_files(self) -> Vec<PathBuf> {
        let files = self.layout().user_files.iter();
        files
            .filter_map(|(base, file)| Some(base.folder()?.join(file)))
            .collect()
    }

    /// The settings in the user's home folder.
    pub fn user_file(self) -> Option<PathBuf> {
        let files = self.user_files();
        files.iter().find(|file| file.exists()).or(files.first()).cloned()
    }
}

impl Base {
    fn folder(self) -> Option<PathBuf> {
        let home = std::env::home_dir()?;
        Some(match self {
            Self::Home => home,
            Self::Apps => desktop::settings_folder(&home),
            Self::Package(name) => desktop::package_settings_folder(&home, name)?,
            Self::AppsOnWindows if cfg!(windows) => Self::Apps.folder()?,
            Self::AppsOnWindows => XDG.folder()?,
            Self::Variable(name, default) => match std::env::var_os(name) {
                Some(folder) if !folder.is_empty() => folder.into(),
                _ => home.join(default),
            },
        })
    }
}

pub fn clients() -> impl Iterator<Item = Client> {
    <Client as VariantArray>::VARIANTS.iter().copied()
}

fn project_files() -> impl Iterator<Item = &'static Path> {
    clients()
        .flat_map(|client| client.layout().project_files)
        .map(Path::new)
}

/// The paths of every client's settings, the user's and the current folder's, whether or not they exist.
pub fn default_settings_files() -> Vec<PathBuf> {
    let users = clients().flat_map(Client::user_files);
    users.chain(project_files().map(PathBuf::from)).collect()
}

/// Whether this file holds settings for all of the user's projects.
pub fn is_user_file(path: &Path) -> bool {
    let Ok(real) = path.canonicalize() else { return false };
    clients()
        .flat_map(Client::user_files)
        .any(|file| file.canonicalize().is_ok_and(|file| file == real))
}

/// The project whose settings lie at this absolute path, if a client looks there.
pub fn project_of(path: &Path) -> Option<&Path> {
    let is_alike = |file: &&Path| match file.parent() {
        Some(folder) if folder != Path::new("") => path.parent().is_some_and(|parent| parent.ends_with(folder)),
        _ => path.ends_with(file),
    };
    let file = project_files().find(is_alike)?;
    path.ancestors().nth(file.components().count())
}

/// The files in which Claude Code keeps its rules about servers and tools.
pub fn claude_rule_files(project: &Path) -> Vec<PathBuf> {
    let users = Base::Variable(CLAUDE_VARIABLE, ".claude").folder();
    let mut files = Vec::from_iter(users.map(|folder| folder.join("settings.json")));
    files.extend([".claude/settings.json", ".claude/settings.local.json"].map(|file| project.join(file)));
    files
}
