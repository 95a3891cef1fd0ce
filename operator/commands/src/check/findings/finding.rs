//! One row of the report.

use model::{Problem, Reason};
use serde::Serialize;

use crate::Checked;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Pass,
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

/// The findings that answer one question.
#[derive(Debug)]
pub struct Section {
    pub title: &'static str,
    pub findings: Vec<Finding>,
}

impl Finding {
    fn new(check: &'static str, checked: Checked) -> Self {
        let (result, message, fix) = match checked {
            Ok(message) => (Grade::Pass, message, None),
            Err(Problem { reason, cause, fix }) => match reason {
                Reason::NotChecked => (Grade::Skip, cause, None),
                Reason::Forbidden => (Grade::Skip, format!("You lack the right. {cause}"), None),
                Reason::AtRisk => (Grade::Warn, cause, Some(fix)),
                _ => (Grade::Fail, cause, Some(fix)),
            },
        };
        Self { check, result, message, fix }
    }
}

impl Section {
    /// Hosts often share a Certificate, so a finding that repeats itself is listed once.
    pub fn new<const N: usize>(
        title: &'static str,
        checks: [(&'static str, Vec<Checked>); N],
    ) -> Self {
        let mut findings = Vec::new();
        for (check, results) in checks {
            for finding in results.into_iter().map(|checked| Finding::new(check, checked)) {
                if !findings.contains(&finding) {
                    findings.push(finding);
                }
            }
        }
        Self { title, findings }
    }
}
