//! A process tree as a Unix process group, with a watchdog that stops the group when this process ends.

use std::io;
use std::process::Stdio;

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessGroup};
use tokio::process::{Child, Command};

use crate::shutdown::{Shutdown, Signal};

/// Waits for its input to close, which the kernel does even if this process is killed outright. Then it sends group
/// `$1` the signal `$2`, checks up to `$3` times whether the group has gone, and kills what is left.
const WATCHDOG_SCRIPT: &str = r#"read -r _; kill -"$2" -"$1" || exit 0; n=$3
while [ "$n" -gt 0 ] && kill -0 -"$1"; do sleep 0.05; n=$((n - 1)); done; kill -KILL -"$1""#;
/// How long the script sleeps between two checks.
const CHECK_MILLIS: u128 = 50;

/// Starts `command` as the leader of a new process group.
pub fn spawn_group(command: &mut Command) -> io::Result<Box<dyn ChildWrapper>> {
    // The wrapper must own the command, so the command is lent to it and then given back.
    let mut wrapper = CommandWrap::from(std::mem::replace(command, Command::new("")));
    let child = wrapper.wrap(ProcessGroup::leader()).spawn();
    *command = wrapper.into_command();
    child
}

/// A shell that stops a process group once this is dropped, or this process ends.
pub struct Watchdog(Child);

impl Watchdog {
    pub fn spawn(group_id: u32, shutdown: Shutdown) -> io::Result<Self> {
        let signal = match shutdown.signal {
            Signal::Terminate => "TERM",
            Signal::Interrupt => "INT",
        };
        let checks = shutdown.grace.as_millis() / CHECK_MILLIS;
        let shell = Command::new("/bin/sh")
            .args([
                "-c",
                WATCHDOG_SCRIPT,
                "picket-watchdog",
                &group_id.to_string(),
                signal,
                &checks.to_string(),
            ])
            .current_dir("/")
            // In a group of its own, it outlives a signal to this process's group.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        match shell {
            Ok(shell) => Ok(Self(shell)),
            Err(error) => Err(io::Error::other(format!("/bin/sh is needed to watch over it: {error}"))),
        }
    }

    /// Stops the group now, and waits until it is gone.
    pub async fn stop_group(&mut self, leader: &mut dyn ChildWrapper) {
        // `wait` closes the shell's input first.
        _ = tokio::join!(self.0.wait(), leader.inner_mut().wait());
    }
}
