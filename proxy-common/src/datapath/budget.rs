//! The flood guard's arithmetic: token buckets whose whole state is one number, the time at which
//! the bucket will be full again. Nothing has to refill them, and zero is a full bucket.

const SECOND_NS: u64 = 1_000_000_000;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The time in which one token comes back.
    pub interval_ns: u64,
    /// How far off being full a bucket may be and still have a token.
    pub slack_ns: u64,
}

impl Budget {
    /// How often a source may find the total spent and still count as quiet: five times, and then
    /// once a second. A CA is quiet, and a host that connects as fast as it can is not.
    pub const DROPS: Self = Self { interval_ns: SECOND_NS, slack_ns: 4 * SECOND_NS };

    /// `rate` tokens a second, and `burst` at once. Zero counts as one.
    pub fn new(rate: u32, burst: u32) -> Self {
        let interval_ns = SECOND_NS / u64::from(rate.max(1));
        Self { interval_ns, slack_ns: interval_ns * u64::from(burst.saturating_sub(1)) }
    }

    /// When the bucket will be full once a token is taken, or `None` if it has none.
    #[inline(always)]
    pub fn take(self, full_at: u64, now: u64) -> Option<u64> {
        (full_at <= now + self.slack_ns).then(|| full_at.max(now) + self.interval_ns)
    }

    /// When it will be full once a token is taken whether it has one or not. The debt is capped.
    #[inline(always)]
    pub fn overdraw(self, full_at: u64, now: u64) -> u64 {
        (full_at.max(now) + self.interval_ns).min(now + 2 * self.slack_ns)
    }
}

/// The guard's settings, fixed when the object is loaded.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Budgets {
    pub source: Budget,
    pub total: Budget,
    /// For quiet callers alone, once the total is spent.
    pub reserve: Budget,
}

impl Budgets {
    pub const OFF: Self = {
        let none = Budget { interval_ns: 0, slack_ns: 0 };
        Self { source: none, total: none, reserve: none }
    };

    /// Each argument is a rate and a burst. The reserve is a quarter of the total, on top of it.
    pub fn new(source: (u32, u32), total: (u32, u32)) -> Self {
        Self {
            source: Budget::new(source.0, source.1),
            total: Budget::new(total.0, total.1),
            reserve: Budget::new(total.0 / 4, total.1 / 4),
        }
    }

    #[inline(always)]
    pub const fn is_off(&self) -> bool {
        self.source.interval_ns == 0
    }

    /// The total, as a handshake that completes by SYN cookie sees it.
    ///
    /// It is the same bucket, but a handshake may draw it below the level at which SYNs stop, and a
    /// quiet source's handshake twice as far. So forged SYNs cannot take the tokens of real hosts,
    /// busy hosts cannot take those of a CA, and all of them together keep to the total's rate.
    #[inline(always)]
    pub fn handshakes(&self, is_quiet: bool) -> Budget {
        let Budget { interval_ns, slack_ns } = self.total;
        let step = (slack_ns / 8).max(8 * interval_ns);
        Budget { interval_ns, slack_ns: slack_ns + if is_quiet { 2 * step } else { step } }
    }

    /// The reserve, as a quiet source in a quiet prefix sees it when its handshake finds the total
    /// spent. It too may be drawn below the level at which SYNs stop, since those can be forged.
    #[inline(always)]
    pub fn reserved_handshakes(&self) -> Budget {
        let Budget { interval_ns, slack_ns } = self.reserve;
        Budget { interval_ns, slack_ns: slack_ns + (slack_ns / 2).max(8 * interval_ns) }
    }

    /// How often the quiet sources of one prefix may find the total spent while the prefix still
    /// counts as quiet: for a quarter of the reserve's burst, and then once a second.
    #[inline(always)]
    pub fn prefix_drops(&self) -> Budget {
        let burst = self.reserve.slack_ns.checked_div(self.reserve.interval_ns).unwrap_or(0);
        Budget { interval_ns: SECOND_NS, slack_ns: (burst / 4).max(4) * SECOND_NS }
    }

    /// The same bytes, in a type that a loader can write without unsafe code.
    pub fn words(self) -> [[u64; 2]; 3] {
        [self.source, self.total, self.reserve].map(|budget| [budget.interval_ns, budget.slack_ns])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of the arrivals get a token.
    fn admitted(budget: Budget, arrivals: impl Iterator<Item = u64>) -> usize {
        let mut full_at = 0;
        arrivals.filter_map(|now| budget.take(full_at, now).map(|next| full_at = next)).count()
    }

    #[test]
    fn a_burst_passes_and_no_more() {
        assert_eq!(admitted(Budget::new(16, 256), std::iter::repeat_n(SECOND_NS, 1000)), 256);
    }

    #[test]
    fn a_flood_gets_the_burst_and_then_the_rate() {
        let ten_seconds = (0..=10_000).map(|ms| ms * 1_000_000);
        assert_eq!(admitted(Budget::new(16, 256), ten_seconds), 256 + 160);
    }

    #[test]
    fn syns_leave_tokens_for_handshakes_and_busy_sources_leave_some_for_quiet_ones() {
        let (budgets, mut full_at) = (Budgets::new((16, 256), (200, 2048)), 0);
        let taken =
            [budgets.total, budgets.handshakes(false), budgets.handshakes(true)].map(|budget| {
                (0..5000).filter_map(|_| budget.take(full_at, 0).map(|next| full_at = next)).count()
            });
        assert_eq!(taken, [2048, 255, 256]);
    }

    #[test]
    fn a_long_rest_saves_up_one_burst_only() {
        let arrivals = [0; 9].into_iter().chain([3600 * SECOND_NS; 9]);
        assert_eq!(admitted(Budget::new(1, 3), arrivals), 6);
    }
}
