//! TCP's checksum, for the segments that the programs read and write themselves.

use core::hint::black_box;

use super::packet::{Segment, TCP};

/// Where the checksum is in the TCP header.
pub const TCP_CHECKSUM_AT: usize = 16;

/// Ones' complement sums, in network byte order.
#[derive(Clone, Copy)]
pub struct Checksum {
    pub pseudo_header: u16,
    /// With the options and the data.
    pub header: u16,
}

impl Checksum {
    /// What belongs in the checksum field.
    #[inline(always)]
    pub fn field(self) -> [u8; 2] {
        (!fold(u64::from(self.pseudo_header) + u64::from(self.header))).to_ne_bytes()
    }
}

/// Whether the `length` bytes of TCP in `bytes`, after which it is zero, arrived as they were sent.
///
/// A segment from a virtual device, or one that the kernel has verified and merged, holds the sum of
/// the pseudo-header alone. Damage gives that value as rarely as it gives the right checksum.
#[inline(always)]
pub fn is_intact<const N: usize>(segment: &Segment, bytes: &[u8; N], length: u16) -> bool {
    let pseudo_header = pseudo_header(segment, length);
    let field = u16::from_ne_bytes([bytes[TCP_CHECKSUM_AT], bytes[TCP_CHECKSUM_AT + 1]]);
    field == pseudo_header || fold(u64::from(pseudo_header) + long_sum(bytes)) == u16::MAX
}

/// It is the same in both directions.
#[inline(always)]
pub(super) fn pseudo_header(Segment { from, to, is_ipv6, .. }: &Segment, length: u16) -> u16 {
    let addresses = if *is_ipv6 {
        sum(&from.octets) + sum(&to.octets)
    } else {
        sum(&from.ipv4()) + sum(&to.ipv4())
    };
    let [high, low] = length.to_be_bytes();
    fold(addresses + sum(&[0, TCP, high, low]))
}

/// The Internet checksum is the same in any byte order and word size (RFC 1071).
#[inline(always)]
pub(super) fn sum<const N: usize>(bytes: &[u8; N]) -> u64 {
    const { assert!(N.is_multiple_of(4)) };
    bytes.as_chunks().0.iter().map(|word| u64::from(u32::from_ne_bytes(*word))).sum()
}

/// `black_box` keeps the compiler from loading every word first, for which eBPF has no stack.
#[inline(always)]
pub(super) fn long_sum<const N: usize>(bytes: &[u8; N]) -> u64 {
    const { assert!(N.is_multiple_of(16)) };
    bytes.as_chunks::<16>().0.iter().fold(0, |total, part| black_box(total + sum(part)))
}

#[inline(always)]
pub(super) fn fold(sum: u64) -> u16 {
    (0..4).fold(sum, |sum, _| (sum & 0xffff) + (sum >> 16)) as u16
}
