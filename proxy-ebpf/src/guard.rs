//! The flood guard, which tc and XDP share. It meters the packets that can start a conntrack entry,
//! before conntrack sees them: a SYN, and an ACK that has no socket.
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
    history::{CookieEntry, Entry, State},
    hook::Hook,
    maps::{DIVERTED, PACKET, TRACE, count, is_held, now},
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
    } else if packet.is_reset() && !packet.segment.is_indirect {
        // A reset starts no entry. But what looks like one in a fragment may be the frame's padding.
        None
    } else if packet.acknowledges() || packet.is_reset() {
        check_ack(hook, packet)
    } else {
        // No TCP sends this. A socket in TIME_WAIT would answer it, and that starts an entry.
        Some(absorb())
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
    let mut spent =
        if budgets::are_off() { None } else { budgets::charge_syn(syn.from, now).err() };
    // The caller will return the first cookie that reaches it. If its repeat had been admitted, the
    // kernel would expect another number, and reset it.
    let sent = CookieEntry::of(syn)?;
    let had_cookie = sent.is_for(syn.sequence);
    if (spent.is_some() || had_cookie) && cookie::is_possible(hook, packet, now) {
        let gets_cookie = match socket::of(hook, syn) {
            None => true,
            // Its ACK would go to that socket, and not to the listener.
            Some(Socket::Open) => false,
            // The same holds here, as only a SYN that reaches the kernel ends TIME_WAIT. But the
            // programs' own answers need no listener.
            Some(Socket::TimeWait) if had_cookie && answer::is_on() => true,
            Some(Socket::TimeWait) => {
                spent = spent.filter(|_| budgets::charge_reopening(syn.from).is_err());
                spent.is_some() && answer::is_on()
            }
        };
        if gets_cookie && let Some(verdict) = send_cookie(hook, packet, &sent) {
            return Some(verdict);
        }
    }
    match spent {
        Some(Spent::Source) => return Some(Verdict::Drop(Spent::Source)),
        Some(Spent::Total) if !budgets::draw_reserve(syn.from, state == State::Dropped, now) => {
            entry.set(State::Dropped, hook.id());
            return Some(Verdict::Drop(Spent::Total));
        }
        _ => {}
    }
    let is_retransmission = state.is_admitted();
    entry.set(if is_retransmission { State::Readmitted } else { State::Admitted }, hook.id());
    Some(Verdict::Admit { is_retransmission })
}

#[inline(always)]
fn send_cookie(hook: &impl Hook, packet: &Packet, sent: &CookieEntry) -> Option<Verdict> {
    let cookie = cookie::make(hook, packet)?;
    sent.set(&packet.segment, cookie.sequence);
    let option = mss_option(cookie.mss);
    let syn_ack = Reply::syn_ack(&packet.segment, cookie.sequence, &option);
    let written = reply::write(hook, packet, &syn_ack, &option);
    Some(written.map_or(Verdict::Drop(Spent::Total), |()| Verdict::Cookie))
}

#[inline(always)]
fn check_ack(hook: &impl Hook, packet: &Packet) -> Option<Verdict> {
    let (ack, mut acknowledged) = (&packet.segment, [0; 4]);
    hook.load(packet.tcp_at + 8, &mut acknowledged)?;
    let acknowledged = u32::from_be_bytes(acknowledged);
    let syn_state = take_syn_state(hook, ack)?;
    let is_in_time_wait = match socket::of(hook, ack) {
        Some(Socket::Open) => return None,
        Some(Socket::TimeWait) => true,
        None => false,
    };
    let was_answered = was_answered(ack, acknowledged);
    // The kernel would reset either. Some systems then discard a response that is still unread, and
    // a caller whose first segment or response was lost could not send its request again.
    if was_answered && !packet.has_fin()
        || CookieEntry::of(ack)?.is_returned_out_of_order(ack, acknowledged)
    {
        return Some(absorb());
    }
    if packet.is_ack() && cookie::is_returned_by(ack, acknowledged) {
        return redeem(hook, packet, acknowledged, syn_state, is_in_time_wait);
    }
    // A socket in TIME_WAIT would start its wait again, and answer with an ACK that starts an entry.
    if was_answered || is_in_time_wait {
        return Some(reset(hook, packet, acknowledged));
    }
    if budgets::are_off() || DIVERTED.get_ptr(ack.to).is_some() {
        return None;
    }
    budgets::charge_stray(ack).err().map(Verdict::Drop)
}

/// Judges an ACK that returns a cookie.
#[inline(always)]
fn redeem(
    hook: &impl Hook,
    packet: &Packet,
    acknowledged: u32,
    syn_state: State,
    is_in_time_wait: bool,
) -> Option<Verdict> {
    let ack = &packet.segment;
    let entry = Entry::of_ack(ack)?;
    if entry.arrive_at(hook.id()).is_some() {
        return Some(Verdict::Redeem);
    }
    // The kernel may have answered an admitted SYN with a cookie. That connection has paid.
    let has_paid = syn_state.is_admitted() || budgets::are_off();
    if !has_paid {
        match answer::answer(hook, packet, acknowledged) {
            Some(Outcome::Answered(end)) => return Some(answered(hook, ack, end)),
            Some(Outcome::Empty) => return Some(absorb()),
            Some(Outcome::Ruined) => return Some(Verdict::Drop(Spent::Total)),
            None => {}
        }
    }
    if is_in_time_wait {
        return Some(absorb());
    }
    if !has_paid {
        if let Err(spent) = budgets::charge_handshake(ack.from) {
            return Some(Verdict::Drop(spent));
        }
        count(|counters| &mut counters.cookie_redeemed);
    }
    entry.set(State::Admitted, hook.id());
    Some(Verdict::Redeem)
}

/// Remembers an answer, so that what the caller sends once it has all of it is recognised.
#[inline(always)]
fn answered(hook: &impl Hook, request: &Segment, response_end: u32) -> Verdict {
    if let Some(entry) = Entry::of_answer(request, response_end) {
        entry.set(State::Admitted, hook.id());
    }
    Verdict::Answer
}

#[inline(always)]
fn was_answered(ack: &Segment, acknowledged: u32) -> bool {
    answer::is_on()
        && Entry::of_answer(ack, acknowledged).is_some_and(|entry| entry.state().is_admitted())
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
