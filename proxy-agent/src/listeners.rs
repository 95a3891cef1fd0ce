//! The sockets that packets are steered to. They are on loopback, so nothing else reaches them.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::fd::AsRawFd,
    time::Duration,
};

use socket2::{Domain, Socket, Type};
use tracing::info;

pub const BACKLOG: i32 = 1024;
/// For each direction, and the kernel doubles it. Left alone, a connection's buffers would grow to
/// megabytes for a caller that asks.
const BUFFER: usize = 4 * 1024;

pub struct Listeners {
    pub port: u16,
    /// One for each family that has an API VIP.
    pub sockets: Vec<(IpAddr, Socket)>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}")]
pub struct Error {
    address: SocketAddr,
    source: io::Error,
}

impl Listeners {
    /// Takes a free port if `wanted` is in use. Sharing it with an older agent would reset
    /// connections when that one stops.
    pub fn bind(api_vips: &[IpAddr], wanted: u16) -> Result<Self, Error> {
        let is_taken = |error: &Error| error.source.kind() == io::ErrorKind::AddrInUse;
        let mut bound = Self::bind_on(api_vips, wanted);
        // A port that is free in one family may be taken in the other.
        for _ in 0..8 {
            if bound.as_ref().is_err_and(is_taken) {
                bound = Self::bind_on(api_vips, 0);
            }
        }
        bound.inspect(|Self { port, .. }| {
            if *port != wanted {
                info!(wanted, port, "the port is taken, so listening on a free one");
            }
        })
    }

    fn bind_on(api_vips: &[IpAddr], mut port: u16) -> Result<Self, Error> {
        let mut sockets = Vec::new();
        for loopback in [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()] {
            if api_vips.iter().any(|vip| vip.is_ipv6() == loopback.is_ipv6()) {
                let address = SocketAddr::new(loopback, port);
                let socket;
                (socket, port) = listen(address).map_err(|source| Error { address, source })?;
                sockets.push((loopback, socket));
            }
        }
        Ok(Self { port, sockets })
    }
}

/// Connections inherit every option, so none costs a system call later.
fn listen(address: SocketAddr) -> io::Result<(Socket, u16)> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    // Without this, one steered connection would stop a router from binding 0.0.0.0:80.
    socket.set_reuse_address(true)?;
    // Without this, a node with any NAT chain would discard tc's choice of this socket.
    match address {
        SocketAddr::V4(_) => socket.set_ip_transparent_v4(true)?,
        SocketAddr::V6(_) => socket.set_ip_transparent_v6(true)?,
    }
    socket.set_tcp_nodelay(true)?;
    socket.set_send_buffer_size(BUFFER)?;
    socket.set_recv_buffer_size(BUFFER)?;
    // A connection that has not ended when it is closed is reset, even if the agent is killed.
    socket.set_linger(Some(Duration::ZERO))?;
    defer_accept(&socket)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    let bound = socket.local_addr()?.as_socket().unwrap_or(address);
    Ok((socket, bound.port()))
}

/// Wakes the agent only once a request is there, or the caller has been silent for a second. That is
/// less than a stopping agent goes on accepting.
#[expect(unsafe_code)]
fn defer_accept(socket: &Socket) -> io::Result<()> {
    let seconds: libc::c_int = 1;
    let (value, length) = ((&raw const seconds).cast(), size_of_val(&seconds) as libc::socklen_t);
    // SAFETY: the length is the value's own, and the kernel only reads it.
    let result = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_DEFER_ACCEPT,
            value,
            length,
        )
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
