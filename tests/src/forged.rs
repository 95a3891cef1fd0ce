//! Floods of packets from forged sources, which last for as long as something else is done.

use std::{
    net::{IpAddr, Ipv4Addr},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{
    flood::Flooder,
    load::repeat_during,
    packet::{self, finish, stranger},
    site::NODE,
};

/// The IPv4 sources. Documentation has few such addresses, so a flood uses these over and over.
pub const IPV4_SOURCES: &str = "203.0.113.0/24";
/// Frames for each system call.
const BATCH: u32 = 64;
/// Packets that are made at a time.
pub const ROUND: u32 = 256;

/// What is sent from each forged address and port.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Once,
    /// The copy looks like a retransmission.
    Twice,
    /// The reset keeps the listener's queue of half-open connections empty.
    ThenReset,
    /// The kernel discards such a SYN after the guard has charged it.
    BadChecksum,
    /// The ACK guesses at a cookie.
    ThenAck,
}

#[derive(Clone, Copy, Debug)]
pub struct Flood {
    pub vip: IpAddr,
    pub shape: Shape,
    /// Packets a second, or [`Flood::FULL_SPEED`].
    pub rate: u32,
}

impl Flood {
    /// More than one core can send.
    pub const FULL_SPEED: u32 = 10_000_000;

    /// Floods until `action` returns. Gives the packets a second that were reached.
    pub fn during(self, flooder: &Flooder, action: impl FnOnce() -> Result<()>) -> Result<f64> {
        let (send, start) = (self.sender(flooder)?, Instant::now());
        let rounds = repeat_during(Duration::ZERO, send, action)?;
        Ok(f64::from(rounds) * f64::from(ROUND) / start.elapsed().as_secs_f64())
    }

    /// A function that sends the [`ROUND`] packets of the round that it is given, once they are due.
    pub fn sender(self, flooder: &Flooder) -> Result<impl Fn(u32) -> Result<()>> {
        let (templates, start) = (self.templates()?, Instant::now());
        let (length, templates) = (templates[0].len(), templates.concat());
        Ok(move |round: u32| {
            let mut frames = templates.clone();
            frames.chunks_mut(length).for_each(|frame| self.vary(frame, round as u16));
            for (frames, batch) in frames.chunks(BATCH as usize * length).zip(0..) {
                let due = Duration::from_secs((round * ROUND + batch * BATCH).into()) / self.rate;
                thread::sleep(due.saturating_sub(start.elapsed()));
                flooder.wire.send_all(frames.chunks(length))?;
            }
            Ok(())
        })
    }

    /// One round's packets, with zero in each field that `vary` sets.
    fn templates(self) -> Result<Vec<Vec<u8>>> {
        let mut frames = Vec::new();
        for n in 0..=u8::MAX {
            let from = match self.vip {
                IpAddr::V4(_) => Ipv4Addr::new(203, 0, 113, n).into(),
                IpAddr::V6(_) => stranger(u32::from(n) << 16),
            };
            let tcp = |sequence| {
                anyhow::Ok(packet::ip(NODE, from, self.vip)?.tcp(0, 80, sequence, 65535))
            };
            let mut syn = finish(tcp(7)?.syn())?;
            match self.shape {
                Shape::Once => frames.push(syn),
                Shape::Twice => frames.extend([syn.clone(), syn]),
                Shape::ThenReset => frames.extend([syn, finish(tcp(8)?.rst())?]),
                Shape::ThenAck => frames.extend([syn, finish(tcp(8)?.ack(12_345))?]),
                Shape::BadChecksum => {
                    let checksum_at = syn.len() - 4;
                    syn[checksum_at] ^= 1;
                    frames.push(syn);
                }
            }
        }
        frames.truncate(ROUND as usize);
        Ok(frames)
    }

    /// Gives a frame the port of its round, and in IPv6 a /64 of its own. Each value's complement
    /// goes in a field that does not matter, which keeps the checksum as it was.
    fn vary(self, frame: &mut [u8], round: u16) {
        let tcp = frame.len() - 20;
        let (port, urgent_pointer, subnet, host) = (tcp, tcp + 18, 28, 30);
        let mut set = |at: usize, complement_at: usize, value: u16| {
            [frame[at], frame[at + 1]] = value.to_be_bytes();
            [frame[complement_at], frame[complement_at + 1]] = (!value).to_be_bytes();
        };
        set(port, urgent_pointer, round.wrapping_add(1024));
        if self.vip.is_ipv6() {
            set(subnet, host, round);
        }
    }
}
