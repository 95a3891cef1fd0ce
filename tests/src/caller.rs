//! One TCP connection whose every segment is sent by hand, so that it can misbehave or take its time.

use std::{
    net::{IpAddr, SocketAddr},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use etherparse::TcpHeader;

use crate::{
    flood::Flooder,
    http,
    packet::{self, Received, Wire},
    site::NODE,
    solver, wait_for,
};

/// How soon a segment that got no reply is sent again.
const RETRANSMIT: Duration = Duration::from_millis(500);
/// The kernel's own SYN-ACKs offer more.
const COOKIE_WINDOW: u16 = 2048;

pub struct Caller {
    wire: Wire,
    pub from: SocketAddr,
    vip: IpAddr,
    /// The numbers of the next segment.
    pub sequence: u32,
    pub acknowledged: u32,
    pub window: u16,
}

impl Caller {
    /// The flooder must be deaf, or its kernel would reset the connection.
    pub fn new(flooder: &Flooder, from: SocketAddr, vip: IpAddr) -> Result<Self> {
        let wire = Wire::listening(&flooder.host, vip)?;
        Ok(Self { wire, from, vip, sequence: 1000, acknowledged: 0, window: u16::MAX })
    }

    /// Sends an ACK with `data`, after `change` has had its way with the header.
    pub fn send(&self, data: &[u8], change: impl FnOnce(&mut TcpHeader)) -> Result<()> {
        let mut header = TcpHeader::new(self.from.port(), 80, self.sequence, self.window);
        (header.ack, header.acknowledgment_number) = (true, self.acknowledged);
        change(&mut header);
        self.wire.send(&packet::segment(NODE, self.from.ip(), self.vip, header, data)?)
    }

    pub fn ack(&self) -> Result<()> {
        self.send(&[], |_| {})
    }

    /// Sends a segment until one comes back that `is_wanted`.
    pub fn ask(
        &self,
        data: &[u8],
        change: impl Fn(&mut TcpHeader),
        is_wanted: impl Fn(&Received) -> bool,
    ) -> Result<Received> {
        wait_for("a reply", || {
            self.send(data, &change)?;
            self.receive(RETRANSMIT, &is_wanted)
        })
    }

    pub fn receive(
        &self,
        within: Duration,
        is_wanted: impl Fn(&Received) -> bool,
    ) -> Result<Received> {
        let deadline = Instant::now() + within;
        loop {
            let segment = self.wire.receive(deadline)?.context("nothing came")?;
            if segment.to == self.from && is_wanted(&segment) {
                return Ok(segment);
            }
        }
    }

    /// Gets a SYN-ACK and does not acknowledge it yet. Says whether it came from the flood guard.
    pub fn open(&mut self) -> Result<bool> {
        self.open_with(|_| {})
    }

    /// Like [`open`](Self::open), after `change` has had its way with the SYN.
    pub fn open_with(&mut self, change: impl Fn(&mut TcpHeader)) -> Result<bool> {
        let syn = |header: &mut TcpHeader| {
            (header.syn, header.ack) = (true, false);
            change(header);
        };
        let reply = self.ask(&[], syn, |reply| reply.header.syn)?;
        (self.sequence, self.acknowledged) = (reply.header.acknowledgment_number, reply.end());
        Ok(reply.header.window_size == COOKIE_WINDOW)
    }

    /// Like [`open`](Self::open), from one port after another until the guard sends a cookie.
    pub fn open_by_cookie(&mut self) -> Result<()> {
        wait_for("a cookie", || {
            self.from.set_port(self.from.port() + 1);
            if !self.open()? {
                self.reset(0)?;
                bail!("the SYN was within the budgets");
            }
            Ok(())
        })
    }

    /// Ends the handshake and asks for a challenge. Gives the first reply that has data, or a reset.
    pub fn request(&mut self) -> Result<Received> {
        let request = http::challenge_request("token");
        self.ack()?;
        let is_answer = |reply: &Received| !reply.data.is_empty() || reply.header.rst;
        let reply = self.ask(request.as_bytes(), |header| header.psh = true, is_answer)?;
        self.sequence = self.sequence.wrapping_add(request.len() as u32);
        Ok(reply)
    }

    /// Demands the answer to a challenge, and acknowledges it up to the node's FIN.
    pub fn pass_challenge(&mut self) -> Result<()> {
        let mut reply = self.request()?;
        ensure!(reply.data.ends_with(solver::answer("token").as_bytes()), "got {:?}", reply.header);
        if !reply.header.fin {
            self.acknowledged = reply.end();
            reply = self.ask(&[], |_| {}, |reply| reply.header.fin)?;
        }
        self.acknowledged = reply.end();
        self.ack()
    }

    /// Sends a FIN, and waits for its ACK or a reset.
    pub fn close(&mut self) -> Result<()> {
        let end = self.sequence.wrapping_add(1);
        let ends = |reply: &Received| reply.header.acknowledgment_number == end || reply.header.rst;
        self.ask(&[], |header| header.fin = true, ends)?;
        self.sequence = end;
        Ok(())
    }

    /// TCP ignores a reset whose sequence number has any `error`. Conntrack is less exact.
    pub fn reset(&self, error: u32) -> Result<()> {
        self.send(&[], |header| {
            (header.rst, header.sequence_number) = (true, self.sequence.wrapping_add(error));
        })
    }
}
