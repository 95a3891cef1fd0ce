//! Every open connection, so that caps and deadlines are kept in one place and with one timer.
//!
//! A newcomer is never refused. Whoever has kept us waiting longest makes room for it.

use std::{cell::Cell, net::IpAddr, rc::Rc, time::Duration};

use proxy_common::datapath::Address;
use slab::Slab;
use tokio::{task::AbortHandle, time::Instant};

/// Each can cost 20 kB, with a head that fills its buffer.
const MAX_OPEN: usize = 512;
const MIN_OPEN: usize = 8;
const MAX_PER_SOURCE: usize = 256;
/// For a client to take one response and send the whole head of its next request.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// Ordered by who is evicted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    Client,
    Ingress,
}

/// What a connection's task shares with the table.
pub struct Client {
    pub address: IpAddr,
    source: Address,
    /// Who is being waited for, and since when.
    waiting: Cell<(Turn, Instant)>,
    /// It has had its answer, and has sent nothing since.
    pub is_at_rest: Cell<bool>,
    /// The response being written is its last.
    pub is_closing: Cell<bool>,
}

impl Client {
    pub fn new(address: IpAddr, now: Instant) -> Self {
        let (source, waiting) = (Address::from(address).source(), Cell::new((Turn::Client, now)));
        Self { address, source, waiting, is_at_rest: false.into(), is_closing: false.into() }
    }

    pub fn wait_for(&self, turn: Turn, now: Instant) {
        self.waiting.set((turn, now));
    }

    /// The wait for the ingress has a deadline of its own.
    pub fn is_overdue(&self, now: Instant) -> bool {
        matches!(self.waiting.get(), (Turn::Client, since) if now - since >= PATIENCE)
    }
}

pub struct Connections {
    open: Slab<(Rc<Client>, AbortHandle)>,
    per_source: usize,
    /// Below [`MAX_OPEN`] while descriptors are short.
    overall: usize,
}

impl Connections {
    pub fn new(cap_sources: bool) -> Self {
        let per_source = if cap_sources { MAX_PER_SOURCE } else { MAX_OPEN };
        Self { open: Slab::new(), per_source, overall: MAX_OPEN }
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    /// `spawn` is given the key that its task must [`remove`](Self::remove) if it ends by itself.
    pub fn insert(&mut self, client: Rc<Client>, spawn: impl FnOnce(usize) -> AbortHandle) {
        let entry = self.open.vacant_entry();
        let task = spawn(entry.key());
        entry.insert((client, task));
    }

    pub fn remove(&mut self, key: usize) {
        self.open.remove(key);
    }

    /// Evicts a connection if `newcomer` would pass a cap, and says whose it was.
    pub fn make_room(&mut self, newcomer: &Client) -> Option<IpAddr> {
        let is_kin = |client: &Client| client.source == newcomer.source;
        let kin = || self.open.iter().filter(|(_, (client, _))| is_kin(client)).count();
        if self.open.is_empty() {
            self.overall = MAX_OPEN;
        }
        if self.len() >= self.per_source && kin() >= self.per_source {
            self.evict(is_kin)
        } else if self.len() >= self.overall {
            self.evict(|_| true)
        } else {
            None
        }
    }

    /// Evicts half of the connections, and keeps it so until all have gone. That leaves
    /// descriptors for calling the ingress.
    pub fn halve(&mut self) -> Vec<IpAddr> {
        self.overall = MIN_OPEN.max(self.len() / 2);
        (self.overall..self.len()).filter_map(|_| self.evict(|_| true)).collect()
    }

    fn evict(&mut self, among: impl Fn(&Client) -> bool) -> Option<IpAddr> {
        let candidates = self.open.iter().filter(|(_, (client, _))| among(client));
        let (key, _) = candidates.min_by_key(|(_, (client, _))| client.waiting.get())?;
        let (client, task) = self.open.remove(key);
        task.abort();
        Some(client.address)
    }

    pub fn close_where(&mut self, mut should_close: impl FnMut(&Client) -> bool) {
        self.open.retain(|_, (client, task)| {
            let closes = should_close(client);
            if closes {
                task.abort();
            }
            !closes
        });
    }
}

#[cfg(test)]
mod tests {
    use std::{future::pending, net::Ipv6Addr};

    use super::*;

    fn address(network: u16, host: u16) -> IpAddr {
        Ipv6Addr::new(0x2001, 0xdb8, 0, network, 0, 0, 0, host).into()
    }

    /// Opens a connection a millisecond after the last, and says who was evicted for it.
    async fn open(table: &mut Connections, address: IpAddr, turn: Turn) -> Option<IpAddr> {
        tokio::time::advance(Duration::from_millis(1)).await;
        let client = Client::new(address, Instant::now());
        client.wait_for(turn, Instant::now());
        let evicted = table.make_room(&client);
        table.insert(client.into(), |_| tokio::spawn(pending::<()>()).abort_handle());
        evicted
    }

    #[tokio::test(start_paused = true)]
    async fn a_source_at_its_cap_evicts_only_its_own() {
        let table = &mut Connections::new(true);
        open(table, address(9, 9), Turn::Client).await;
        for host in 0..MAX_PER_SOURCE as u16 {
            assert_eq!(open(table, address(1, host), Turn::Client).await, None);
        }
        assert_eq!(open(table, address(1, 999), Turn::Client).await, Some(address(1, 0)));
        assert_eq!(open(table, address(2, 0), Turn::Client).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_table_evicts_the_oldest_idle_connection_before_an_older_busy_one() {
        let table = &mut Connections::new(false);
        open(table, address(1, 0), Turn::Ingress).await;
        for host in 1..MAX_OPEN as u16 {
            assert_eq!(open(table, address(1, host), Turn::Client).await, None);
        }
        assert_eq!(open(table, address(2, 0), Turn::Client).await, Some(address(1, 1)));
        assert_eq!(table.len(), MAX_OPEN);
    }
}
