//! The log, and the limit on lines that a client can cause, so that none can fill the node's disk.

use std::{cell::RefCell, io, mem, time::Duration};

use proxy_common::settings::Format;
use tokio::time::Instant;
use tracing::{Level, level_filters::LevelFilter, warn};

const LINES_A_SECOND: usize = 10;

thread_local!(static LIMIT: RefCell<Limit> = RefCell::default());

pub fn start(level: Level, format: Format) {
    let log = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(io::stderr)
        // They would be reported on the same broken stream, by a call that panics.
        .log_internal_errors(false);
    // Not `init`: that would let libraries log through `log`, past the limit.
    let started = match format {
        Format::Text => tracing::subscriber::set_global_default(log.finish()),
        Format::Json => {
            tracing::subscriber::set_global_default(log.json().flatten_event(true).finish())
        }
    };
    started.expect("the log is started once");
}

/// Whether to write a line at `level` that a client caused.
pub fn admit(level: Level) -> bool {
    let admitted = level <= LevelFilter::current()
        && LIMIT.with_borrow_mut(|limit| limit.admit(Instant::now()));
    if admitted && LIMIT.with_borrow_mut(|limit| limit.is_report_due(Instant::now())) {
        report_left_out();
    }
    admitted
}

/// Says how many lines were left out.
pub fn report_left_out() {
    let count = LIMIT.with_borrow_mut(|limit| mem::take(&mut limit.left_out));
    if count > 0 {
        warn!(count, "lines were left out of the log");
    }
}

#[derive(Default)]
struct Limit {
    /// When each of the latest lines was written, oldest first.
    written: [Option<Instant>; LINES_A_SECOND],
    reported: Option<Instant>,
    left_out: u64,
}

impl Limit {
    fn admit(&mut self, now: Instant) -> bool {
        if is_within_a_second(self.written[0], now) {
            self.left_out += 1;
            return false;
        }
        self.written[0] = Some(now);
        self.written.rotate_left(1);
        true
    }

    /// At most once a second.
    fn is_report_due(&mut self, now: Instant) -> bool {
        let is_due = self.left_out > 0 && !is_within_a_second(self.reported, now);
        if is_due {
            self.reported = Some(now);
        }
        is_due
    }
}

fn is_within_a_second(then: Option<Instant>, now: Instant) -> bool {
    then.is_some_and(|then| now - then < Duration::from_secs(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_second_has_more_than_ten_lines_and_the_rest_are_counted() {
        let (mut limit, start) = (Limit::default(), Instant::now());
        let at = |millis| start + Duration::from_millis(millis);
        let written: Vec<_> = (0..2500).filter(|&millis| limit.admit(at(millis))).collect();
        assert_eq!(written.len(), 30);
        assert!(written.windows(11).all(|lines| lines[10] - lines[0] >= 1000));
        assert_eq!(limit.left_out, 2470);
        assert_eq!(
            [2500, 3499, 3500].map(|millis| limit.is_report_due(at(millis))),
            [true, false, true]
        );
    }
}
