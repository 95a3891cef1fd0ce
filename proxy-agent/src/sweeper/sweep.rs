//! Which entries are deleted: those for an API VIP's port 80 that the last sweep saw too, unless
//! their connection is open or has NAT.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, RandomState},
    io,
    net::{IpAddr, SocketAddr},
};

use proxy_common::datapath::HTTP_PORT;

use super::{
    conntrack::{self, Conntrack},
    sockets::Sockets,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the sweeper cannot read conntrack's table over netlink: {0}")]
    List(io::Error),
    #[error("the sweeper cannot delete a conntrack entry over netlink: {0}")]
    Delete(io::Error),
    #[error("the sweeper cannot read the open connections in /proc: {0}")]
    Sockets(io::Error),
}

pub struct Sweep {
    vips: Vec<IpAddr>,
    sockets: Sockets,
    /// The ids of the entries that the last sweep saw and this one may delete, in order.
    due: Vec<u32>,
    deleted: u64,
}

impl Sweep {
    pub fn new(vips: &[IpAddr], sockets: Sockets) -> Self {
        Self { vips: vips.to_vec(), sockets, due: Vec::new(), deleted: 0 }
    }

    pub fn deleted(&self) -> u64 {
        self.deleted
    }

    pub fn run(&mut self) -> Result<(), Error> {
        // A request would make the kernel load it.
        if !conntrack::is_loaded() {
            return Ok(());
        }
        // An id does not prove an entry's age: a new one often gets the id of the last with its ports.
        let open = self.open_connections().map_err(Error::Sockets)?;
        let conntrack = Conntrack::open().map_err(Error::List)?;
        let (mut seen, mut failure) = (Seen::default(), None);
        let listed = conntrack.list(|entry| {
            let Some(connection) = Connection::between(entry.ends, &self.vips) else { return };
            let is_due = self.due.binary_search(&entry.id).is_ok();
            if entry.has_nat || !is_due || open.contains(&connection) {
                return seen.add(entry.id, connection, entry.has_nat);
            }
            match conntrack.delete(&entry) {
                Ok(was_there) => self.deleted += u64::from(was_there),
                Err(error) => {
                    seen.add(entry.id, connection, false);
                    failure = Some(Error::Delete(error));
                }
            }
        });
        listed.map_err(Error::List)?;
        self.due = seen.ids_without_nat();
        failure.map_or(Ok(()), Err)
    }

    fn open_connections(&self) -> io::Result<BTreeSet<Connection>> {
        let mut open = BTreeSet::new();
        if !self.due.is_empty() {
            self.sockets.each_open(|ends| open.extend(Connection::between(ends, &self.vips)))?;
        }
        Ok(open)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Connection {
    vip: IpAddr,
    caller: SocketAddr,
}

impl Connection {
    /// Open vSwitch tracks from the first packet that leaves, so the VIP may be at either end.
    fn between([first, second]: [SocketAddr; 2], vips: &[IpAddr]) -> Option<Self> {
        [(second, first), (first, second)]
            .into_iter()
            .find(|(server, _)| server.port() == HTTP_PORT && vips.contains(&server.ip()))
            .map(|(server, caller)| Self { vip: server.ip(), caller })
    }
}

/// The entries that one sweep leaves. A table can hold a million, so connections are kept as hashes.
/// A collision spares an entry for one more sweep.
#[derive(Default)]
struct Seen {
    hasher: RandomState,
    /// Each entry's id and connection.
    without_nat: Vec<(u32, u32)>,
    with_nat: Vec<u32>,
}

impl Seen {
    fn add(&mut self, id: u32, connection: Connection, has_nat: bool) {
        let connection = self.hasher.hash_one(connection) as u32;
        if has_nat {
            self.with_nat.push(connection)
        } else {
            self.without_nat.push((id, connection))
        }
    }

    /// A connection with NAT is somebody's rule at work. On Open vSwitch it has a second entry in
    /// another zone, which shows no NAT and must stay too.
    fn ids_without_nat(mut self) -> Vec<u32> {
        self.with_nat.sort_unstable();
        self.without_nat.retain(|(_, connection)| self.with_nat.binary_search(connection).is_err());
        self.without_nat.sort_unstable();
        self.without_nat.iter().map(|&(id, _)| id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(first: &str, second: &str) -> Option<Connection> {
        let ends = [first, second].map(|end| end.parse().unwrap());
        Connection::between(ends, &["192.0.2.100".parse().unwrap()])
    }

    #[test]
    fn a_connection_is_ours_if_one_end_has_both_a_vip_and_port_80() {
        let ours = between("203.0.113.1:4000", "192.0.2.100:80");
        assert!(ours.is_some());
        assert_eq!(between("192.0.2.100:80", "203.0.113.1:4000"), ours);
        assert_eq!(between("203.0.113.1:80", "192.0.2.100:6443"), None);
        assert_eq!(between("192.0.2.100:4000", "192.0.2.1:80"), None);
    }

    #[test]
    fn nat_in_one_zone_spares_a_connection_in_every_zone() {
        let from = |caller| between(caller, "192.0.2.100:80").unwrap();
        let mut seen = Seen::default();
        seen.add(9, from("203.0.113.1:1"), false);
        seen.add(8, from("203.0.113.1:2"), false);
        seen.add(7, from("203.0.113.1:2"), true);
        seen.add(6, from("203.0.113.1:3"), false);
        assert_eq!(seen.ids_without_nat(), [6, 9]);
    }
}
