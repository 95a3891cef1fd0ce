//! A condition without its type and times, and how one is carried over from the old status.

use crate::{ConditionType, Problem, Reason, Status, Truth, Verdict};

#[derive(Clone)]
pub struct Assessment {
    pub truth: Truth,
    pub reason: Reason,
    pub message: String,
}

/// The result that a status holds, if it holds one.
pub fn stored(status: Option<&Status>, type_: ConditionType) -> Option<Assessment> {
    let (truth, reason) =
        status?.state(type_).filter(|(_, reason)| *reason != Reason::NotChecked)?;
    Some(Assessment::new(truth, reason, &status?.condition(type_)?.message))
}

/// A condition that is true while it has a cause.
pub fn flag(cause: Option<Assessment>, otherwise: &str) -> Assessment {
    match cause {
        Some(cause) => Assessment { truth: Truth::True, ..cause },
        None => Assessment::new(Truth::False, Reason::AsExpected, otherwise),
    }
}

pub fn not_checked(message: &str) -> Assessment {
    Assessment::new(Truth::Unknown, Reason::NotChecked, message)
}

impl Assessment {
    pub fn new(truth: Truth, reason: Reason, message: impl Into<String>) -> Self {
        Self { truth, reason, message: message.into() }
    }

    pub fn if_false(&self) -> Option<Self> {
        (self.truth == Truth::False).then(|| self.clone())
    }
}

impl From<Verdict> for Assessment {
    fn from(verdict: Verdict) -> Self {
        Self::new(verdict.truth(), verdict.reason(), verdict.message())
    }
}

impl From<&Problem> for Assessment {
    fn from(problem: &Problem) -> Self {
        Self::new(Truth::False, problem.reason, problem.to_string())
    }
}
