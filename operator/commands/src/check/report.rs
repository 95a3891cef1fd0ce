//! Prints the findings for a person.

use std::fmt;

use anstyle::{AnsiColor, Style};

use super::findings::{Finding, Grade, Section};

const BOLD: Style = Style::new().bold();

/// Its text has colours, which `anstream` removes unless it writes to a terminal.
pub struct Report(pub(super) Vec<Section>);

impl Report {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.0.iter().flat_map(|section| &section.findings)
    }

    pub fn failures(&self) -> impl Iterator<Item = &Finding> {
        self.findings().filter(|finding| finding.result == Grade::Fail)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Section { title, findings } in &self.0 {
            writeln!(f, "{BOLD}{title}{BOLD:#}")?;
            findings.iter().try_for_each(|finding| write_finding(f, finding))?;
            writeln!(f)?;
        }
        // It comes last, where a long report leaves it on the screen.
        if let Some(Finding { check, message, .. }) = self.failures().next() {
            let (_, red) = mark(Grade::Fail);
            writeln!(f, "{red}The first broken link is {check}:{red:#} {message}")?;
        }
        let count = |grade| self.findings().filter(|finding| finding.result == grade).count();
        let [passed, failed, skipped] = [Grade::Pass, Grade::Fail, Grade::Skip].map(count);
        write!(f, "{passed} passed, {failed} failed, {skipped} skipped")?;
        match count(Grade::Warn) {
            0 => writeln!(f),
            1 => writeln!(f, ", 1 warning"),
            warnings => writeln!(f, ", {warnings} warnings"),
        }
    }
}

fn write_finding(f: &mut fmt::Formatter<'_>, finding: &Finding) -> fmt::Result {
    let Finding { check, result, message, fix } = finding;
    let (word, colour) = mark(*result);
    let text = if *result == Grade::Skip { colour } else { Style::new() };
    writeln!(f, "{colour}{word:4}  {check:18}{colour:#}  {text}{message}{text:#}")?;
    fix.iter().try_for_each(|fix| writeln!(f, "{:26}{BOLD}Fix:{BOLD:#} {fix}", ""))
}

fn mark(grade: Grade) -> (&'static str, Style) {
    match grade {
        Grade::Pass => ("ok", AnsiColor::Green.on_default()),
        Grade::Warn => ("warn", AnsiColor::Yellow.on_default().bold()),
        Grade::Fail => ("FAIL", AnsiColor::Red.on_default().bold()),
        Grade::Skip => ("skip", Style::new().dimmed()),
    }
}
