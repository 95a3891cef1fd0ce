//! What the checks found, for a person or as JSON.

use std::fmt;

use serde::Serialize;

use super::Checked;
use crate::{
    api::{Outcome, Truth},
    cluster::ApiError,
};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Pass,
    Fail,
    Skip,
}

#[derive(Clone, Serialize)]
pub struct Finding {
    check: &'static str,
    result: Verdict,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

impl Finding {
    pub fn pass(message: impl Into<String>) -> Self {
        Self { check: "", result: Verdict::Pass, message: message.into(), fix: None }
    }

    pub fn skip(message: impl Into<String>) -> Self {
        Self { result: Verdict::Skip, ..Self::pass(message) }
    }

    pub fn fail(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { result: Verdict::Fail, fix: Some(fix.into()), ..Self::pass(message) }
    }
}

/// A failed condition's first sentence says what is wrong, and the rest what to do.
impl From<Outcome> for Finding {
    fn from(outcome: Outcome) -> Self {
        match (outcome.truth, outcome.message.split_once(". ")) {
            (Truth::True, _) => Self::pass(outcome.message),
            (Truth::Unknown, _) => Self::skip(outcome.message),
            (Truth::False, Some((what, fix))) => Self::fail(format!("{what}."), fix),
            (Truth::False, None) => Self::fail(outcome.message, "See the operator's log."),
        }
    }
}

impl From<ApiError> for Finding {
    fn from(error: ApiError) -> Self {
        match error.code {
            Some(403) => Self::skip(format!("You lack the right: {}.", error.cause)),
            _ => Self::fail(format!("The check {error}."), "Check the API server, and try again."),
        }
    }
}

#[derive(Default, Serialize)]
pub struct Report(Vec<Finding>);

impl Report {
    pub fn add(&mut self, check: &'static str, checked: Checked) {
        let (Ok(finding) | Err(finding)) = checked;
        self.0.push(Finding { check, ..finding });
    }

    pub fn has_failed(&self) -> bool {
        self.count(Verdict::Fail) > 0
    }

    fn count(&self, verdict: Verdict) -> usize {
        self.0.iter().filter(|finding| finding.result == verdict).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { check, result, message, fix } in &self.0 {
            let mark = match result {
                Verdict::Pass => "ok",
                Verdict::Fail => "FAIL",
                Verdict::Skip => "skip",
            };
            writeln!(f, "{mark:4}  {check:18}  {message}")?;
            if let Some(fix) = fix {
                writeln!(f, "{:26}Fix: {fix}", "")?;
            }
        }
        let [passed, failed, skipped] =
            [Verdict::Pass, Verdict::Fail, Verdict::Skip].map(|verdict| self.count(verdict));
        writeln!(f, "\n{passed} passed, {failed} failed, {skipped} skipped")
    }
}
