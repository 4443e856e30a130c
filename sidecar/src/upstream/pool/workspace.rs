//! Finds the folder that `${workspaceFolder}` stands for in each link.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::Pool;
use crate::error::UpstreamError;
use crate::sandbox::{self, EmptyProject};
use crate::upstream::link::Link;
use crate::upstream::user::LinkUser;
use crate::window::Window;

impl Pool {
    /// The window's own folder, or else `root`. None if the entry needs no folder.
    pub(super) fn folder_for(&self, user: LinkUser<'_>, root: Option<&Path>) -> Result<Option<String>, UpstreamError> {
        if !self.needs_folder {
            return Ok(None);
        }
        let given = user.window.and_then(Window::folder).or(root);
        let given = given.ok_or(UpstreamError::NoFolder)?;
        sandbox::workspace_folder(given, &self.context.permissions.own_files).map(Some)
    }

    /// The folder of this window's last call. A client cannot be asked for its roots during a list.
    pub(super) fn last_folder(&self, user: LinkUser<'_>) -> Option<String> {
        user.window?;
        let links = self.links.lock();
        let own = links.iter().filter(|link| link.serves(user, None));
        own.max_by_key(|link| link.used_at.load(Relaxed))?.folder.clone()
    }

    /// For the link that reads the server before any window has come.
    pub(in crate::upstream) fn stand_in_project(&self, link: &Link) -> Result<Option<EmptyProject>, UpstreamError> {
        let is_needed = self.needs_folder && link.folder.is_none();
        is_needed
            .then(|| EmptyProject::new(&self.entry.destination))
            .transpose()
    }
}
