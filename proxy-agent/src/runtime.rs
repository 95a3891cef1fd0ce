//! The async runtime: one thread, which under load wakes at most once a millisecond.
//!
//! Waking up costs about as much as a request does, mostly in cold caches. So while events keep
//! coming, the thread lets them gather and handles them together, as a NIC does with interrupts.
//! That leaves more CPU to etcd, and delays each step of a request by a millisecond at most.

use std::{
    cell::Cell,
    io, thread,
    time::{Duration, Instant},
};

use tokio::runtime::{Builder, LocalOptions, LocalRuntime};

const INTERVAL: Duration = Duration::from_millis(1);
/// A lone request wakes the thread a few times in quick succession, and is not delayed.
const QUICK_WAKE_UPS_ALLOWED: u32 = 8;

thread_local! {
    static LOAD: Cell<Load> = Cell::new(Load { woke: Instant::now(), quick_wake_ups: 0 });
}

#[derive(Clone, Copy)]
struct Load {
    woke: Instant,
    /// How many wake-ups in a row came soon after the one before.
    quick_wake_ups: u32,
}

/// All of the work is on one thread, so nothing needs a lock.
pub fn new() -> io::Result<LocalRuntime> {
    Builder::new_current_thread()
        .enable_all()
        .on_thread_park(|| thread::sleep(LOAD.get().pause(Instant::now())))
        .on_thread_unpark(|| LOAD.set(LOAD.get().after_waking(Instant::now())))
        .build_local(LocalOptions::default())
}

impl Load {
    fn after_waking(self, now: Instant) -> Self {
        // Twice the interval, so that our own pause does not count as a lull.
        let is_quick = now - self.woke < 2 * INTERVAL;
        let quick_wake_ups = if is_quick { self.quick_wake_ups.saturating_add(1) } else { 0 };
        Self { woke: now, quick_wake_ups }
    }

    /// How long to let events gather before waiting for the next.
    fn pause(self, now: Instant) -> Duration {
        if self.quick_wake_ups > QUICK_WAKE_UPS_ALLOWED {
            INTERVAL.saturating_sub(now - self.woke)
        } else {
            Duration::ZERO
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_steady_load_is_paused_for_and_a_lull_ends_that() {
        let mut load = Load { woke: Instant::now(), quick_wake_ups: 0 };
        let mut pause = |slept, worked| {
            load = load.after_waking(load.woke + Duration::from_micros(slept));
            load.pause(load.woke + Duration::from_micros(worked)).as_micros()
        };
        assert!((0..QUICK_WAKE_UPS_ALLOWED).all(|_| pause(100, 50) == 0));
        assert_eq!([pause(100, 50), pause(1100, 300), pause(1100, 1500)], [950, 700, 0]);
        assert_eq!([pause(5000, 50), pause(100, 50)], [0, 0]);
    }
}
