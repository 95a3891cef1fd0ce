//! The flood guard, which tc and XDP share. It meters the two packets that can open a connection,
//! before conntrack sees them: a SYN, and an ACK that returns a SYN cookie.
//!
//! Forged SYNs can spend the total budget. Later SYNs are then answered with a cookie, which leaves
//! no state on the node. Only a real host can return one, and there are tokens for it that no SYN
//! can take.

use core::hint::black_box;

use proxy_common::datapath::packet::{self, Packet, Segment};

use crate::{
    budgets::{self, Spent},
    cookie,
    history::{Entry, State},
    hook::Hook,
    maps::{DIVERTED, PACKET, TRACE, count, count_cookie, is_held, now},
    socket,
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
    Reply,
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
    } else if packet.is_ack() {
        check_ack(hook, packet)
    } else {
        None
    };
    let verdict = verdict.unwrap_or(Verdict::Pass);
    if !matches!(verdict, Verdict::Reply | Verdict::Drop(_))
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
    match if budgets::are_off() { Ok(()) } else { budgets::charge_syn(syn.from, now) } {
        Ok(()) => {}
        Err(Spent::Source) => return Some(Verdict::Drop(Spent::Source)),
        Err(Spent::Total) => {
            if let Some(answer) = cookie::answer(hook, packet, now) {
                let written = cookie::write(hook, packet, &answer);
                return Some(written.map_or(Verdict::Drop(Spent::Total), |()| Verdict::Reply));
            }
            if !budgets::draw_reserve(syn.from, state == State::Dropped, now) {
                entry.set(State::Dropped, hook.id());
                return Some(Verdict::Drop(Spent::Total));
            }
            count(|counters| &mut counters.reserve_drawn);
        }
    }
    let is_retransmission = state.is_admitted();
    entry.set(if is_retransmission { State::Readmitted } else { State::Admitted }, hook.id());
    Some(Verdict::Admit { is_retransmission })
}

/// An ACK with no cookie is never dropped, as its connection may be one that the node forwards.
#[inline(always)]
fn check_ack(hook: &impl Hook, packet: &Packet) -> Option<Verdict> {
    let ack = &packet.segment;
    let syn_state = take_syn_state(hook, ack)?;
    if !cookie::is_returned_by(hook, packet) {
        // The caller was answered once its SYN was left to the stack, and not by a socket here.
        if syn_state == State::Readmitted && !socket::exists(hook, ack) {
            let _ = DIVERTED.insert(ack.to, ack.from, 0);
        }
        return None;
    }
    // The request has the same numbers as the ACK before it.
    if socket::exists(hook, ack) {
        return None;
    }
    let entry = Entry::of_ack(ack)?;
    if entry.arrive_at(hook.id()).is_some() {
        return Some(Verdict::Redeem);
    }
    // The kernel may have answered an admitted SYN with a cookie. That connection has paid.
    if !syn_state.is_admitted() && !budgets::are_off() {
        if let Err(spent) = budgets::charge_handshake(ack.from) {
            return Some(Verdict::Drop(spent));
        }
        count_cookie(|counters| &mut counters.cookie_redeemed);
    }
    entry.set(State::Admitted, hook.id());
    Some(Verdict::Redeem)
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
