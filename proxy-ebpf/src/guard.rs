//! The flood guard, which tc and XDP share. It meters the two packets that can open a connection,
//! before conntrack sees them: a SYN, and an ACK that returns a SYN cookie.
//!
//! Forged SYNs can spend any budget. Later SYNs are then answered with a cookie, which leaves no
//! state on the node. Only a real host can return one, and there are tokens for it that no SYN can
//! take. In account mode it needs none: see `answer`.

use core::hint::black_box;

use proxy_common::datapath::{
    packet::{self, Packet, Segment},
    reply::{Reply, mss_option},
};

use crate::{
    answer::{self, Outcome},
    budgets::{self, Spent},
    cookie,
    history::{Entry, State},
    hook::Hook,
    maps::{PACKET, TRACE, count, is_held, now},
    reply,
    socket::{self, Socket},
};

#[derive(Clone, Copy)]
pub enum Verdict {
    /// There is nothing to do: it opens no connection, or tc on a parent interface has handled it.
    Pass,
    /// It is a SYN within the budgets.
    Admit {
        is_retransmission: bool,
    },
    /// It is an ACK with a cookie, within the budgets.
    Redeem,
    /// It was a SYN, and has been rewritten as a SYN-ACK to send back.
    Cookie,
    /// It was a challenge, and has been rewritten as the response.
    Answer,
    /// It was for a connection that has ended, and has been rewritten as a reset.
    Reset,
    /// It is dropped, and its caller loses nothing by that.
    Absorb,
    Drop(Spent),
}

/// The hook's packet, if it is for port 80 of a VIP that the node holds.
///
/// It is handed on in a map, whose contents the verifier does not track. Otherwise the verifier
/// would check the rest of the program once for each way through the parser.
#[inline(always)]
pub fn find(hook: &impl Hook) -> Option<&Packet> {
    let packet = packet::locate(hook)?;
    let slot = PACKET.get_ptr_mut(0)?;
    // SAFETY: the value belongs to this CPU, and tc and XDP do not interrupt each other.
    let packet = unsafe {
        slot.write(packet);
        &*black_box(slot)
    };
    is_held(&packet.segment.to).then_some(packet)
}

/// Judges a packet that [`find`] gave.
#[inline(always)]
pub fn check(hook: &impl Hook, packet: &Packet) -> Verdict {
    let now = now();
    let verdict = if packet.segment.opens {
        check_syn(hook, packet, now)
    } else if packet.acknowledges() {
        check_ack(hook, packet)
    } else {
        None
    };
    let verdict = verdict.unwrap_or(Verdict::Pass);
    if matches!(verdict, Verdict::Pass | Verdict::Admit { .. } | Verdict::Redeem)
        && let Some(trace) = TRACE.get_ptr_mut(0)
    {
        // SAFETY: the value belongs to this CPU.
        unsafe { (*trace).passed_at_ns = now };
    }
    verdict
}

#[inline(always)]
fn check_syn(hook: &impl Hook, packet: &Packet, now: u64) -> Option<Verdict> {
    let syn = &packet.segment;
    let entry = Entry::of_syn(syn, syn.sequence)?;
    let state = entry.state();
    if let Some(previous) = entry.arrive_at(hook.id()) {
        let is_retransmission = state == State::Readmitted;
        return (!previous.is_tc()).then_some(Verdict::Admit { is_retransmission });
    }
    if !budgets::are_off()
        && let Err(spent) = budgets::charge_syn(syn.from, now)
    {
        if let Some(cookie) = cookie::make(hook, packet, now) {
            let option = mss_option(cookie.mss);
            let syn_ack = Reply::syn_ack(syn, cookie.sequence, &option);
            let written = reply::write(hook, packet, &syn_ack, &option);
            return Some(written.map_or(Verdict::Drop(spent), |()| Verdict::Cookie));
        }
        if let Spent::Source = spent {
            return Some(Verdict::Drop(spent));
        }
        if !budgets::draw_reserve(syn.from, state == State::Dropped, now) {
            entry.set(State::Dropped, hook.id());
            return Some(Verdict::Drop(spent));
        }
    }
    let is_retransmission = state.is_admitted();
    entry.set(if is_retransmission { State::Readmitted } else { State::Admitted }, hook.id());
    Some(Verdict::Admit { is_retransmission })
}

#[inline(always)]
fn check_ack(hook: &impl Hook, packet: &Packet) -> Option<Verdict> {
    let (ack, mut acknowledged) = (&packet.segment, [0; 4]);
    hook.load(packet.tcp_at + 8, &mut acknowledged)?;
    let acknowledged = u32::from_be_bytes(acknowledged);
    let syn_state = take_syn_state(hook, ack)?;
    let has_ended = match socket::of(hook, ack) {
        Some(Socket::Open) => return None,
        // The caller repeats its FIN if our last ACK was lost, and the socket is there to answer it.
        Some(Socket::TimeWait) if packet.has_fin() && packet.is_ack() => return None,
        // That socket would answer with an ACK, from which conntrack starts an entry for five days.
        // A drop is not enough, as Open vSwitch has tracked the packet before tc sees it.
        Some(Socket::TimeWait) => true,
        None if was_answered(ack) && packet.has_fin() => true,
        // The kernel would reset it, and some systems then discard a response that is still unread.
        None if was_answered(ack) => return Some(absorb()),
        None => false,
    };
    if has_ended {
        return Some(reset(hook, packet, acknowledged));
    }
    // An ACK with no cookie is left alone, as its connection may be one that the node forwards.
    if !packet.is_ack() || !cookie::is_returned_by(ack, acknowledged) {
        return None;
    }
    let entry = Entry::of_ack(ack)?;
    if entry.arrive_at(hook.id()).is_some() {
        return Some(Verdict::Redeem);
    }
    // The kernel may have answered an admitted SYN with a cookie. That connection has paid.
    if !syn_state.is_admitted() && !budgets::are_off() {
        match answer::answer(hook, packet, acknowledged) {
            Some(Outcome::Answered(length)) => return Some(answered(hook, ack, length)),
            Some(Outcome::Empty) => return Some(absorb()),
            Some(Outcome::Ruined) => return Some(Verdict::Drop(Spent::Total)),
            None => {}
        }
        if let Err(spent) = budgets::charge_handshake(ack.from) {
            return Some(Verdict::Drop(spent));
        }
        count(|counters| &mut counters.cookie_redeemed);
    }
    entry.set(State::Admitted, hook.id());
    Some(Verdict::Redeem)
}

/// Remembers an answer, so that what the caller sends after it is recognised.
#[inline(always)]
fn answered(hook: &impl Hook, request: &Segment, length: u32) -> Verdict {
    if let Some(entry) = Entry::of_answer(request, request.sequence.wrapping_add(length)) {
        entry.set(State::Admitted, hook.id());
    }
    Verdict::Answer
}

#[inline(always)]
fn was_answered(ack: &Segment) -> bool {
    answer::is_on()
        && Entry::of_answer(ack, ack.sequence).is_some_and(|entry| entry.state().is_admitted())
}

#[inline(always)]
fn reset(hook: &impl Hook, packet: &Packet, acknowledged: u32) -> Verdict {
    let reset = Reply::reset(&packet.segment, acknowledged);
    if !reply::is_possible(hook, packet) || reply::write(hook, packet, &reset, &[]).is_none() {
        return absorb();
    }
    count(|counters| &mut counters.reset_sent);
    Verdict::Reset
}

#[inline(always)]
fn absorb() -> Verdict {
    count(|counters| &mut counters.ack_absorbed);
    Verdict::Absorb
}

/// What became of the SYN that `ack` follows. It is then forgotten, so it pays for one ACK only.
#[inline(always)]
fn take_syn_state(hook: &impl Hook, ack: &Segment) -> Option<State> {
    let entry = Entry::of_syn(ack, ack.sequence.wrapping_sub(1))?;
    let state = entry.state();
    if state != State::Unknown {
        entry.set(State::Unknown, hook.id());
    }
    Some(state)
}
