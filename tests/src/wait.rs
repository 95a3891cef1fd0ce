//! Waiting on conditions, with deadlines.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Makes every wait fail from now on, so that Ctrl-C unwinds through the usual clean-up.
pub fn interrupt() {
    INTERRUPTED.store(true, Ordering::Relaxed);
}

pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// [`wait_within`] 30 seconds, which is long even for an emulated machine.
pub fn wait_for<T>(what: &str, check: impl FnMut() -> Result<T>) -> Result<T> {
    wait_within(Duration::from_secs(30), what, check)
}

/// Repeats `check` until it succeeds. Past the deadline, its last error is the cause.
pub fn wait_within<T>(
    limit: Duration,
    what: &str,
    mut check: impl FnMut() -> Result<T>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        ensure!(!interrupted(), "interrupted");
        let attempt = Instant::now();
        match check() {
            Ok(value) => return Ok(value),
            Err(error) if start.elapsed() > limit => {
                return Err(error.context(format!("waited {limit:?} for {what}")));
            }
            // Quick conditions are seen quickly. A slow one, or a costly check such as kubectl,
            // must not take the cores from what it waits for.
            Err(_) => {
                let pause = (start.elapsed() / 8).max(attempt.elapsed());
                std::thread::sleep(
                    pause.clamp(Duration::from_millis(2), Duration::from_millis(800)),
                );
            }
        }
    }
}
