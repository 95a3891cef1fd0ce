//! The ways in which forwarding fails.

use std::{io, time::Duration};

use rustix::io::Errno;

/// For a whole request, with its wait in the queue. Validators wait 10 s.
pub const DEADLINE: Duration = Duration::from_secs(9);

/// Callers read these, so they name no address.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect to the ingress: {0}")]
    Unreachable(Errno),
    #[error("this node has no address but an API VIP to call the ingress from")]
    NoSource,
    #[error("the ingress did not answer within {DEADLINE:?}")]
    TimedOut,
    #[error("the ingress closed the connection without a reply")]
    NoReply,
    #[error("the ingress closed the connection before the end of its reply")]
    CutShort,
    #[error("the ingress's reply is not HTTP")]
    NotHttp,
    #[error("the ingress's reply is too large")]
    TooLarge,
    #[error("the forwarded request came back to the agent in a loop")]
    Loop,
    #[error("too many requests are waiting for the ingress")]
    Busy,
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}
