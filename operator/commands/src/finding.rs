//! The result of one check.

use k8s_openapi::Resource;
use model::{ApiError, Problem, Seen, Verdict};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Pass,
    /// Renewal works today, but something could stop it or hide that it has stopped.
    Warn,
    Fail,
    Skip,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub result: Grade,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

/// A check passes with a message, or ends early with the finding that says why it does not.
pub type Checked = Result<String, Finding>;

impl Finding {
    pub fn new(check: &'static str, checked: Checked) -> Self {
        match checked {
            Ok(message) => Self { check, result: Grade::Pass, message, fix: None },
            Err(finding) => Self { check, ..finding },
        }
    }
}

pub fn skip(message: impl Into<String>) -> Finding {
    Finding { check: "", result: Grade::Skip, message: message.into(), fix: None }
}

pub fn warn(message: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding { result: Grade::Warn, fix: Some(fix.into()), ..skip(message) }
}

pub fn fail(message: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding { result: Grade::Fail, ..warn(message, fix) }
}

/// The same judgement as the controller's conditions make.
pub fn from_verdict(verdict: Verdict) -> Checked {
    match verdict {
        Verdict::Good(_, message) => Ok(message),
        Verdict::Unknown(_, message) => Err(skip(message)),
        Verdict::Bad(problem) => Err(problem.into()),
    }
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        fail(problem.cause, problem.fix)
    }
}

impl From<ApiError> for Finding {
    fn from(error: ApiError) -> Self {
        match error.code {
            Some(403) => skip(format!("You lack the right: {}.", error.cause)),
            _ => fail(format!("The check {error}."), "Check the API server, and try again."),
        }
    }
}

/// A list that a check cannot do without.
pub fn listed<K: Resource>(seen: &Seen<Vec<K>>) -> Result<&[K], Finding> {
    Ok(read(seen, K::KIND)?.map_or(&[], Vec::as_slice))
}

/// An object that may be absent, but must have been looked for.
pub fn looked_up<K: Resource>(seen: &Seen<K>) -> Result<Option<&K>, Finding> {
    read(seen, K::KIND)
}

pub fn read<'a, T>(seen: &'a Seen<T>, kind: &str) -> Result<Option<&'a T>, Finding> {
    match seen {
        Seen::NotRead => Err(skip("It needs the API.")),
        Seen::KindNotServed => Err(skip(format!("This cluster has no kind {kind}."))),
        _ => Ok(seen.known()?),
    }
}
