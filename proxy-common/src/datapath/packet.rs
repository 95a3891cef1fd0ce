//! Finds TCP to port 80 in an Ethernet frame.
//!
//! Every packet that the API server receives runs through this, so the tests that rule most of
//! them out come first, and addresses are read last.

use super::{Address, HTTP_PORT};

/// A frame, wherever its bytes are.
pub trait Frame {
    /// `None` if the frame ends first.
    fn read<const N: usize>(&self, offset: usize) -> Option<[u8; N]>;

    /// Like `read`, but it may give up on bytes that are not cheap to reach.
    #[inline(always)]
    fn peek<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        self.read(offset)
    }
}

impl Frame for [u8] {
    fn read<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        self.get(offset..)?.first_chunk().copied()
    }
}

/// A TCP segment to port 80, or a packet that may hide one.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub from: Address,
    pub to: Address,
    pub from_port: u16,
    pub sequence: u32,
    pub is_ipv6: bool,
    /// It may not reach TCP as it is: it is a first fragment, is authenticated, or is routed on.
    pub is_indirect: bool,
    /// SYN is set and ACK is clear, or the flags cannot be read.
    pub opens: bool,
}

/// A [`Segment`], and where its headers are in the frame.
#[derive(Clone, Copy, Debug)]
pub struct Packet {
    pub segment: Segment,
    pub ip_at: usize,
    pub tcp_at: usize,
    /// The TCP flags, or zero if they cannot be read.
    pub flags: u8,
}

impl Packet {
    /// Whether it could be the third packet of a handshake.
    #[inline(always)]
    pub const fn is_ack(&self) -> bool {
        self.flags & (SYN | ACK | RST) == ACK
    }

    /// Whether it has the ACK flag. A SYN-ACK counts too.
    #[inline(always)]
    pub const fn acknowledges(&self) -> bool {
        self.flags & ACK != 0
    }

    #[inline(always)]
    pub const fn is_reset(&self) -> bool {
        self.flags & RST != 0
    }

    #[inline(always)]
    pub const fn has_fin(&self) -> bool {
        self.flags & FIN != 0
    }

    /// Only such a SYN is answered with a cookie.
    #[inline(always)]
    pub const fn is_ordinary_syn(&self) -> bool {
        self.flags & (SYN | ACK | RST | FIN) == SYN && self.is_ordinary()
    }

    /// Whether it is as real callers send them: from another host's address, and with no IP option
    /// or extension header. Only such a packet gets a reply from the programs.
    #[inline(always)]
    pub const fn is_ordinary(&self) -> bool {
        let Segment { from, to, is_ipv6, is_indirect, .. } = self.segment;
        self.tcp_at - self.ip_at == if is_ipv6 { 40 } else { 20 }
            && !is_indirect
            && from.is_remote_unicast()
            // An IPv6 header can hold IPv4-mapped addresses, which no host uses on the wire.
            && from.is_ipv4() != is_ipv6
            && to.is_ipv4() != is_ipv6
    }

    /// How many VLAN tags are in the frame.
    #[inline(always)]
    pub const fn tags(&self) -> usize {
        (self.ip_at - ETHER_TYPE_AT - 2) / 4
    }
}

const ETHER_TYPE_AT: usize = 12;
const IPV4: [u8; 2] = [0x08, 0x00];
const IPV6: [u8; 2] = [0x86, 0xdd];
const VLAN: [u8; 2] = [0x81, 0x00];
const OUTER_VLAN: [u8; 2] = [0x88, 0xa8];
const MAX_VLAN_TAGS: usize = 2;

const HOP_BY_HOP: u8 = 0;
pub(super) const TCP: u8 = 6;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const AUTHENTICATION: u8 = 51;
const DESTINATION_OPTIONS: u8 = 60;
/// The verifier wants a bound. RFC 8200 has a sender use at most six of these five kinds.
const MAX_EXTENSION_HEADERS: usize = 8;

pub(super) const FIN: u8 = 0x01;
pub(super) const SYN: u8 = 0x02;
pub(super) const RST: u8 = 0x04;
pub(super) const PSH: u8 = 0x08;
pub(super) const ACK: u8 = 0x10;

/// Where TCP starts, and [`Segment::is_indirect`].
struct Payload {
    at: usize,
    is_indirect: bool,
    /// The extension headers go on past the last that we read, or into another fragment.
    is_hidden: bool,
}

#[inline(always)]
pub fn locate<F: Frame + ?Sized>(frame: &F) -> Option<Packet> {
    if is_plainly_not_ours(frame) {
        return None;
    }
    let (ip, is_ipv6) = network_header(frame)?;
    let tcp = if is_ipv6 { ipv6_payload(frame, ip) } else { ipv4_payload(frame, ip) }?;
    // Conntrack reads any chain to its end, and may find a SYN for port 80 there.
    let [from_high, from_low, _, _, sequence @ ..] = match tcp.is_hidden {
        true => [0; 8],
        false => {
            frame.read::<8>(tcp.at).filter(|tcp| [tcp[2], tcp[3]] == HTTP_PORT.to_be_bytes())?
        }
    };
    let (flags, opens) = match frame.read(tcp.at + 13).filter(|_| !tcp.is_hidden) {
        Some([flags]) => (flags, flags & (SYN | ACK) == SYN),
        // Flags in the next fragment may be a SYN's, and must not slip past the guard.
        None if tcp.is_indirect => (0, true),
        None => return None,
    };
    let (from, to) = addresses(frame, ip, is_ipv6)?;
    let segment = Segment {
        from,
        to,
        from_port: u16::from_be_bytes([from_high, from_low]),
        sequence: u32::from_be_bytes(sequence),
        is_ipv6,
        is_indirect: tcp.is_indirect,
        opens,
    };
    Some(Packet { segment, ip_at: ip, tcp_at: tcp.at, flags })
}

/// For a SYN-ACK from port 80: the ACK that would complete its handshake, and the number that this
/// would acknowledge.
#[inline(always)]
pub fn awaited_ack<F: Frame + ?Sized>(frame: &F) -> Option<(Segment, u32)> {
    let (ip, is_ipv6) = network_header(frame)?;
    // No server sends a SYN-ACK with extension headers.
    let tcp_at = match is_ipv6 {
        true => (frame.read(ip + 6)? == [TCP]).then_some(ip + 40)?,
        false => ipv4_payload(frame, ip)?.at,
    };
    if frame.read(tcp_at)? != HTTP_PORT.to_be_bytes() {
        return None;
    }
    let ([flags], (vip, caller)) = (frame.read(tcp_at + 13)?, addresses(frame, ip, is_ipv6)?);
    let ack = Segment {
        from: caller,
        to: vip,
        from_port: u16::from_be_bytes(frame.read(tcp_at + 2)?),
        sequence: u32::from_be_bytes(frame.read(tcp_at + 8)?),
        is_ipv6,
        is_indirect: false,
        opens: false,
    };
    let acknowledged = u32::from_be_bytes(frame.read(tcp_at + 4)?).wrapping_add(1);
    (flags & (SYN | ACK | RST) == SYN | ACK).then_some((ack, acknowledged))
}

/// The source and the destination.
#[inline(always)]
fn addresses<F: Frame + ?Sized>(frame: &F, ip: usize, is_ipv6: bool) -> Option<(Address, Address)> {
    Some(if is_ipv6 {
        (Address { octets: frame.read(ip + 8)? }, Address { octets: frame.read(ip + 24)? })
    } else {
        (Address::from_ipv4(frame.read(ip + 12)?), Address::from_ipv4(frame.read(ip + 16)?))
    })
}

/// A short cut for nearly all traffic: with no tag, option or extension, the port has a fixed place.
#[inline(always)]
fn is_plainly_not_ours<F: Frame + ?Sized>(frame: &F) -> bool {
    const IP: usize = ETHER_TYPE_AT + 2;
    const PORT: [u8; 2] = HTTP_PORT.to_be_bytes();
    let Some(head) = frame.peek::<{ IP + 24 }>(0) else { return false };
    match ([head[IP - 2], head[IP - 1]], head[IP], head[IP + 6]) {
        (IPV4, 0x45, _) => [head[IP + 22], head[IP + 23]] != PORT,
        (IPV6, _, TCP) => frame.peek(IP + 42).is_some_and(|port| port != PORT),
        _ => false,
    }
}

/// Where IP starts, and whether it is IPv6. XDP sees VLAN tags; for tc the kernel has removed one.
#[inline(always)]
fn network_header<F: Frame + ?Sized>(frame: &F) -> Option<(usize, bool)> {
    for tags in 0..=MAX_VLAN_TAGS {
        let at = ETHER_TYPE_AT + 4 * tags;
        match frame.read(at)? {
            IPV4 => return Some((at + 2, false)),
            IPV6 => return Some((at + 2, true)),
            VLAN | OUTER_VLAN => {}
            _ => break,
        }
    }
    None
}

#[inline(always)]
fn ipv4_payload<F: Frame + ?Sized>(frame: &F, ip: usize) -> Option<Payload> {
    let [first, _, _, _, _, _, high, low, _, protocol] = frame.read(ip)?;
    let length = usize::from(first & 0x0f) * 4;
    let fragment = u16::from_be_bytes([high, low]);
    // Later fragments carry no TCP header, so their port is unknowable.
    let readable = protocol == TCP && first >> 4 == 4 && length >= 20 && fragment & 0x1fff == 0;
    let is_indirect = fragment & 0x2000 != 0;
    readable.then_some(Payload { at: ip + length, is_indirect, is_hidden: false })
}

#[inline(always)]
fn ipv6_payload<F: Frame + ?Sized>(frame: &F, ip: usize) -> Option<Payload> {
    let [first, _, _, _, high, low, mut kind] = frame.read(ip)?;
    let end = ip + 40 + usize::from(u16::from_be_bytes([high, low]));
    let mut payload = Payload { at: ip + 40, is_indirect: false, is_hidden: false };
    for _ in 0..MAX_EXTENSION_HEADERS {
        // What follows a fragment in its frame is padding, which the sender can make look like a header.
        if !is_extension(kind) || payload.is_indirect && payload.at + 8 > end {
            break;
        }
        let [next, length, high, low] = frame.read(payload.at)?;
        payload.at += match kind {
            FRAGMENT if u16::from_be_bytes([high, low]) >> 3 != 0 => return None,
            FRAGMENT => 8,
            AUTHENTICATION => 8 + usize::from(length) * 4,
            _ => 8 + usize::from(length) * 8,
        };
        // Conntrack reads past all of these, so the guard must too.
        payload.is_indirect |=
            matches!((kind, low), (FRAGMENT | AUTHENTICATION, _) | (ROUTING, 1..));
        kind = next;
    }
    payload.is_hidden = is_extension(kind);
    payload.is_indirect |= payload.is_hidden;
    ((kind == TCP || payload.is_hidden) && first >> 4 == 6).then_some(payload)
}

#[inline(always)]
const fn is_extension(kind: u8) -> bool {
    matches!(kind, HOP_BY_HOP | ROUTING | FRAGMENT | AUTHENTICATION | DESTINATION_OPTIONS)
}
