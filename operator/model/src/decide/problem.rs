//! The results of judging: a verdict, and the problem that makes one bad.

use std::fmt;

use crate::{ApiError, Reason, Truth};

/// A condition that is false, a finding of `check` and a command's refusal are each one of these.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: Reason,
    /// What is wrong, in whole sentences.
    pub cause: String,
    /// What to do about it, in whole sentences.
    pub fix: String,
}

/// The answer to one question. It becomes a condition in the status, and a finding in `check`.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Good(Reason, String),
    Unknown(Reason, String),
    Bad(Problem),
}

/// Why there is no plan. Each cause must choose a variant, so none removes the agents by default.
#[derive(Debug)]
pub enum NoPlan {
    /// The input shows that agents cannot work here.
    RuledOut(Problem),
    /// The input is missing or cannot be read, which shows nothing about running agents.
    Unclear(Problem),
}

impl Reason {
    pub fn problem(self, cause: impl Into<String>, fix: impl Into<String>) -> Problem {
        Problem { reason: self, cause: cause.into(), fix: fix.into() }
    }

    pub fn good(self, message: impl Into<String>) -> Verdict {
        Verdict::Good(self, message.into())
    }

    pub fn unknown(self, message: impl Into<String>) -> Verdict {
        Verdict::Unknown(self, message.into())
    }
}

impl Verdict {
    /// From a condition, whose message has the cause and the fix in one.
    pub fn new(truth: Truth, reason: Reason, message: impl Into<String>) -> Self {
        match truth {
            Truth::True => reason.good(message),
            Truth::Unknown => reason.unknown(message),
            Truth::False => Self::Bad(reason.problem(message, "")),
        }
    }

    pub fn truth(&self) -> Truth {
        match self {
            Self::Good(..) => Truth::True,
            Self::Unknown(..) => Truth::Unknown,
            Self::Bad(_) => Truth::False,
        }
    }

    pub fn reason(&self) -> Reason {
        match self {
            Self::Good(reason, _) | Self::Unknown(reason, _) => *reason,
            Self::Bad(problem) => problem.reason,
        }
    }

    pub fn message(&self) -> String {
        match self {
            Self::Good(_, message) | Self::Unknown(_, message) => message.clone(),
            Self::Bad(problem) => problem.to_string(),
        }
    }

    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Bad(problem) => Some(problem),
            Self::Good(..) | Self::Unknown(..) => None,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.cause, self.fix).trim_end())
    }
}

impl Problem {
    /// For a request of the operator's.
    pub fn of_operator(error: &ApiError) -> Self {
        let fix = match error.code {
            Some(401 | 403) => "Check the operator's RBAC and the cluster's admission policies.",
            Some(400 | 422) => {
                "Check the cluster's admission policies, and spec.resources, spec.tolerations and \
                 spec.nodeSelector."
            }
            _ => "Check the API server and its webhooks. The operator keeps trying.",
        };
        Reason::APIError.problem(format!("The operator {error}."), fix)
    }
}

/// For a request of a command's.
impl From<ApiError> for Problem {
    fn from(ApiError { action, cause, code }: ApiError) -> Self {
        let cause = format!("Cannot {action}: {}.", cause.trim_end_matches('.'));
        let again = "Correct that, and run this command again: it goes on from where it stopped.";
        match code {
            Some(401) => Reason::APIError.problem(cause, "Log in again."),
            Some(403) => Reason::Forbidden.problem(
                cause,
                "Use an administrator's kubeconfig, or fix what the message names.",
            ),
            None | Some(429 | 500..) => Reason::APIUnavailable.problem(cause, again),
            Some(_) => Reason::APIError.problem(cause, again),
        }
    }
}
