//! Repeats a probe in the background, and wakes the controller only when its result changes.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::sleep,
};

/// A failure is believed when it is the last of this many in a row.
const ATTEMPTS: u32 = 3;
const BETWEEN_ATTEMPTS: Duration = Duration::from_secs(1);
/// Whoever is repairing the path should not wait a minute to learn that it worked.
const INTERVAL_WHILE_FAILING: Duration = Duration::from_secs(10);

pub trait Probe: Clone + PartialEq + Send + Sync + 'static {
    type Result: Clone + PartialEq + Send + Sync;

    fn run(&self) -> impl Future<Output = Self::Result> + Send;
    fn has_failed(&self, result: &Self::Result) -> bool;
}

pub struct Monitor<P: Probe> {
    interval: Duration,
    changed: Arc<Notify>,
    running: Option<Running<P>>,
}

struct Running<P: Probe> {
    probe: P,
    latest: watch::Receiver<Option<P::Result>>,
    /// Dropping it ends the task.
    _task: JoinSet<()>,
}

impl<P: Probe> Monitor<P> {
    pub fn new(interval: Duration, changed: Arc<Notify>) -> Self {
        Self { interval, changed, running: None }
    }

    /// Keeps this probe running, or none, and gives its latest result. A new probe starts at once.
    pub fn follow(&mut self, probe: Option<P>) -> Option<P::Result> {
        if self.probe() != probe.as_ref() {
            self.running = probe.map(|probe| {
                let (results, latest) = watch::channel(None);
                let task = repeat(probe.clone(), self.interval, results, self.changed.clone());
                Running { probe, latest, _task: JoinSet::from_iter([task]) }
            });
        }
        self.latest()
    }

    pub fn latest(&self) -> Option<P::Result> {
        self.running.as_ref()?.latest.borrow().clone()
    }

    pub fn probe(&self) -> Option<&P> {
        self.running.as_ref().map(|running| &running.probe)
    }
}

async fn repeat<P: Probe>(
    probe: P,
    interval: Duration,
    results: watch::Sender<Option<P::Result>>,
    changed: Arc<Notify>,
) {
    loop {
        let mut result = probe.run().await;
        for _ in 1..ATTEMPTS {
            if probe.has_failed(&result) {
                sleep(BETWEEN_ATTEMPTS).await;
                result = probe.run().await;
            }
        }
        let pause =
            if probe.has_failed(&result) { interval.min(INTERVAL_WHILE_FAILING) } else { interval };
        if results.send_replace(Some(result.clone())) != Some(result) {
            changed.notify_one();
        }
        sleep(pause).await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use tokio::time::timeout;

    use super::*;

    /// Fails on the attempts whose bits are set.
    #[derive(Clone, PartialEq)]
    struct Script(u32);

    static ATTEMPT: AtomicU32 = AtomicU32::new(0);

    impl Probe for Script {
        type Result = bool;

        async fn run(&self) -> bool {
            (self.0 >> ATTEMPT.fetch_add(1, Ordering::Relaxed)) & 1 == 1
        }

        fn has_failed(&self, failed: &bool) -> bool {
            *failed
        }
    }

    #[tokio::test(start_paused = true)]
    async fn two_lost_probes_wake_nobody_and_three_do() {
        let changed = Arc::new(Notify::new());
        let mut monitor = Monitor::new(Duration::from_secs(60), changed.clone());
        let script = Some(Script(0b111_0110));
        assert_eq!(monitor.follow(script.clone()), None);
        changed.notified().await;
        assert_eq!(monitor.follow(script.clone()), Some(false));
        assert!(timeout(Duration::from_secs(120), changed.notified()).await.is_err());
        changed.notified().await;
        assert_eq!(monitor.follow(script), Some(true));
    }
}
