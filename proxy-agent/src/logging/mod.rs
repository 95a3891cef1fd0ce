//! The log. No caller can fill the node's disk through it, and no reader can stall the agent.

mod limit;
mod writer;

use std::{cell::RefCell, collections::BTreeMap};

use proxy_common::settings::Format;
use tokio::time::Instant;
use tracing::{Level, level_filters::LevelFilter, warn};

use self::limit::Limit;
pub use self::writer::{Backlog, flush};
use crate::source::Source;

thread_local!(static LIMIT: RefCell<Limit> = RefCell::default());

/// Lines wait in the backlog until its writer is started.
pub fn start(level: Level, format: Format) -> Backlog {
    let (queue, backlog) = writer::queue();
    let log = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(move || queue.clone());
    // Not `init`: that would let libraries log through `log`, past the limit.
    let started = match format {
        Format::Text => tracing::subscriber::set_global_default(log.finish()),
        Format::Json => {
            tracing::subscriber::set_global_default(log.json().flatten_event(true).finish())
        }
    };
    started.expect("the log is started once");
    backlog
}

/// Whether to write a line at `level` that a caller caused.
pub fn admit(level: Level) -> bool {
    admit_by(level, Limit::admit)
}

/// Whether to write the line for a challenge that was answered. Other lines cannot crowd it out.
pub fn admit_answer(source: Source) -> bool {
    admit_by(Level::INFO, |limit, now| limit.admit_answer(source, now))
}

fn admit_by(level: Level, rule: impl FnOnce(&mut Limit, Instant) -> bool) -> bool {
    let is_admitted = level <= LevelFilter::current()
        && LIMIT.with_borrow_mut(|limit| rule(limit, Instant::now()));
    if is_admitted && LIMIT.with_borrow_mut(|limit| limit.is_report_due(Instant::now())) {
        report_left_out();
    }
    is_admitted
}

/// Logs how many lines the limit has left out since the last report.
pub fn report_left_out() {
    let count = LIMIT.with_borrow_mut(Limit::take_unreported);
    if count > 0 {
        warn!(count, "lines were left out of the log");
    }
}

/// How many lines were never written, by reason.
pub fn dropped_lines() -> BTreeMap<String, u64> {
    BTreeMap::from([
        ("rate_limit".to_owned(), LIMIT.with_borrow(Limit::left_out)),
        ("unwritable".to_owned(), writer::unwritten()),
    ])
}
