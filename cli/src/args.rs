//! The command line: every top-level command, and the flags that they share.

use std::io::Write;
use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};

use crate::{clients, commands, doctor, kubernetes, lab, laptop, login, reader, screen, up};

const REMOTE_HELP: &str = "To use a control plane on another machine:
  PICKET_API_URL  Its REST API
  PICKET_TOKEN    Your token, unless you have run `picket login`
  PICKET_API_CA   A PEM file of the certificates to trust, for a private CA";

/// Run MCP servers that you do not fully trust
#[derive(Parser)]
#[command(version, name = "picket", after_help = REMOTE_HELP)]
pub struct Cli {
    /// Where `up` and `serve` keep their files, and other commands find them [default: ~/.picket]
    #[arg(long, global = true, env = "PICKET_DIR", value_name = "DIR", display_order = 900)]
    pub dir: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run Postgres, the control plane and one sidecar on this machine
    Up(up::Options),
    /// Run the control plane alone
    Serve(Box<picket_control_plane::Options>),
    /// Run a sidecar alone
    Sidecar(Box<picket_sidecar::Options>),
    /// Read servers for reviewers whose own machines cannot, as for the console
    Reader(reader::Options),
    /// Add the sidecar to the pods of a Kubernetes manifest, as the webhook would
    Inject(kubernetes::Inject),
    /// What the Helm chart is made of
    #[command(subcommand)]
    Kube(kubernetes::Command),
    #[command(flatten)]
    Operate(commands::Command),
    /// Sign in to the control plane, or to a server that your agents are to use as you
    Login(login::Options),
    /// End a sign-in, and drop its tokens
    Logout(login::Options),
    /// Show publishers, and prove, attest or revoke them
    #[command(subcommand)]
    Publisher(commands::publisher::Command),
    /// Turn MCP clients' settings, or a server.json, into a registry file
    Import(clients::import::Options),
    /// Point an MCP client at the sidecar, keeping a backup of its settings
    Connect(clients::connect::Options),
    /// Sign in, put this machine under your company's Picket, and point your MCP clients at it; run it again to renew
    Join(laptop::join::Options),
    /// Undo `picket join`
    Leave(laptop::leave::Options),
    /// Say whether this machine is guarded, and why a server is missing; fails if calls are refused
    Status(laptop::status::Options),
    /// Carry a client's standard input and output to this machine's sidecar; `picket join` sets clients to run it
    Shim(laptop::shim::Options),
    /// Run this machine's sidecar; `picket join` installs it as a service
    Service(laptop::service::Options),
    /// Show the servers that joined machines reach without Picket, and start an intake
    #[command(subcommand)]
    Direct(laptop::direct::Command),
    /// Print the digest of an installed package, for a server's `package`
    Digest { path: PathBuf },
    /// Look for planted instructions in saved tools/list results; fails if any is refused
    Screen(screen::Options),
    /// Watch everyday requests go through the defences that you choose, in a Picket of their own
    Tour(lab::tour::Options),
    /// Run the OWASP MCP Top 10, each with its defence on and with all off; fails unless all hold
    Cases(lab::cases::Options),
    /// Check Postgres, ports, sandboxes, the control plane and the clock, and say what to fix; fails if any is wrong
    Doctor(doctor::Options),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Run one of the example MCP servers
    Example(picket_examples::Options),
}

/// `picket completions`.
pub fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "picket", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
