//! Who wants a link, and so which link may serve them.

use picket_mcp::capabilities::Capabilities;
use picket_proto::names::Caller;

use crate::caller::AuthenticatedCaller;
use crate::window::Window;

#[derive(Clone, Copy)]
pub struct LinkUser<'a> {
    pub authenticated: &'a AuthenticatedCaller,
    pub capabilities: Capabilities,
    /// None for a client with no session.
    pub window: Option<&'a Window>,
}

impl<'a> LinkUser<'a> {
    pub fn caller(self) -> &'a Caller {
        &self.authenticated.identity.name
    }
}

/// Which of a caller's clients a link is for.
#[derive(Clone)]
pub enum Audience {
    Every,
    /// A server keeps the roots that it is given, so a link that offers them is for one window, or for clients with none.
    /// So is a link that has a window's folder.
    Only(Option<Window>),
}

impl Audience {
    pub(super) fn of(offered: Capabilities, has_folder: bool, window: Option<&Window>) -> Self {
        if has_folder || offered.has(Capabilities::ROOTS) {
            Self::Only(window.cloned())
        } else {
            Self::Every
        }
    }

    pub fn includes(&self, window: Option<&Window>) -> bool {
        match self {
            Self::Every => true,
            Self::Only(own) => own.as_ref() == window,
        }
    }

    pub(super) fn is_window(&self) -> bool {
        matches!(self, Self::Only(Some(_)))
    }

    pub(super) fn has_left(&self) -> bool {
        matches!(self, Self::Only(Some(window)) if window.is_closed())
    }
}
