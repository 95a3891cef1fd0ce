//! Builds the SYN-ACK that carries a SYN cookie.

use super::{
    HTTP_PORT,
    packet::{ACK, SYN, Segment, TCP},
};

/// The header, and one option: the maximum segment size.
pub const TCP_LENGTH: usize = 24;
/// Where the checksum is in the TCP header.
pub const TCP_CHECKSUM_AT: usize = 16;

const HOP_LIMIT: u8 = 64;
const DONT_FRAGMENT: u8 = 0x40;
/// Within the listener's small receive buffer, and room enough for a validator's request.
const WINDOW: u16 = 2048;

/// The answer to `syn`.
pub struct SynAck<'a> {
    pub syn: &'a Segment,
    /// It is sent as the sequence number.
    pub cookie: u32,
    pub mss: u16,
}

impl SynAck<'_> {
    #[inline(always)]
    pub fn ipv4_header(&self) -> [u8; 20] {
        let mut header = [0; 20];
        let length = 20 + TCP_LENGTH as u8;
        header[..10].copy_from_slice(&[0x45, 0, 0, length, 0, 0, DONT_FRAGMENT, 0, HOP_LIMIT, TCP]);
        header[12..16].copy_from_slice(&self.syn.to.ipv4());
        header[16..].copy_from_slice(&self.syn.from.ipv4());
        let checksum = !fold(sum(&header));
        header[10..12].copy_from_slice(&checksum.to_ne_bytes());
        header
    }

    #[inline(always)]
    pub fn ipv6_header(&self) -> [u8; 40] {
        let mut header = [0; 40];
        header[..8].copy_from_slice(&[0x60, 0, 0, 0, 0, TCP_LENGTH as u8, TCP, HOP_LIMIT]);
        header[8..24].copy_from_slice(&self.syn.to.octets);
        header[24..].copy_from_slice(&self.syn.from.octets);
        header
    }

    /// Its checksum field is zero.
    #[inline(always)]
    pub fn tcp_header(&self) -> [u8; TCP_LENGTH] {
        let mut header = [0; TCP_LENGTH];
        header[..2].copy_from_slice(&HTTP_PORT.to_be_bytes());
        header[2..4].copy_from_slice(&self.syn.from_port.to_be_bytes());
        header[4..8].copy_from_slice(&self.cookie.to_be_bytes());
        header[8..12].copy_from_slice(&self.syn.sequence.wrapping_add(1).to_be_bytes());
        header[12..14].copy_from_slice(&[(TCP_LENGTH as u8 / 4) << 4, SYN | ACK]);
        header[14..16].copy_from_slice(&WINDOW.to_be_bytes());
        header[20..22].copy_from_slice(&[2, 4]);
        header[22..].copy_from_slice(&self.mss.to_be_bytes());
        header
    }

    /// The TCP checksum, in the two parts that checksum offload keeps apart.
    #[inline(always)]
    pub fn checksum(&self) -> Checksum {
        let Segment { from, to, is_ipv6, .. } = self.syn;
        let addresses = if *is_ipv6 {
            sum(&from.octets) + sum(&to.octets)
        } else {
            sum(&from.ipv4()) + sum(&to.ipv4())
        };
        Checksum {
            pseudo_header: fold(addresses + sum(&[0, TCP, 0, TCP_LENGTH as u8])),
            header: fold(sum(&self.tcp_header())),
        }
    }
}

/// Ones' complement sums, in network byte order.
#[derive(Clone, Copy)]
pub struct Checksum {
    pub pseudo_header: u16,
    pub header: u16,
}

impl Checksum {
    /// What belongs in the checksum field.
    #[inline(always)]
    pub fn field(self) -> [u8; 2] {
        (!fold(u64::from(self.pseudo_header) + u64::from(self.header))).to_ne_bytes()
    }
}

/// The Internet checksum is the same in any byte order and word size (RFC 1071).
#[inline(always)]
fn sum<const N: usize>(bytes: &[u8; N]) -> u64 {
    bytes.as_chunks().0.iter().map(|word| u64::from(u32::from_ne_bytes(*word))).sum()
}

#[inline(always)]
fn fold(sum: u64) -> u16 {
    (0..4).fold(sum, |sum, _| (sum & 0xffff) + (sum >> 16)) as u16
}
