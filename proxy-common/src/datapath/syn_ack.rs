//! Builds the SYN-ACK that carries a SYN cookie.

pub use super::checksum::{Checksum, TCP_CHECKSUM_AT};
use super::{
    checksum::sum,
    packet::{ACK, SYN, Segment},
    reply::{Reply, TCP_HEADER},
};

/// The header, and one option: the maximum segment size.
pub const TCP_LENGTH: usize = TCP_HEADER + 4;

/// The answer to `syn`.
pub struct SynAck<'a> {
    pub syn: &'a Segment,
    /// It is sent as the sequence number.
    pub cookie: u32,
    pub mss: u16,
}

impl SynAck<'_> {
    #[inline(always)]
    pub fn reply(&self) -> Reply<'_> {
        Reply {
            to: self.syn,
            sequence: self.cookie,
            acknowledgment: self.syn.sequence.wrapping_add(1),
            flags: SYN | ACK,
            options_length: 4,
            rest: (4, sum(&self.options())),
        }
    }

    #[inline(always)]
    pub fn options(&self) -> [u8; 4] {
        let [high, low] = self.mss.to_be_bytes();
        [2, 4, high, low]
    }

    // The programs use `reply`. These four are part of the released interface.

    pub fn ipv4_header(&self) -> [u8; 20] {
        self.reply().ipv4_header()
    }

    pub fn ipv6_header(&self) -> [u8; 40] {
        self.reply().ipv6_header()
    }

    /// Its checksum field is zero.
    pub fn tcp_header(&self) -> [u8; TCP_LENGTH] {
        let mut header = [0; TCP_LENGTH];
        header[..TCP_HEADER].copy_from_slice(&self.reply().tcp_header());
        header[TCP_HEADER..].copy_from_slice(&self.options());
        header
    }

    pub fn checksum(&self) -> Checksum {
        self.reply().checksum()
    }
}
