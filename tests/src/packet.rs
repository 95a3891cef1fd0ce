//! Frames made by hand, and a way to put them on the wire and to read the replies.

use std::{
    io::IoSlice,
    net::{IpAddr, Ipv6Addr, SocketAddr},
    os::fd::OwnedFd,
    time::Instant,
};

use anyhow::{Result, bail};
use etherparse::{
    EtherType, Ethernet2Header, IpHeaders, IpNumber, Ipv4Header, Ipv6Header, NetSlice,
    PacketBuilder, PacketBuilderStep, SlicedPacket, TcpHeader, TransportSlice,
};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{
    AddressFamily, MMsgHdr, RecvFlags, SendAncillaryBuffer, SendFlags, SocketType,
    addr::{SocketAddrArg, SocketAddrLen, SocketAddrOpaque},
    bind, netdevice, recv, send, sendmmsg, socket, sockopt,
};

use crate::Host;

/// The last byte of the hardware address that these frames come from. No host has it.
pub const SENDER: u8 = 0xff;

/// An Ethernet and an IP header, for host `n`. The kernel's test runs want zero there.
pub fn ip(n: u8, from: IpAddr, to: IpAddr) -> Result<PacketBuilderStep<IpHeaders>> {
    let ethernet = PacketBuilder::ethernet2(hardware(SENDER), hardware(n));
    Ok(match (from, to) {
        (IpAddr::V4(from), IpAddr::V4(to)) => ethernet.ipv4(from.octets(), to.octets(), 64),
        (IpAddr::V6(from), IpAddr::V6(to)) => ethernet.ipv6(from.octets(), to.octets(), 64),
        _ => bail!("{from} and {to} are of different families"),
    })
}

fn hardware(n: u8) -> [u8; 6] {
    if n == 0 { [0; 6] } else { [2, 0, 0, 0, 0, n] }
}

pub fn finish(segment: PacketBuilderStep<TcpHeader>) -> Result<Vec<u8>> {
    let mut frame = Vec::new();
    segment.write(&mut frame, &[])?;
    Ok(frame)
}

/// A whole frame for host `n`. A crowd cannot use [`ip`], whose builder copies kilobytes at each step.
pub fn segment(
    n: u8,
    from: IpAddr,
    to: IpAddr,
    mut tcp: TcpHeader,
    data: &[u8],
) -> Result<Vec<u8>> {
    let length = tcp.header_len_u16() + u16::try_from(data.len())?;
    let ether_type = if to.is_ipv4() { EtherType::IPV4 } else { EtherType::IPV6 };
    let mut frame = Vec::with_capacity(128 + data.len());
    frame.extend_from_slice(
        &Ethernet2Header { source: hardware(SENDER), destination: hardware(n), ether_type }
            .to_bytes(),
    );
    match (from, to) {
        (IpAddr::V4(from), IpAddr::V4(to)) => {
            let mut ip = Ipv4Header::new(length, 64, IpNumber::TCP, from.octets(), to.octets())?;
            (ip.header_checksum, tcp.checksum) =
                (ip.calc_header_checksum(), tcp.calc_checksum_ipv4(&ip, data)?);
            frame.extend_from_slice(&ip.to_bytes());
        }
        (IpAddr::V6(from), IpAddr::V6(to)) => {
            let ip = Ipv6Header {
                payload_length: length,
                next_header: IpNumber::TCP,
                hop_limit: 64,
                source: from.octets(),
                destination: to.octets(),
                ..Ipv6Header::default()
            };
            tcp.checksum = tcp.calc_checksum_ipv6(&ip, data)?;
            frame.extend_from_slice(&ip.to_bytes());
        }
        _ => bail!("{from} and {to} are of different families"),
    }
    frame.extend_from_slice(&tcp.to_bytes());
    frame.extend_from_slice(data);
    Ok(frame)
}

/// A TCP segment from port 80.
pub struct Received {
    pub to: SocketAddr,
    pub header: TcpHeader,
    pub data: Vec<u8>,
}

impl Received {
    fn decode(frame: &[u8]) -> Option<Self> {
        let sliced = SlicedPacket::from_ethernet(frame).ok()?;
        let (to, tcp): (IpAddr, _) = match (sliced.net?, sliced.transport?) {
            (NetSlice::Ipv4(ip), TransportSlice::Tcp(tcp)) => {
                (ip.header().destination_addr().into(), tcp)
            }
            (NetSlice::Ipv6(ip), TransportSlice::Tcp(tcp)) => {
                (ip.header().destination_addr().into(), tcp)
            }
            _ => return None,
        };
        let (to, data) = ((to, tcp.destination_port()).into(), tcp.payload().to_vec());
        (tcp.source_port() == 80).then(|| Self { to, header: tcp.to_header(), data })
    }

    /// The number that acknowledges all of it.
    pub fn end(&self) -> u32 {
        let length = self.data.len() as u32 + u32::from(self.header.syn || self.header.fin);
        self.header.sequence_number.wrapping_add(length)
    }
}

pub fn syn(n: u8, from: SocketAddr, to: SocketAddr, sequence: u32) -> Result<Vec<u8>> {
    let mut header = TcpHeader::new(from.port(), to.port(), sequence, 65535);
    header.syn = true;
    segment(n, from.ip(), to.ip(), header, &[])
}

/// An address in the `n`th of many /64s, each of which is a source of its own to the guard.
pub fn stranger(n: u32) -> IpAddr {
    Ipv6Addr::new(0x2001, 0xdb8, 0x8000 | (n >> 16) as u16, n as u16, 0, 0, 0, 1).into()
}

/// The prefix that holds every [`stranger`].
pub const STRANGERS: &str = "2001:db8:8000::/33";

/// Sends frames from a host's `eth0` just as they are.
pub struct Wire(OwnedFd);

impl Wire {
    pub fn on(host: &Host) -> Result<Self> {
        Self::open(host, 0)
    }

    /// It also gets the frames that arrive in the family of `address`.
    pub fn listening(host: &Host, address: IpAddr) -> Result<Self> {
        let protocol = if address.is_ipv4() { libc::ETH_P_IP } else { libc::ETH_P_IPV6 };
        let wire = Self::open(host, protocol as u16)?;
        sockopt::set_socket_recv_buffer_size_force(&wire.0, 4 << 20)?;
        Ok(wire)
    }

    /// The next segment from port 80, unless none has come by `deadline`.
    pub fn receive(&self, deadline: Instant) -> Result<Option<Received>> {
        let mut frame = [0; 2048];
        loop {
            match recv(&self.0, &mut frame, RecvFlags::DONTWAIT) {
                Ok((length, _)) => match Received::decode(&frame[..length]) {
                    None => {}
                    received => return Ok(received),
                },
                Err(rustix::io::Errno::AGAIN) => {
                    let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                        return Ok(None);
                    };
                    poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&left.try_into()?))?;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn open(host: &Host, protocol: u16) -> Result<Self> {
        host.enter(|| {
            let wire = socket(AddressFamily::PACKET, SocketType::RAW, None)?;
            let interface = netdevice::name_to_index(&wire, "eth0")?;
            bind(
                &wire,
                &LinkAddress {
                    family: AddressFamily::PACKET.as_raw(),
                    protocol: protocol.to_be(),
                    interface,
                    unused: [0; 12],
                },
            )?;
            Ok(Self(wire))
        })
    }

    pub fn send(&self, frame: &[u8]) -> Result<()> {
        ignore_drops(send(&self.0, frame, SendFlags::empty()))
    }

    /// Sends the frames with one system call.
    pub fn send_all<'a>(&self, frames: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let mut parts: Vec<_> =
            frames.map(|frame| ([IoSlice::new(frame)], SendAncillaryBuffer::default())).collect();
        let mut messages: Vec<_> =
            parts.iter_mut().map(|(frame, control)| MMsgHdr::new(frame, control)).collect();
        ignore_drops(sendmmsg(&self.0, &mut messages, SendFlags::empty()))
    }
}

/// A veth reports what its peer dropped.
fn ignore_drops(sent: rustix::io::Result<usize>) -> Result<()> {
    match sent {
        Ok(_) | Err(rustix::io::Errno::NOBUFS) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

#[repr(C)]
struct LinkAddress {
    family: u16,
    protocol: u16,
    interface: u32,
    unused: [u8; 12],
}

// SAFETY: the type has the layout of `sockaddr_ll`, and the whole of it is passed.
#[expect(unsafe_code)]
unsafe impl SocketAddrArg for LinkAddress {
    unsafe fn with_sockaddr<R>(
        &self,
        call: impl FnOnce(*const SocketAddrOpaque, SocketAddrLen) -> R,
    ) -> R {
        call(std::ptr::from_ref(self).cast(), size_of::<Self>() as SocketAddrLen)
    }
}
