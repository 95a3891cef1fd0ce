//! Floods of a stated size, from one host of the lab.

use std::{
    net::{IpAddr, SocketAddr},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

use crate::{
    Host, Site,
    lan::addresses,
    packet::{self, STRANGERS, Wire},
    site::NODE,
};

const NUMBER: u8 = 66;
pub const OWN_ADDRESSES: [IpAddr; 2] = addresses(NUMBER);

pub struct Flooder {
    pub host: Host,
    wire: Wire,
}

impl Flooder {
    /// It owns every [`packet::stranger`] address.
    pub fn new(site: &Site) -> Result<Self> {
        let host = site.lan.host("flooder", NUMBER)?;
        host.run(&format!("ip route add local {STRANGERS} dev lo"))?;
        site.node.run(&format!("ip route add {STRANGERS} via {}", OWN_ADDRESSES[1]))?;
        Ok(Self { wire: Wire::on(&host)?, host })
    }

    /// Its resets would remove the conntrack entries that its SYNs made.
    pub fn deaf(self) -> Result<Self> {
        let rules = "table inet deaf { chain in { type filter hook input priority 0; tcp sport 80 drop; }; }";
        self.host.feed("nft -f -", rules)?;
        Ok(self)
    }

    /// Sends `count` different SYNs for port 80 of `to`, at most `rate` a second.
    pub fn syns(
        &self,
        count: u32,
        rate: u32,
        from: impl Fn(u32) -> IpAddr,
        to: IpAddr,
    ) -> Result<()> {
        let start = Instant::now();
        for n in 0..count {
            let from = (from(n), 1024 + (n % 60_000) as u16);
            self.wire.send(&packet::syn(NODE, from.into(), (to, 80).into(), n)?)?;
            if n % 64 == 0 {
                thread::sleep(
                    (Duration::from_secs(n.into()) / rate).saturating_sub(start.elapsed()),
                );
            }
        }
        Ok(())
    }
}

/// Connections that send half of a request and then wait.
pub struct HalfSent {
    connecting: Vec<Socket>,
    sent: Vec<Socket>,
}

impl HalfSent {
    pub fn open(
        host: &Host,
        count: u32,
        from: impl Fn(u32) -> IpAddr + Sync,
        to: SocketAddr,
    ) -> Result<Self> {
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
        let mut held = Self { connecting: Vec::new(), sent: Vec::new() };
        host.enter(|| {
            for n in 0..count {
                let socket =
                    Socket::new(Domain::for_address(to), Type::STREAM.nonblocking(), None)?;
                if to.is_ipv6() {
                    socket.set_freebind_v6(true)?;
                }
                socket.bind(&SocketAddr::new(from(n), 10_000 + n as u16).into())?;
                // It is under way, and a failure shows as a request that is never sent.
                let _ = socket.connect(&to.into());
                held.offer(socket);
            }
            Ok(held)
        })
    }

    /// Sends on the connections that have opened since, and says how many have sent in all.
    pub fn send(&mut self) -> usize {
        for socket in std::mem::take(&mut self.connecting) {
            self.offer(socket);
        }
        self.sent.len()
    }

    fn offer(&mut self, socket: Socket) {
        let is_sent =
            socket.send(b"GET /.well-known/acme-challenge/half HTTP/1.1\r\nHost: ").is_ok();
        if is_sent { &mut self.sent } else { &mut self.connecting }.push(socket);
    }
}

pub fn conntrack_entries(node: &Host) -> Result<u32> {
    let count =
        node.enter(|| std::fs::read_to_string("/proc/sys/net/netfilter/nf_conntrack_count"))?;
    Ok(count.trim().parse()?)
}
