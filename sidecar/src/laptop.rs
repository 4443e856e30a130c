//! What a sidecar has besides when it runs on a machine that a person has joined.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use picket_proto::laptop::DirectServer;
use tokio::sync::Notify;

/// The projects whose settings are looked at. Past it, the one that was opened longest ago is dropped.
const MAX_PROJECTS: usize = 64;

/// Reads the clients' settings, the user's and those of these projects.
pub type FindDirect = fn(&[PathBuf]) -> Vec<DirectServer>;

#[derive(Debug)]
pub struct Laptop {
    find_direct: FindDirect,
    projects: Mutex<VecDeque<PathBuf>>,
    /// A client has started, so its settings may have changed.
    pub(crate) client_started: Notify,
    is_leaving: AtomicBool,
}

impl Laptop {
    pub fn new(find_direct: FindDirect) -> Self {
        Self {
            find_direct,
            projects: Mutex::default(),
            client_started: Notify::new(),
            is_leaving: false.into(),
        }
    }

    pub(crate) fn note_client(&self, project: Option<&Path>) {
        if let Some(project) = project {
            let mut projects = self.projects.lock();
            projects.retain(|other| other != project);
            projects.push_front(project.into());
            projects.truncate(MAX_PROJECTS);
        }
        self.client_started.notify_one();
    }

    /// Reads files.
    pub(crate) fn find_direct(&self) -> Vec<DirectServer> {
        let projects = Vec::from(self.projects.lock().clone());
        (self.find_direct)(&projects)
    }

    pub(crate) fn mark_leaving(&self) {
        self.is_leaving.store(true, Relaxed);
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.is_leaving.load(Relaxed)
    }
}
