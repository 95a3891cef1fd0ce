//! The rate limit on log lines that callers cause.

use std::{collections::VecDeque, mem, time::Duration};

use tokio::time::Instant;

use crate::source::Source;

const SECOND: Duration = Duration::from_secs(1);
/// Lines a second, for everything but answered challenges.
const OTHER_LINES: usize = 10;
/// Lines a second for answered challenges. In account mode any token is answered, so one source
/// gets only half of them.
const ANSWER_LINES: usize = 20;
const ANSWER_LINES_OF_ONE_SOURCE: usize = 10;

#[derive(Default)]
pub struct Limit {
    /// The lines of the last second, oldest first.
    others: VecDeque<Instant>,
    answers: VecDeque<(Instant, Source)>,
    left_out: u64,
    reported: u64,
    reported_at: Option<Instant>,
}

impl Limit {
    pub fn admit(&mut self, now: Instant) -> bool {
        while self.others.pop_front_if(|at| now - *at >= SECOND).is_some() {}
        let has_room = self.others.len() < OTHER_LINES;
        self.others.extend(has_room.then_some(now));
        self.left_out += u64::from(!has_room);
        has_room
    }

    pub fn admit_answer(&mut self, source: Source, now: Instant) -> bool {
        while self.answers.pop_front_if(|(at, _)| now - *at >= SECOND).is_some() {}
        let own = self.answers.iter().filter(|(_, from)| *from == source).count();
        let has_room = self.answers.len() < ANSWER_LINES && own < ANSWER_LINES_OF_ONE_SOURCE;
        self.answers.extend(has_room.then_some((now, source)));
        self.left_out += u64::from(!has_room);
        has_room
    }

    pub fn left_out(&self) -> u64 {
        self.left_out
    }

    pub fn take_unreported(&mut self) -> u64 {
        self.left_out - mem::replace(&mut self.reported, self.left_out)
    }

    /// True at most once a second, and only if there is something to report.
    pub fn is_report_due(&mut self, now: Instant) -> bool {
        let is_due =
            self.left_out > self.reported && self.reported_at.is_none_or(|at| now - at >= SECOND);
        if is_due {
            self.reported_at = Some(now);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::numbered;

    #[test]
    fn no_second_has_more_than_ten_lines_and_the_rest_are_counted() {
        let (mut limit, start) = (Limit::default(), Instant::now());
        let at = |millis| start + Duration::from_millis(millis);
        let written: Vec<_> = (0..2500).filter(|&millis| limit.admit(at(millis))).collect();
        assert_eq!(written.len(), 30);
        assert!(written.windows(11).all(|lines| lines[10] - lines[0] >= 1000));
        assert_eq!(
            [2500, 3499, 3500].map(|millis| limit.is_report_due(at(millis))),
            [true, false, true]
        );
        assert_eq!((limit.take_unreported(), limit.take_unreported()), (2470, 0));
        assert_eq!(limit.left_out(), 2470);
    }

    #[test]
    fn neither_junk_nor_one_busy_source_hides_another_sources_answer() {
        let (mut limit, now) = (Limit::default(), Instant::now());
        assert_eq!((0..100).filter(|_| limit.admit(now)).count(), 10);
        let mut answers =
            |n| (0..100).filter(|_| limit.admit_answer(numbered(n).into(), now)).count();
        assert_eq!([answers(1), answers(2), answers(3)], [10, 10, 0]);
    }
}
