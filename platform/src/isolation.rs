//! Hides files from this process and from all that it starts. On a system that cannot, each function fails.
//!
//! A launcher process calls [`hide`], waits while its parent opens its [`Namespaces`], calls [`seal`], and then becomes
//! the command. [`hide`], [`seal`] and [`hide_more`] work only in a process that has one thread.

use std::fs::File;
use std::io;
use std::path::Path;

use tokio::process::Command;

pub use crate::confinement::Confinement;
pub use crate::hidden::Hidden;
use crate::sys;

/// How this system confines a command. The functions here are those of [`Confinement::Namespaces`].
pub const CONFINEMENT: Confinement = sys::CONFINEMENT;

/// [`hide`] and [`seal`] may start this program again with this argument.
/// The program must then call [`map_parent_ids`].
pub const MAP_FLAG: &str = sys::isolation::MAP_FLAG;

/// Hides the files. This process can still undo that, until it calls [`seal`].
pub fn hide(hidden: &Hidden) -> anyhow::Result<()> {
    sys::isolation::hide(hidden)
}

/// Gives up the right to undo [`hide`].
pub fn seal() -> anyhow::Result<()> {
    sys::isolation::seal()
}

/// Hides more files from a command that is running. It is for a helper process that [`Namespaces::pass_to`] has set up.
pub fn hide_more(hidden: &Hidden) -> anyhow::Result<()> {
    sys::isolation::hide_more(hidden)
}

/// The body of the helper process that is started with [`MAP_FLAG`].
pub fn map_parent_ids() -> anyhow::Result<()> {
    sys::isolation::map_parent_ids()
}

/// Opens a path for a sandbox to inherit. It fails if the path leads elsewhere through a link.
pub fn open_grant(path: &Path) -> anyhow::Result<File> {
    sys::isolation::open_grant(path)
}

/// A handle on a launcher's view of the files, through which more can be hidden from it later.
pub struct Namespaces(sys::isolation::Namespaces);

impl Namespaces {
    /// The launcher must have called [`hide`], and not yet [`seal`].
    pub fn open(launcher_id: u32) -> io::Result<Self> {
        sys::isolation::Namespaces::open(launcher_id).map(Self)
    }

    /// Sets up a helper process that will call [`hide_more`]. This takes its standard input and output.
    pub fn pass_to(&self, helper: &mut Command) -> io::Result<()> {
        self.0.pass_to(helper)
    }
}
