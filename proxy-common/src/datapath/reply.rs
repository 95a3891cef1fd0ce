//! The segments that the programs send back: a SYN cookie, a challenge's response, and a reset.
//!
//! Conntrack starts no entry from a SYN-ACK, a FIN or a reset, and each reply is one of these. That
//! matters on Open vSwitch, which tracks whatever leaves the node.

use super::{
    HTTP_PORT,
    checksum::{Checksum, fold, long_sum, pseudo_header, sum},
    packet::{ACK, FIN, PSH, RST, SYN, Segment, TCP},
};

/// Without options.
pub const TCP_HEADER: usize = 20;

const HOP_LIMIT: u8 = 64;
const DONT_FRAGMENT: u8 = 0x40;
/// Within the listener's small receive buffer, and room enough for a validator's request.
const WINDOW: u16 = 2048;

/// The headers of a segment for the sender of `to`.
pub struct Reply<'a> {
    to: &'a Segment,
    sequence: u32,
    acknowledgment: u32,
    flags: u8,
    options_length: u8,
    /// The length and the [`sum`] of what follows the fixed header: options, or data.
    rest: (u16, u64),
}

/// The one option of a SYN-ACK: the maximum segment size.
#[inline(always)]
pub const fn mss_option(mss: u16) -> [u8; 4] {
    let [high, low] = mss.to_be_bytes();
    [2, 4, high, low]
}

impl<'a> Reply<'a> {
    /// Answers `syn`, with `cookie` as its sequence number.
    #[inline(always)]
    pub fn syn_ack(syn: &'a Segment, cookie: u32, option: &[u8; 4]) -> Self {
        Self {
            to: syn,
            sequence: cookie,
            acknowledgment: syn.sequence.wrapping_add(1),
            flags: SYN | ACK,
            options_length: 4,
            rest: (4, sum(option)),
        }
    }

    /// Acknowledges `request_length` sequence numbers, carries the first `length` bytes of
    /// `response`, and ends the connection. The rest of `response` must be zero.
    #[inline(always)]
    pub fn response<const N: usize>(
        to: &'a Segment,
        acknowledged: u32,
        request_length: u32,
        response: &[u8; N],
        length: u16,
    ) -> Self {
        Self {
            to,
            sequence: acknowledged,
            acknowledgment: to.sequence.wrapping_add(request_length),
            flags: ACK | PSH | FIN,
            options_length: 0,
            rest: (length, long_sum(response)),
        }
    }

    /// What a host sends for an ACK that belongs to no connection (RFC 9293, section 3.10.7.1).
    #[inline(always)]
    pub fn reset(to: &'a Segment, acknowledged: u32) -> Self {
        Self {
            to,
            sequence: acknowledged,
            acknowledgment: 0,
            flags: RST,
            options_length: 0,
            rest: (0, 0),
        }
    }

    #[inline(always)]
    fn tcp_length(&self) -> u16 {
        TCP_HEADER as u16 + self.rest.0
    }

    #[inline(always)]
    pub fn ipv4_header(&self) -> [u8; 20] {
        let mut header = [0; 20];
        let [high, low] = (20 + self.tcp_length()).to_be_bytes();
        header[..10].copy_from_slice(&[0x45, 0, high, low, 0, 0, DONT_FRAGMENT, 0, HOP_LIMIT, TCP]);
        header[12..16].copy_from_slice(&self.to.to.ipv4());
        header[16..].copy_from_slice(&self.to.from.ipv4());
        let checksum = !fold(sum(&header));
        header[10..12].copy_from_slice(&checksum.to_ne_bytes());
        header
    }

    #[inline(always)]
    pub fn ipv6_header(&self) -> [u8; 40] {
        let mut header = [0; 40];
        let [high, low] = self.tcp_length().to_be_bytes();
        header[..8].copy_from_slice(&[0x60, 0, 0, 0, high, low, TCP, HOP_LIMIT]);
        header[8..24].copy_from_slice(&self.to.to.octets);
        header[24..].copy_from_slice(&self.to.from.octets);
        header
    }

    /// Its checksum field is zero.
    #[inline(always)]
    pub fn tcp_header(&self) -> [u8; TCP_HEADER] {
        let mut header = [0; TCP_HEADER];
        let words = (TCP_HEADER as u8 + self.options_length) / 4;
        header[..2].copy_from_slice(&HTTP_PORT.to_be_bytes());
        header[2..4].copy_from_slice(&self.to.from_port.to_be_bytes());
        header[4..8].copy_from_slice(&self.sequence.to_be_bytes());
        header[8..12].copy_from_slice(&self.acknowledgment.to_be_bytes());
        header[12..14].copy_from_slice(&[words << 4, self.flags]);
        header[14..16].copy_from_slice(&WINDOW.to_be_bytes());
        header
    }

    /// The TCP checksum, in the two parts that checksum offload keeps apart.
    #[inline(always)]
    pub fn checksum(&self) -> Checksum {
        Checksum {
            pseudo_header: pseudo_header(self.to, self.tcp_length()),
            header: fold(sum(&self.tcp_header()) + self.rest.1),
        }
    }
}
