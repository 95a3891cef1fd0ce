//! Shares the requests in flight to the ingress between sources, in round-robin order.
//!
//! Every source's first request comes before any source's second, and so on. One source may use all
//! of the room while nobody else wants it. When somebody does, that source's newest request is
//! stopped and goes back to waiting, which is safe because a GET can be sent again.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use crate::source::Source;

pub const MAX_RUNNING: usize = 64;
/// With those that run, this is half of the table of connections.
const MAX_WAITING: usize = 192;
/// A request that starts any later would leave the ingress too little time.
const MAX_WAIT: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Running,
    Waiting,
    Refused,
}

/// The requests that run or wait, oldest first.
#[derive(Default)]
pub struct Queue(RefCell<Vec<Rc<Entry>>>);

struct Entry {
    source: Source,
    place: Cell<Place>,
    /// Tells the request that its place has changed.
    moved: Notify,
}

/// One request's entry, which it gives up when dropped.
struct Ticket<'a> {
    queue: &'a Queue,
    entry: Rc<Entry>,
}

impl Queue {
    /// Runs `work` when it is this request's turn, and tells it whether it had to wait. `None` means
    /// that the queue is full or that the turn did not come in time.
    pub async fn run<T>(&self, source: Source, work: impl AsyncFn(bool) -> T) -> Option<T> {
        let entry = Rc::new(Entry { source, place: Place::Waiting.into(), moved: Notify::new() });
        self.0.borrow_mut().push(entry.clone());
        let Ticket { entry, .. } = &Ticket { queue: self, entry };
        self.rebalance();

        let (give_up, mut has_waited) = (Instant::now() + MAX_WAIT, false);
        loop {
            match entry.place.get() {
                Place::Refused => return None,
                Place::Waiting => {
                    timeout_at(give_up, entry.leaves(Place::Waiting)).await.ok()?;
                    has_waited = true;
                }
                Place::Running => tokio::select! {
                    biased;
                    done = work(has_waited) => return Some(done),
                    () = entry.leaves(Place::Running) => {}
                },
            }
        }
    }

    fn rebalance(&self) {
        let mut entries = self.0.borrow_mut();
        if entries.len() <= MAX_RUNNING {
            return entries.iter().for_each(|entry| entry.move_to(Place::Running));
        }
        let places = assign(entries.iter().map(|entry| (entry.source, entry.place.get())));
        entries.iter().zip(places).for_each(|(entry, place)| entry.move_to(place));
        entries.retain(|entry| entry.place.get() != Place::Refused);
    }
}

impl Entry {
    fn move_to(&self, place: Place) {
        if self.place.replace(place) != place {
            self.moved.notify_waiters();
        }
    }

    async fn leaves(&self, place: Place) {
        while self.place.get() == place {
            self.moved.notified().await;
        }
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.queue.0.borrow_mut().retain(|entry| !Rc::ptr_eq(entry, &self.entry));
        self.queue.rebalance();
    }
}

/// The new place of each request, given oldest first with its present place.
fn assign(requests: impl Iterator<Item = (Source, Place)>) -> Vec<Place> {
    let mut seen = BTreeMap::<Source, usize>::new();
    // Within a round, one that runs goes first, so that nothing is stopped for an equal.
    let mut order: Vec<_> = requests
        .enumerate()
        .map(|(arrival, (source, place))| {
            let round = seen.entry(source).or_default();
            *round += 1;
            (*round, place, arrival)
        })
        .collect();
    order.sort_unstable();
    let mut places = vec![Place::Refused; order.len()];
    for (rank, (.., arrival)) in order.into_iter().take(MAX_RUNNING + MAX_WAITING).enumerate() {
        places[arrival] = if rank < MAX_RUNNING { Place::Running } else { Place::Waiting };
    }
    places
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;
    use crate::source::numbered;

    /// Sources arrive one after another with these many requests. Says how many of each get `place`.
    fn shares<const N: usize>(asked: [usize; N], place: Place) -> [usize; N] {
        let source = |n: usize| Source::from(numbered(n as u16));
        let sources: Vec<_> = (0..N).flat_map(|n| repeat_n(source(n), asked[n])).collect();
        let places = assign(sources.iter().map(|&source| (source, Place::Waiting)));
        let requests = Vec::from_iter(sources.into_iter().zip(places));
        std::array::from_fn(|n| requests.iter().filter(|&&one| one == (source(n), place)).count())
    }

    #[test]
    fn sources_get_equal_shares_and_what_one_leaves_goes_to_the_others() {
        assert_eq!(shares([200], Place::Running), [64]);
        assert_eq!(shares([200, 50], Place::Running), [32, 32]);
        assert_eq!(shares([100, 100, 2], Place::Running), [31, 31, 2]);
    }

    #[test]
    fn a_full_queue_refuses_the_source_that_asks_for_most() {
        assert_eq!(shares([256, 50], Place::Refused), [50, 0]);
    }

    #[test]
    fn a_running_request_is_not_stopped_for_an_equal() {
        let before = Vec::from_iter([Place::Waiting].into_iter().chain([Place::Running; 64]));
        let requests = (0..).map(|n| numbered(n).into()).zip(before.iter().copied());
        assert_eq!(assign(requests), before);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_is_stopped_for_a_newcomer_runs_again() {
        let (queue, start) = (Queue::default(), Instant::now());
        let second = async |_| tokio::time::sleep(Duration::from_secs(1)).await;
        let request = async |source| {
            queue.run(numbered(source).into(), second).await.map(|()| start.elapsed().as_secs())
        };
        let ended = futures_util::future::join_all(repeat_n(1, 64).chain([2]).map(request)).await;
        assert_eq!(ended[62..], [Some(1), Some(2), Some(1)]);
        assert!(queue.0.borrow().is_empty());
    }
}
