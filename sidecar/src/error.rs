//! The error for anything that goes wrong on the way to a server.

use std::time::Duration;

const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

/// Why a server gave no usable answer. It reaches the model, so it holds none of the server's text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum UpstreamError {
    #[error("cannot connect to it ({0}); check that it is running and that its URL is right")]
    Unreachable(String),
    #[error("the connection to it failed ({0})")]
    Broken(String),
    /// Holds the seconds of its `Retry-After`, if it gave any.
    #[error(
        "it answered that too many requests are being made (HTTP status 429, or the like); try again {when}",
        when = .0.map_or("later".into(), |seconds| format!("in {seconds} s"))
    )]
    RateLimited(Option<u32>),
    #[error("it no longer knows the session")]
    SessionLost,
    #[error("it answered with HTTP status {0}{advice}", advice = status_advice(*.0))]
    Status(u16),
    #[error("it answered {0} with error {1}")]
    ErrorAnswer(&'static str, i64),
    #[error("it did not answer within {0} s")]
    TimedOut(u64),
    #[error("its process ended; its own output is in the log")]
    Exited,
    /// Holds the scopes that the server asked for. They are the server's text, so the message leaves them out.
    #[error("the caller is not signed in to it")]
    SignIn(picket_oauth::Scopes),
    #[error("no token could be got for it: {0}")]
    NoToken(String),
    #[error("its package is being fetched; try again shortly")]
    Fetching,
    #[error(
        "it works in a project's folder, and this client has given none; start the client in a project, or have it \
         offer roots"
    )]
    NoFolder,
    #[error("it works in a project's folder, and the one that this client has given {0}; open a project's own folder")]
    BadFolder(String),
    #[error("{0}")]
    Other(String),
}

fn status_advice(status: u16) -> &'static str {
    match status {
        300..=399 => ", a redirect, which is not followed; register the address that it leads to",
        401 | 403 => ", so it wants credentials that Picket does not have",
        404 | 405 => "; check the path in its URL",
        _ => "",
    }
}

impl UpstreamError {
    pub fn other(text: impl std::fmt::Display) -> Self {
        Self::Other(text.to_string())
    }

    pub(crate) fn of_response(head: &http::response::Parts) -> Self {
        if head.status != http::StatusCode::TOO_MANY_REQUESTS {
            return Self::Status(head.status.as_u16());
        }
        let wait = head.headers.get(http::header::RETRY_AFTER);
        Self::RateLimited(wait.and_then(|wait| wait.to_str().ok()?.parse().ok()))
    }

    pub(crate) fn is_rate_limit(&self) -> bool {
        matches!(self, Self::RateLimited(_))
    }

    /// How long the server has asked to be left alone, as far as that is heeded.
    pub(crate) fn retry_after(&self) -> Duration {
        match self {
            Self::RateLimited(Some(seconds)) => Duration::from_secs((*seconds).into()).min(MAX_RETRY_AFTER),
            _ => Duration::ZERO,
        }
    }

    /// Whether it is about one caller, and says nothing of the server's health.
    pub(crate) fn is_caller_specific(&self) -> bool {
        matches!(self, Self::SignIn(_) | Self::NoToken(_))
    }

    /// Whether the server is still to be listed, by its pins, so that a call can wait for it or be told what it needs.
    pub(crate) fn keeps_listed(&self) -> bool {
        matches!(self, Self::Fetching | Self::NoFolder | Self::BadFolder(_))
    }

    pub(crate) fn timed_out(after: Duration) -> Self {
        Self::TimedOut(after.as_secs())
    }

    pub(crate) fn connection_closed() -> Self {
        Self::other("the connection to it was closed")
    }

    pub(crate) fn unreadable(why: impl std::fmt::Display) -> Self {
        Self::Other(format!("its answer was refused: {why}"))
    }
}

impl From<picket_oauth::Error> for UpstreamError {
    fn from(error: picket_oauth::Error) -> Self {
        Self::NoToken(error.to_string())
    }
}
