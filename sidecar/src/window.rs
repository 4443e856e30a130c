//! One of a caller's clients, such as an editor's window, as far as its session or its pipe tells it from the others.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

/// Equal only to its own clones.
#[derive(Clone)]
pub struct Window(Arc<Shared>);

struct Shared {
    closed: CancellationToken,
    folder: Option<PathBuf>,
}

impl Window {
    pub fn new(closed: CancellationToken, folder: Option<PathBuf>) -> Self {
        Self(Arc::new(Shared { closed, folder }))
    }

    pub fn is_closed(&self) -> bool {
        self.0.closed.is_cancelled()
    }

    /// The project folder that a stdio client was started in, or named. It is the client's word.
    pub fn folder(&self) -> Option<&Path> {
        self.0.folder.as_deref()
    }
}

impl PartialEq for Window {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// `folder`, unless it is the home folder or one above it, where a client with no project starts its servers.
pub fn project_folder(folder: &Path) -> Option<PathBuf> {
    let folder = folder.canonicalize().ok()?;
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let holds_home = home.is_some_and(|home| home.starts_with(&folder));
    (folder.is_dir() && folder.parent().is_some() && !holds_home).then_some(folder)
}
