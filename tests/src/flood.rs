//! Floods of a stated size, from one host of the lab.

use std::{
    net::{IpAddr, SocketAddr},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, Socket, Type};

use crate::{
    Host, Site,
    lan::{API_VIPS, addresses},
    packet::{self, STRANGERS, Wire},
    site::NODE,
};

const NUMBER: u8 = 66;
const OWN_ADDRESSES: [IpAddr; 2] = addresses(NUMBER);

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

    /// Sends `count` different SYNs from its own IPv4 address, at most `rate` a second.
    pub fn syns(&self, count: u32, rate: u32) -> Result<()> {
        let frame = packet::syn(NODE, (OWN_ADDRESSES[0], 0).into(), (API_VIPS[0], 80).into(), 0)?;
        // The source port, offset by the sequence number.
        self.vary(frame, [34, 38], count, rate, |n| (1024 + n as u16).to_be_bytes())
    }

    /// Like [`Flooder::syns`], each from an IPv6 /64 of its own.
    pub fn forged_syns(&self, count: u32, rate: u32) -> Result<()> {
        let frame = packet::syn(NODE, "[2001:db8::]:40000".parse()?, (API_VIPS[1], 80).into(), 0)?;
        // The source's network, offset by its host part.
        self.vary(frame, [26, 34], count, rate, |n| (1 << 31 | n).to_be_bytes())
    }

    /// Writes each value in one place and its complement in another, which keeps the checksum.
    fn vary<const N: usize>(
        &self,
        mut frame: Vec<u8>,
        [at, offset]: [usize; 2],
        count: u32,
        rate: u32,
        value: impl Fn(u32) -> [u8; N],
    ) -> Result<()> {
        let start = Instant::now();
        for n in 0..count {
            frame[at..at + N].copy_from_slice(&value(n));
            for byte in 0..N {
                frame[offset + byte] = !frame[at + byte];
            }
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
                let socket =
                    Socket::new(Domain::for_address(to), Type::STREAM.nonblocking(), None)?;
                // So that the ports are free again as soon as these are dropped.
                socket.set_linger(Some(Duration::ZERO))?;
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
