//! A process tree as a job object, whose processes Windows ends when this process closes it or ends.

use std::io;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::Command;

use super::process::CREATE_NO_WINDOW;
use crate::shutdown::Shutdown;

/// Starts `command` in a new job.
pub fn spawn_group(command: &mut Command) -> io::Result<Box<dyn ChildWrapper>> {
    // The wrapper must own the command, so the command is lent to it and then given back.
    let mut wrapper = CommandWrap::from(std::mem::replace(command, Command::new("")));
    wrapper.wrap(CreationFlags(CREATE_NO_WINDOW)).wrap(KillOnDrop);
    let child = wrapper.wrap(JobObject).spawn();
    *command = wrapper.into_command();
    child
}

/// The job does the watching, so this is only the time that a tree is given to stop.
pub struct Watchdog(Duration);

impl Watchdog {
    pub fn spawn(_group_id: u32, shutdown: Shutdown) -> io::Result<Self> {
        Ok(Self(shutdown.grace))
    }

    /// There is no signal to send. A server stops when its input closes, and what is left after the grace is ended.
    pub async fn stop_group(&mut self, leader: &mut dyn ChildWrapper) {
        _ = tokio::time::timeout(self.0, leader.inner_mut().wait()).await;
        _ = leader.start_kill();
        _ = leader.wait().await;
    }
}
