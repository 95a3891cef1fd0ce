//! Decides which connections are closed at once, and left for the kernel to finish.
//!
//! That costs a sixth less CPU than waiting for the caller to close. But if the caller never
//! acknowledges the response, the kernel keeps the socket (an orphan) and charges it to our pod,
//! where no limit of ours can reach it. Orphans cannot be counted, so they are estimated: a random
//! sample of the connections is waited for, and while too many of those fail to end, all are.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use tokio::time::Instant;

const SAMPLE_ONE_IN: u64 = 16;
/// So there are about 300 orphans at worst, and seldom over 500, which take under 3 MB.
const MAX_UNENDED_SAMPLES: usize = 20;
/// The kernel gives up after 5 s without progress, but a caller may take one byte at a time.
const LONGEST_ORPHAN_LIFE: Duration = Duration::from_secs(5 * 1000);

#[derive(Debug, PartialEq)]
pub enum Close {
    AtOnce,
    /// Wait for the caller. If it is a sample, pass this time to [`Orphans::sample_ended`].
    Wait(Option<Instant>),
}

#[derive(Default)]
pub struct Orphans {
    /// When each sample that has not ended was taken, oldest first. One that is evicted stays here
    /// for as long as the orphans that it stands for can live.
    unended: VecDeque<Instant>,
}

impl Orphans {
    pub fn choose(&mut self, now: Instant) -> Close {
        // Random, so that a caller cannot behave well for the samples alone.
        self.choose_by(RandomState::new().hash_one(()), now)
    }

    fn choose_by(&mut self, random: u64, now: Instant) -> Close {
        while self.unended.pop_front_if(|taken| now - *taken > LONGEST_ORPHAN_LIFE).is_some() {}
        if self.unended.len() >= MAX_UNENDED_SAMPLES {
            Close::Wait(None)
        } else if random.is_multiple_of(SAMPLE_ONE_IN) {
            self.unended.push_back(now);
            Close::Wait(Some(now))
        } else {
            Close::AtOnce
        }
    }

    pub fn sample_ended(&mut self, taken: Instant) {
        if let Ok(at) = self.unended.binary_search(&taken) {
            self.unended.remove(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 8,000 connections in one second are closed at once.
    fn closed_at_once(orphans: &mut Orphans, start: Instant, callers_close: bool) -> usize {
        let closes = (0..8000).map(|n| {
            let close = orphans.choose_by(n, start + Duration::from_micros(125 * n));
            if let (Close::Wait(Some(taken)), true) = (&close, callers_close) {
                orphans.sample_ended(*taken);
            }
            close
        });
        closes.filter(|close| *close == Close::AtOnce).count()
    }

    #[test]
    fn callers_that_never_close_leave_few_orphans_at_a_time() {
        let (orphans, start) = (&mut Orphans::default(), Instant::now());
        let counts = [(0, true), (1, false), (2, true), (4000, false), (5002, true)].map(
            |(second, callers_close)| {
                closed_at_once(orphans, start + Duration::from_secs(second), callers_close)
            },
        );
        assert_eq!(counts, [7500, 285, 0, 0, 7500]);
    }
}
