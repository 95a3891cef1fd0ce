//! The table of open connections, which keeps their caps and deadlines in one place.
//!
//! A newcomer is never refused. Room is made for it at the cost of the source that holds the most.

use std::{cell::Cell, cmp::Reverse, collections::BTreeMap, net::IpAddr, rc::Rc, time::Duration};

use slab::Slab;
use tokio::{task::AbortHandle, time::Instant};

use crate::source::Source;

const MAX_OPEN: usize = 512;
const MIN_OPEN: usize = 8;
const MAX_PER_SOURCE: usize = 256;
/// A caller that does not read keeps its response in memory, once in the agent and once in the
/// kernel. A real answer is under 128 bytes, so only a few connections may hold a large one.
const MAX_LARGE_RESPONSES: usize = 32;
const LARGE_RESPONSE: usize = 4096;
/// Sources with no more connections than this count as equals. Otherwise a validator with three
/// would be evicted before a crowd that has one each.
const ORDINARY_SHARE: usize = 8;
/// The time that a caller has to send its request's head, and again to take the response.
const CALLER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// Waiting for the caller's request.
    Reading,
    /// Waiting for the ingress.
    Forwarding,
    /// Waiting for the caller to take a response of this size, and to close.
    Responding(usize),
}

/// What a connection's task shares with the table.
pub struct Connection {
    pub caller: IpAddr,
    source: Source,
    phase: Cell<Phase>,
    since: Cell<Instant>,
}

impl Connection {
    pub fn new(caller: IpAddr) -> Self {
        let (phase, since) = (Phase::Reading.into(), Instant::now().into());
        Self { caller, source: caller.into(), phase, since }
    }

    pub fn phase(&self) -> Phase {
        self.phase.get()
    }

    pub fn enter(&self, phase: Phase) {
        self.phase.set(phase);
        self.since.set(Instant::now());
    }

    /// The wait for the ingress has a deadline of its own.
    pub fn is_overdue(&self, now: Instant) -> bool {
        self.waits_for_caller() && now - self.since.get() >= CALLER_TIMEOUT
    }

    fn waits_for_caller(&self) -> bool {
        self.phase() != Phase::Forwarding
    }

    fn holds_large_response(&self) -> bool {
        matches!(self.phase(), Phase::Responding(size) if size > LARGE_RESPONSE)
    }
}

pub struct Connections {
    open: Slab<(Rc<Connection>, AbortHandle)>,
    max_per_source: usize,
    /// Below [`MAX_OPEN`] while descriptors are short.
    max_open: usize,
}

impl Connections {
    pub fn new(cap_sources: bool) -> Self {
        let max_per_source = if cap_sources { MAX_PER_SOURCE } else { MAX_OPEN };
        Self { open: Slab::new(), max_per_source, max_open: MAX_OPEN }
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    /// `spawn` is given the key that its task must [`remove`](Self::remove) if it ends by itself.
    pub fn insert(&mut self, connection: Rc<Connection>, spawn: impl FnOnce(usize) -> AbortHandle) {
        let entry = self.open.vacant_entry();
        let task = spawn(entry.key());
        entry.insert((connection, task));
    }

    pub fn remove(&mut self, key: usize) {
        self.open.remove(key);
    }

    /// Evicts a connection if `newcomer` would pass a cap, and says whose it was.
    pub fn make_room(&mut self, newcomer: &Connection) -> Option<IpAddr> {
        let is_same_source = |other: &Connection| other.source == newcomer.source;
        if self.open.is_empty() {
            self.max_open = MAX_OPEN;
        }
        if self.len() >= self.max_per_source && self.count(is_same_source) >= self.max_per_source {
            self.evict(is_same_source)
        } else if self.len() >= self.max_open {
            self.evict(|_| true)
        } else {
            None
        }
    }

    /// Evicts a connection if one more response of `size` bytes would pass the cap on large ones.
    pub fn make_room_for_response(&mut self, size: usize) -> Option<IpAddr> {
        let is_full = size > LARGE_RESPONSE
            && self.count(Connection::holds_large_response) >= MAX_LARGE_RESPONSES;
        is_full.then(|| self.evict(Connection::holds_large_response)).flatten()
    }

    /// Evicts half of the connections, and keeps it so until all have gone. That leaves
    /// descriptors for calling the ingress.
    pub fn halve(&mut self) -> Vec<IpAddr> {
        self.max_open = MIN_OPEN.max(self.len() / 2);
        (self.max_open..self.len()).filter_map(|_| self.evict(|_| true)).collect()
    }

    pub fn close_where(&mut self, mut should_close: impl FnMut(&Connection) -> bool) {
        self.open.retain(|_, (connection, task)| {
            let closes = should_close(connection);
            if closes {
                task.abort();
            }
            !closes
        });
    }

    fn count(&self, among: impl Fn(&Connection) -> bool) -> usize {
        self.open.iter().filter(|(_, (connection, _))| among(connection)).count()
    }

    /// Evicts the oldest connection of the source that holds the most. Those that wait for the
    /// ingress go last and are not counted, as the ingress's queue already shares them fairly.
    fn evict(&mut self, among: impl Fn(&Connection) -> bool) -> Option<IpAddr> {
        let candidates =
            self.open.iter().map(|(key, (one, _))| (key, one)).filter(|(_, one)| among(one));
        let mut held = BTreeMap::<Source, usize>::new();
        for (_, one) in candidates.clone() {
            *held.entry(one.source).or_default() += usize::from(one.waits_for_caller());
        }
        let (key, _) = candidates.min_by_key(|(_, one)| {
            let share = held[&one.source].max(ORDINARY_SHARE);
            (!one.waits_for_caller(), Reverse(share), one.since.get())
        })?;
        let (connection, task) = self.open.remove(key);
        task.abort();
        Some(connection.caller)
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;
    use crate::source::numbered;

    /// Opens `count` connections, a millisecond apart, and says who was evicted for them.
    async fn open(table: &mut Connections, source: u16, count: usize, phase: Phase) -> Vec<IpAddr> {
        let mut evicted = Vec::new();
        for _ in 0..count {
            tokio::time::advance(Duration::from_millis(1)).await;
            let connection = Connection::new(numbered(source));
            connection.enter(phase);
            evicted.extend(table.make_room(&connection));
            table.insert(connection.into(), |_| tokio::spawn(pending::<()>()).abort_handle());
        }
        evicted
    }

    #[tokio::test(start_paused = true)]
    async fn a_source_at_its_cap_evicts_only_its_own() {
        let table = &mut Connections::new(true);
        open(table, 1, 1, Phase::Reading).await;
        assert_eq!(open(table, 2, MAX_PER_SOURCE + 1, Phase::Reading).await, [numbered(2)]);
        assert!(open(table, 3, 1, Phase::Reading).await.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_table_evicts_from_the_source_that_holds_most_even_if_others_are_older() {
        let table = &mut Connections::new(true);
        open(table, 1, 50, Phase::Reading).await;
        open(table, 2, 230, Phase::Reading).await;
        open(table, 3, 232, Phase::Responding(0)).await;
        assert_eq!(open(table, 4, 3, Phase::Reading).await, [3, 3, 2].map(numbered));
        assert_eq!(table.len(), MAX_OPEN);
    }

    #[tokio::test(start_paused = true)]
    async fn among_small_sources_the_oldest_goes_unless_it_waits_for_the_ingress() {
        let table = &mut Connections::new(true);
        open(table, 0, 50, Phase::Forwarding).await;
        for source in 1..=459 {
            open(table, source, 1, Phase::Reading).await;
        }
        assert_eq!(open(table, 0, 5, Phase::Reading).await, [1, 2].map(numbered));
    }

    #[tokio::test(start_paused = true)]
    async fn large_responses_make_room_only_among_themselves() {
        let table = &mut Connections::new(true);
        open(table, 1, 100, Phase::Responding(LARGE_RESPONSE)).await;
        assert_eq!(table.make_room_for_response(LARGE_RESPONSE + 1), None);
        open(table, 2, MAX_LARGE_RESPONSES, Phase::Responding(LARGE_RESPONSE + 1)).await;
        assert_eq!(table.make_room_for_response(LARGE_RESPONSE), None);
        assert_eq!(table.make_room_for_response(LARGE_RESPONSE + 1), Some(numbered(2)));
    }
}
