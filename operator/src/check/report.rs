//! What the checks found, for a person or as JSON.

use std::fmt;

use serde::Serialize;

use crate::decide::findings::{Finding, Grade};

#[derive(Serialize)]
pub struct Report(pub Vec<Finding>);

impl Report {
    pub fn has_failed(&self) -> bool {
        self.count(Grade::Fail) > 0
    }

    fn count(&self, grade: Grade) -> usize {
        self.0.iter().filter(|finding| finding.result == grade).count()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { check, result, message, fix } in &self.0 {
            let mark = match result {
                Grade::Pass => "ok",
                Grade::Fail => "FAIL",
                Grade::Skip => "skip",
            };
            writeln!(f, "{mark:4}  {check:18}  {message}")?;
            if let Some(fix) = fix {
                writeln!(f, "{:26}Fix: {fix}", "")?;
            }
        }
        let [passed, failed, skipped] =
            [Grade::Pass, Grade::Fail, Grade::Skip].map(|grade| self.count(grade));
        writeln!(f, "\n{passed} passed, {failed} failed, {skipped} skipped")
    }
}
