//! Why a command refuses or stops, and what to do about it.

use std::fmt::Display;

use model::{ApiError, Problem, first_line};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}\nFix: {fix}")]
pub struct Error {
    pub cause: String,
    pub fix: String,
    /// It may go away by itself, as when an API server restarts.
    pub is_transient: bool,
}

impl Error {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into(), is_transient: false }
    }

    pub fn of_lost_name(name: impl Display) -> Self {
        let cause = format!("The API is served as {name}, which the new certificate would lack.");
        Self::new(cause, "Keep that name, or first run `proxy-operator certificate withdraw`.")
    }

    pub fn of_kubeconfig(why: impl Display) -> Self {
        let cause = format!("Cannot use the kubeconfig: {}.", first_line(why));
        Self::new(
            cause,
            "Correct it. If kubectl takes it, `kubectl config view --minify --flatten` prints a copy that we do.",
        )
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::new(problem.cause, problem.fix)
    }
}

impl From<ApiError> for Error {
    fn from(ApiError { action, cause, code }: ApiError) -> Self {
        let fix = match code {
            Some(401) => "Log in again.",
            Some(403) => "Use an administrator's kubeconfig, or fix what the message names.",
            _ => "Correct that, and run this command again: it goes on from where it stopped.",
        };
        let cause = format!("Cannot {action}: {}.", cause.trim_end_matches('.'));
        Self { is_transient: matches!(code, None | Some(429 | 500..)), ..Self::new(cause, fix) }
    }
}
