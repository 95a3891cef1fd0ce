//! Why a command stopped, and what to do about it.

use std::fmt;

use crate::{
    cluster::{ConnectError, UnusableKubeconfig},
    snapshot::ApiError,
};

#[derive(Debug)]
pub struct Failure {
    pub cause: String,
    pub fix: String,
}

impl Failure {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nFix: {}", self.cause, self.fix)
    }
}

impl std::error::Error for Failure {}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let fix = match error.code {
            Some(401) => "Log in again.",
            Some(403) => "Use an administrator's kubeconfig, or fix what the message names.",
            Some(409) => "Someone changed it meanwhile. Run this command again.",
            _ => "Correct that, and run this command again: it goes on from where it stopped.",
        };
        Self::new(format!("Cannot {}: {}.", error.action, error.cause.trim_end_matches('.')), fix)
    }
}

impl From<UnusableKubeconfig> for Failure {
    fn from(error: UnusableKubeconfig) -> Self {
        Self::new(error.to_string(), "Correct it, or name another with --kubeconfig.")
    }
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        Self::new(format!("{error}."), "Correct the kubeconfig, or name another with --kubeconfig.")
    }
}
