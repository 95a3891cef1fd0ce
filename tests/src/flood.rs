//! The host that floods come from, and floods of a stated size from its real addresses.

use std::{
    net::{IpAddr, SocketAddr},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use rustix::{
    io::Errno,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};
use socket2::Socket;

use crate::{
    Host, Site,
    forged::IPV4_SOURCES,
    http,
    lan::{API_VIPS, addresses},
    packet::{self, STRANGERS, Wire},
    site::NODE,
};

pub const NUMBER: u8 = 66;
pub const OWN_ADDRESSES: [IpAddr; 2] = addresses(NUMBER);

pub struct Flooder {
    pub host: Host,
    pub(crate) wire: Wire,
}

impl Flooder {
    /// It owns every [`packet::stranger`] address and every forged one, so replies stay in the lab.
    pub fn new(site: &Site) -> Result<Self> {
        let host = site.lan.host("flooder", NUMBER)?;
        for (prefix, own) in [IPV4_SOURCES, STRANGERS].into_iter().zip(OWN_ADDRESSES) {
            host.run(&format!("ip route add local {prefix} dev lo"))?;
            site.node.run(&format!("ip route add {prefix} via {own}"))?;
        }
        Ok(Self { wire: Wire::on(&host)?, host })
    }

    /// Its resets would remove the conntrack entries that its SYNs made.
    pub fn deaf(self) -> Result<Self> {
        let rules = "table inet deaf { chain in { type filter hook input priority 0; tcp sport 80 drop; }; }";
        self.host.feed("nft -f -", rules)?;
        Ok(self)
    }

    /// Sends `count` different SYNs from its own IPv4 address, at most `rate` a second.
    pub fn syns(&self, count: u32, rate: u32) -> Result<()> {
        let (to, start) = ((API_VIPS[0], 80).into(), Instant::now());
        let mut frame = packet::syn(NODE, (OWN_ADDRESSES[0], 0).into(), to, 0)?;
        for n in 0..count {
            // The port's complement goes in the sequence number, which keeps the checksum.
            let port = 1024 + n as u16;
            frame[34..36].copy_from_slice(&port.to_be_bytes());
            frame[38..40].copy_from_slice(&(!port).to_be_bytes());
            self.wire.send(&frame)?;
            if n % 64 == 0 {
                thread::sleep(
                    (Duration::from_secs(n.into()) / rate).saturating_sub(start.elapsed()),
                );
            }
        }
        Ok(())
    }
}

/// Nearly all that the limit on a head allows, which is the most that it can cost.
static HALF: LazyLock<String> = LazyLock::new(|| {
    format!("GET /.well-known/acme-challenge/half HTTP/1.1\r\nPadding: {}", "x".repeat(8000))
});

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
        raise_file_limit()?;
        let mut held = Self { connecting: Vec::new(), sent: Vec::new() };
        host.enter(|| {
            for n in 0..count {
                let socket = http::begin_connection((from(n), 10_000 + n as u16).into(), to)?;
                // So that the ports are free again as soon as these are dropped.
                socket.set_linger(Some(Duration::ZERO))?;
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
        // One that the server has already evicted got as far as any.
        let was_reset = |error: std::io::Error| {
            matches!(Errno::from_io_error(&error), Some(Errno::CONNRESET | Errno::PIPE))
        };
        let is_sent = socket.send(HALF.as_bytes()).err().is_none_or(was_reset);
        if is_sent { &mut self.sent } else { &mut self.connecting }.push(socket);
    }
}

/// Lets this process, and those that it starts, hold as many sockets as the machine allows.
pub fn raise_file_limit() -> Result<()> {
    let files = getrlimit(Resource::Nofile);
    Ok(setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?)
}

pub fn conntrack_entries(node: &Host) -> Result<u32> {
    let count =
        node.enter(|| std::fs::read_to_string("/proc/sys/net/netfilter/nf_conntrack_count"))?;
    Ok(count.trim().parse()?)
}
