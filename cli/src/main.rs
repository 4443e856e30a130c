//! `picket`, the one program that a person installs.
//!
//! A module imports only from the lines below its own:
//!
//! ```text
//! args
//! up, serve
//! lab, laptop
//! clients, commands, doctor, kubernetes, login, reader, screen
//! local, reading, sign_in
//! browser, own_files, rollout, secret_flags
//! api
//! home, input, output, reason, relative_time
//! ```

mod api;
mod args;
mod browser;
mod clients;
mod commands;
mod doctor;
mod home;
mod input;
mod kubernetes;
mod lab;
mod laptop;
mod local;
mod login;
mod output;
mod own_files;
mod reader;
mod reading;
mod reason;
#[cfg(test)]
mod reference;
mod relative_time;
mod rollout;
mod screen;
mod secret_flags;
mod serve;
mod sign_in;
mod up;

use std::process::ExitCode;

use clap::Parser;

use crate::api::Api;
use crate::args::{Cli, Command};
use crate::home::Home;

fn main() -> ExitCode {
    picket_sidecar::program::run("picket", dispatch)
}

fn dispatch() -> anyhow::Result<()> {
    let Cli { dir, command } = Cli::parse();
    if matches!(command, Command::Up(_) | Command::Serve(_)) {
        secret_flags::move_to_environment()?;
    }
    match command {
        Command::Up(options) => block_on(up::run(&Home::at(dir)?, options)),
        Command::Serve(options) => block_on(serve::run(&Home::at(dir)?, *options)),
        Command::Sidecar(options) => picket_sidecar::main(*options),
        Command::Reader(options) => block_on(reader::run(&Api::find(&Home::at(dir)?)?, options)),
        Command::Inject(options) => kubernetes::inject(options),
        Command::Kube(command) => block_on(command.run()),
        Command::Operate(command) => block_on(operate(command, &Api::find(&Home::at(dir)?)?)),
        Command::Login(options) => block_on(login::login(&Home::at(dir)?, options)),
        Command::Logout(options) => block_on(login::logout(&Home::at(dir)?, options)),
        Command::Publisher(command) => block_on(command.run(&Home::at(dir)?)),
        Command::Import(options) => block_on(clients::import::run(&Home::at(dir)?, options)),
        Command::Connect(options) => block_on(clients::connect::run(&Home::at(dir)?, options)),
        Command::Join(options) => block_on(laptop::join::run(&Home::at(dir)?, options)),
        Command::Leave(options) => block_on(laptop::leave::run(&Home::at(dir)?, options)),
        Command::Status(options) => block_on(laptop::status::run(&Home::at(dir)?, options)),
        Command::Shim(options) => block_on(laptop::shim::run(&Home::at(dir)?, options)),
        Command::Service(options) => laptop::service::run(&Home::at(dir)?, options),
        Command::Direct(command) => block_on(command.run(&Api::find(&Home::at(dir)?)?)),
        Command::Digest { path } => commands::digest::run(&path),
        Command::Screen(options) => screen::run(&options),
        Command::Tour(options) => block_on(lab::tour::run(options)),
        Command::Cases(options) => block_on(lab::cases::run(options)),
        Command::Doctor(options) => block_on(doctor::run(&Home::at(dir)?, options)),
        Command::Completions { shell } => args::print_completions(shell),
        Command::Example(options) => block_on(picket_examples::serve(options)),
    }
}

/// Runs a command that uses the REST API. If parsing a time such as `--since 2h` used this machine's clock, the
/// arguments are parsed again once the registry's time is known.
async fn operate(command: commands::Command, api: &Api) -> anyhow::Result<()> {
    if picket_control_plane::clock::has_guessed()
        && api.sync_time().await.is_ok()
        && let Command::Operate(command) = Cli::parse().command
    {
        return command.run(api).await;
    }
    command.run(api).await
}

fn block_on(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    // Do not wait for blocking tasks: a read of standard input cannot be interrupted.
    runtime.shutdown_background();
    result
}
