//! Samples by measure and subject, and the table that they are printed as.

use std::fmt;

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Results(Vec<Measure>);

#[derive(Serialize)]
pub struct Measure {
    /// It ends in its unit.
    pub name: String,
    /// Ratios are to the first.
    pub subjects: Vec<Subject>,
}

#[derive(Default, Serialize)]
pub struct Subject {
    pub name: String,
    pub median: f64,
    pub least: f64,
    pub most: f64,
    samples: Vec<f64>,
}

impl Subject {
    /// The median of the ratios within each round. The machine's speed drifts from round to round,
    /// and this cancels that.
    pub fn ratio_to(&self, other: &Self) -> f64 {
        median(self.samples.iter().zip(&other.samples).map(|(own, other)| own / other).collect())
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    let last = samples.len() - 1;
    samples[last / 2].midpoint(samples[last.div_ceil(2)])
}

impl Results {
    pub fn add(&mut self, measure: &str, subject: &str, sample: f64) {
        let new = || Measure { name: measure.to_owned(), subjects: Vec::new() };
        let subjects = &mut entry(&mut self.0, |found| found.name == measure, new).subjects;
        let new = || Subject { name: subject.to_owned(), ..Subject::default() };
        let subject = entry(subjects, |found| found.name == subject, new);
        subject.samples.push(sample);
        subject.least = subject.samples.iter().copied().fold(sample, f64::min);
        subject.most = subject.samples.iter().copied().fold(sample, f64::max);
        subject.median = median(subject.samples.clone());
    }

    pub fn measure(&self, name: &str) -> Option<&Measure> {
        self.0.iter().find(|measure| measure.name == name)
    }

    pub fn subject(&self, measure: &str, name: &str) -> Option<&Subject> {
        self.measure(measure)?.subjects.iter().find(|subject| subject.name == name)
    }
}

fn entry<T>(list: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    match list.iter().position(is_it) {
        Some(at) => &mut list[at],
        None => list.push_mut(new()),
    }
}

/// Three significant digits, or a whole number.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&bound| value.abs() < bound).count();
    let decimals = if value.fract() == 0.0 { 0 } else { decimals };
    format!("{value:.decimals$}")
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Median, range, and median ratio to the first line within a round.")?;
        for Measure { name, subjects } in &self.0 {
            writeln!(f, "\n{name}")?;
            for subject in subjects {
                let range = format!("{} to {}", figure(subject.least), figure(subject.most));
                let range = if subject.samples.len() > 1 { &range } else { "" };
                let ratio = Some(subject.ratio_to(&subjects[0])).filter(|ratio| ratio.is_finite());
                let ratio = ratio.map(|ratio| format!("{ratio:.2}×")).unwrap_or_default();
                writeln!(
                    f,
                    "  {:<28}{:>9}{range:>22}{ratio:>9}",
                    subject.name,
                    figure(subject.median)
                )?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_and_range_follow_the_samples() {
        let mut results = Results::default();
        for (sample, median) in [(9.0, 9.0), (1.0, 5.0), (2.0, 2.0), (4.0, 3.0)] {
            results.add("time", "agent", sample);
            assert_eq!(results.subject("time", "agent").unwrap().median, median);
        }
        let agent = results.subject("time", "agent").unwrap();
        assert_eq!((agent.least, agent.most), (1.0, 9.0));
    }
}
