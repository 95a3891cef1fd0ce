//! Makes the listeners accept the SYN cookies that the eBPF programs send during a flood.
//!
//! The kernel accepts a cookie only on a listener whose queue of half-open connections overflowed
//! in the last two minutes, and a flood can be shaped so that it never does. So when the programs
//! need cookies they ask for a lease, and the agent overflows the queue itself, over loopback.

use std::{cell::RefCell, fs::File, io, net::SocketAddr, os::unix::fs::FileExt, time::Duration};

use aya::{
    Ebpf,
    maps::{Array, MapData, RingBuf},
};
use futures_util::future::try_join_all;
use proxy_common::datapath::{listener_slot, name};
use rustix::time::{ClockId, clock_gettime};
use socket2::{Domain, Socket, Type};
use tokio::{
    io::{Interest, unix::AsyncFd},
    net::TcpSocket,
    time::timeout,
};
use tracing::{info, warn};

use super::maps;
use crate::listeners::{BACKLOG, Listeners};

/// Half of the kernel's two minutes, which leaves the other half for the last cookie to return.
const LEASE: Duration = Duration::from_secs(60);
/// Not zero, as the kernel makes no cookie while more connections than this wait to be accepted.
const SHORT_BACKLOG: i32 = 8;
/// Less than the second after which a half-open connection could leave the queue by itself.
const OVERFLOW_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Cookies {
    has_helpers: bool,
    /// `net.ipv4.tcp_syncookies`, kept open because the agent can open no file once it serves.
    sysctl: Option<File>,
    /// The same for `net.netfilter.nf_conntrack_tcp_loose`.
    loose_sysctl: Option<File>,
    last_error: RefCell<Option<String>>,
}

/// What granting leases takes. It holds the listeners open, so it is dropped before they drain.
pub struct Leases {
    requests: AsyncFd<RingBuf<MapData>>,
    /// When each listener's lease expires, and when it is to be renewed.
    granted: Array<MapData, [u64; 2]>,
    listeners: Vec<(u32, Socket)>,
}

impl Leases {
    #[expect(unsafe_code)]
    pub fn new(ebpf: &mut Ebpf, listeners: &Listeners) -> io::Result<Self> {
        let requests = maps::take(ebpf, name::LEASE_REQUESTS).map_err(io::Error::other)?;
        let listeners = listeners
            .sockets
            .iter()
            .map(|(loopback, socket)| Ok((listener_slot(loopback.is_ipv6()), socket.try_clone()?)));
        Ok(Self {
            // SAFETY: the ring buffer owns its descriptor.
            requests: unsafe { AsyncFd::register_with_interest(requests, Interest::READABLE) }?,
            granted: maps::take(ebpf, name::COOKIE_LEASES).map_err(io::Error::other)?,
            listeners: listeners.collect::<io::Result<_>>()?,
        })
    }

    /// Waits for requests, and says which listeners' slots they name.
    async fn requested(&mut self) -> io::Result<[bool; 2]> {
        let (mut readable, mut slots) = (self.requests.readable_mut().await?, [false; 2]);
        while let Some(request) = readable.get_inner_mut().next() {
            slots[usize::from(*request != [0; 4])] = true;
        }
        readable.clear_ready();
        Ok(slots)
    }
}

impl Cookies {
    pub fn new(has_helpers: bool, sysctl: Option<File>, loose_sysctl: Option<File>) -> Self {
        Self { has_helpers, sysctl, loose_sysctl, last_error: RefCell::default() }
    }

    /// Whether conntrack calls a connection invalid unless it saw the SYN, which a cookie hides.
    pub fn is_conntrack_strict(&self) -> bool {
        is_zero(self.loose_sysctl.as_ref())
    }

    /// Why the guard cannot send cookies, if it cannot.
    pub fn obstacle(&self) -> Option<String> {
        self.lasting_obstacle().map(str::to_owned).or_else(|| self.last_error.borrow().clone())
    }

    fn lasting_obstacle(&self) -> Option<&'static str> {
        if !self.has_helpers {
            return Some("this kernel lacks the eBPF helpers that make them");
        }
        is_zero(self.sysctl.as_ref()).then_some("net.ipv4.tcp_syncookies is 0")
    }

    /// Grants leases for as long as it is polled. It sleeps unless there is a flood or an upgrade.
    pub async fn grant(&self, mut leases: Leases) {
        while let Ok(requested) = leases.requested().await {
            if self.lasting_obstacle().is_some() {
                continue;
            }
            for (slot, listener) in &leases.listeners {
                if requested[*slot as usize] {
                    let granted = grant_one(listener, *slot, &mut leases.granted).await;
                    self.record(granted);
                }
            }
        }
    }

    fn record(&self, granted: io::Result<()>) {
        let error =
            granted.err().map(|error| format!("cannot call the listener over loopback: {error}"));
        let before = self.last_error.replace(error.clone());
        match error {
            None => info!(
                "accepting SYN cookies, as a budget is spent or an older agent is still attached"
            ),
            Some(reason) if before.is_none() => warn!(reason, "cannot send SYN cookies"),
            Some(_) => {}
        }
    }
}

fn is_zero(sysctl: Option<&File>) -> bool {
    let mut value = [0];
    sysctl.is_some_and(|sysctl| sysctl.read_exact_at(&mut value, 0).is_ok()) && value == *b"0"
}

async fn grant_one(
    listener: &Socket,
    slot: u32,
    granted: &mut Array<MapData, [u64; 2]>,
) -> io::Result<()> {
    let now = Duration::try_from(clock_gettime(ClockId::Monotonic)).map_err(io::Error::other)?;
    overflow(listener).await?;
    let lease = [now + LEASE, now + LEASE / 2].map(|time| time.as_nanos() as u64);
    granted.set(slot, lease, 0).map_err(io::Error::other)
}

/// Shortens the listener's queue for a moment, and opens more connections than fit in it. If all
/// of them are answered, one was answered with a cookie.
async fn overflow(listener: &Socket) -> io::Result<()> {
    let address = listener.local_addr()?.as_socket().ok_or(io::ErrorKind::InvalidInput)?;
    listener.listen(SHORT_BACKLOG)?;
    // Depending on the kernel, the queue holds as many as the backlog or one more.
    let calls = try_join_all((0..SHORT_BACKLOG + 2).map(|_| half_open(address)));
    let answered = timeout(OVERFLOW_TIMEOUT, calls).await;
    listener.listen(BACKLOG)?;
    answered?.map(drop)
}

/// A connection whose SYN has been answered. The listener never accepts it, as its ACK is delayed
/// and it is reset when dropped.
async fn half_open(address: SocketAddr) -> io::Result<tokio::net::TcpStream> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    socket.set_tcp_quickack(false)?;
    socket.set_linger(Some(Duration::ZERO))?;
    TcpSocket::from_std_stream(socket.into()).connect(address).await
}
