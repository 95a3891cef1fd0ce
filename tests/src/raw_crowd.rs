//! A crowd of real callers that needs no sockets. It answers each segment from what that segment
//! holds, so one thread can be tens of thousands of callers a second.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use etherparse::TcpHeader;

use crate::{
    flood::Flooder,
    http,
    load::repeat_during,
    packet::{self, Received, Wire, stranger},
    remote,
    site::NODE,
    solver,
};

/// Callers that start at a time.
pub const BATCH: u32 = 32;
/// As long as Let's Encrypt's.
const TOKEN: &str = "0123456789-abcdefghijklmnopqrstuvwxyz_ABCDE";

#[derive(Clone, Copy, Debug)]
pub enum Sources {
    /// Every address of one /24, or every /64 of one /48.
    OnePrefix,
    /// A new /48 for each caller. Documentation has too few IPv4 addresses for this.
    ManyPrefixes,
    /// The addresses of the validators in [`remote`].
    Validators,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conduct {
    /// Each asks for a challenge, and closes.
    Whole,
    /// Each also sends its ACK and its request three more times.
    Replays,
    /// Each sends only its SYN.
    Forged,
}

pub struct RawCrowd {
    wire: Wire,
    vip: IpAddr,
    sources: Sources,
    conduct: Conduct,
    request: String,
    answer: String,
    started: AtomicU32,
    answered: AtomicU32,
}

impl RawCrowd {
    /// The flooder must be deaf, or its kernel would reset the connections.
    pub fn new(flooder: &Flooder, vip: IpAddr, sources: Sources, conduct: Conduct) -> Result<Self> {
        // About what Go's client sends for a CA.
        let headers = format!(
            "User-Agent: {}\r\nAccept: */*\r\nAccept-Encoding: gzip\r\nConn",
            "x".repeat(86)
        );
        Ok(Self {
            wire: Wire::listening(&flooder.host, vip)?,
            vip,
            sources,
            conduct,
            request: http::challenge_request(TOKEN).replace("Conn", &headers),
            answer: solver::answer(TOKEN),
            started: 0.into(),
            answered: 0.into(),
        })
    }

    /// How many callers have got the right answer.
    pub fn answered(&self) -> u32 {
        self.answered.load(Relaxed)
    }

    /// Starts `rate` callers a second until `action` returns. Gives the rate that was reached.
    pub fn during(&self, rate: u32, action: impl FnOnce() -> Result<()>) -> Result<f64> {
        let (start, batch) = (Instant::now(), BATCH.min(rate.div_ceil(100)));
        let round = |round: u32| {
            self.start(batch)?;
            let next = start + Duration::from_secs(((round + 1) * batch).into()) / rate;
            self.serve(next, u32::MAX)
        };
        let rounds = repeat_during(Duration::ZERO, round, action)?;
        Ok(f64::from(rounds * batch) / start.elapsed().as_secs_f64())
    }

    /// Starts a [`BATCH`] of callers, and returns when all have their answer.
    pub fn pass_batch(&self) -> Result<()> {
        let wanted = self.answered() + BATCH;
        self.start(BATCH)?;
        self.serve(Instant::now() + http::REPLY_TIMEOUT, wanted)?;
        ensure!(self.answered() >= wanted, "{} callers got no answer", wanted - self.answered());
        Ok(())
    }

    fn start(&self, count: u32) -> Result<()> {
        let first = self.started.fetch_add(count, Relaxed);
        let syn = |n: u32| {
            // Below the ports that the validators' kernel chooses.
            let from = (self.source(n), 1024 + (n % 30_011) as u16).into();
            packet::syn(NODE, from, (self.vip, 80).into(), n.wrapping_mul(4099))
        };
        let frames = (first..first + count).map(syn).collect::<Result<Vec<_>>>()?;
        self.wire.send_all(frames.iter().map(Vec::as_slice))
    }

    fn source(&self, n: u32) -> IpAddr {
        match (self.sources, self.vip) {
            (Sources::Validators, vip) => {
                remote::address((n % u32::from(remote::VALIDATORS)) as u8, vip)
            }
            (_, IpAddr::V4(_)) => Ipv4Addr::new(203, 0, 113, n as u8).into(),
            (Sources::OnePrefix, _) => stranger(n & 0xffff),
            (Sources::ManyPrefixes, _) => stranger(n.rotate_left(16) & 0x7fff_ffff),
        }
    }

    /// Replies to what arrives, until `deadline` or until that many callers have their answer.
    fn serve(&self, deadline: Instant, answered: u32) -> Result<()> {
        while self.answered() < answered
            && let Some(first) = self.wire.receive(deadline)?
        {
            let (mut frames, mut next) = (Vec::new(), Some(first));
            while let Some(segment) = next {
                self.reply(&segment, &mut frames)?;
                next = self.wire.receive(Instant::now())?;
            }
            self.wire.send_all(frames.iter().map(Vec::as_slice))?;
        }
        Ok(())
    }

    /// Sends what Linux does: an ACK for a SYN-ACK or for data, which is a FIN too after a FIN.
    fn reply(&self, segment: &Received, frames: &mut Vec<Vec<u8>>) -> Result<()> {
        let Received { to, header, data } = segment;
        let frame = |data: &[u8], fin: bool| {
            let mut reply = TcpHeader::new(to.port(), 80, header.acknowledgment_number, u16::MAX);
            (reply.ack, reply.acknowledgment_number, reply.fin) = (true, segment.end(), fin);
            packet::segment(NODE, to.ip(), self.vip, reply, data)
        };
        if header.syn && self.conduct != Conduct::Forged {
            for _ in 0..if self.conduct == Conduct::Replays { 4 } else { 1 } {
                frames.extend([frame(&[], false)?, frame(self.request.as_bytes(), false)?]);
            }
        }
        self.answered.fetch_add(data.ends_with(self.answer.as_bytes()).into(), Relaxed);
        if header.fin || !data.is_empty() {
            frames.push(frame(&[], header.fin)?);
        }
        Ok(())
    }
}
