//! The path check: a reserved token for which the agent tries the ingress and answers for itself.
//!
//! The answers are fixed strings, so a stranger who asks learns no name, address or version.

/// Every HTTP-01 request has this path, followed by its token.
pub const CHALLENGE_PREFIX: &str = "/.well-known/acme-challenge/";

/// The reserved token. A CA's tokens are random, so none is ever this one.
pub const TOKEN: &str = "http01-proxy-path-check";

/// What an agent says to the reserved token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The ingress gave an HTTP reply, of any status.
    Passed,
    /// No ingress VIP gave an HTTP reply.
    IngressDown,
    /// The agent does not serve the Host that was asked for.
    UnknownHost,
}

impl Answer {
    pub const fn status(self) -> u16 {
        match self {
            Self::Passed => 200,
            Self::IngressDown => 502,
            Self::UnknownHost => 403,
        }
    }

    pub const fn body(self) -> &'static str {
        match self {
            Self::Passed => "http01-proxy: the ingress answered\n",
            Self::IngressDown => "http01-proxy: the ingress did not answer\n",
            Self::UnknownHost => "http01-proxy: this host is not served\n",
        }
    }

    /// `None` means that something other than an agent replied.
    pub fn recognise(status: u16, body: &[u8]) -> Option<Self> {
        [Self::Passed, Self::IngressDown, Self::UnknownHost]
            .into_iter()
            .find(|answer| answer.status() == status && answer.body().as_bytes() == body)
    }
}
