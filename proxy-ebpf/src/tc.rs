//! Guards and steers packets from the wire, ahead of netfilter.

use aya_ebpf::{
    bindings::{TC_ACT_SHOT, TC_ACT_UNSPEC},
    helpers::bpf_redirect,
    macros::classifier,
    programs::TcContext,
};
use aya_log_ebpf::debug;
use proxy_common::datapath::packet::Segment;

use crate::{
    budgets::Spent,
    cookie,
    guard::{self, Verdict},
    hook::Tc,
    maps::{DIVERTED, UNSEEN, count, now},
    socket,
};

/// Lets the interface's other programs run, where "OK" would end the chain.
const NEXT: i32 = TC_ACT_UNSPEC;
const PACKET_OTHERHOST: u32 = 3;

// The macro wraps this function in another, and every packet would pay for a call between them.
#[classifier]
#[inline(always)]
pub fn http01_tc(ctx: TcContext) -> i32 {
    let tc = &Tc(&ctx);
    let Some(packet) = guard::find(tc) else { return NEXT };
    let segment = &packet.segment;
    // SAFETY: the context is valid for as long as the program runs.
    let kind = unsafe { (*ctx.skb.skb).pkt_type };
    // A promiscuous interface also shows frames for other hosts. Conntrack sees all the rest, even
    // a broadcast.
    if kind == PACKET_OTHERHOST {
        return NEXT;
    }
    match guard::check(tc, packet) {
        Verdict::Pass => count(|counters| &mut counters.tc_passed),
        Verdict::Admit { is_retransmission } => steer(tc, segment, is_retransmission),
        Verdict::Redeem => {
            // During an upgrade sk_lookup picks the older agent's listener, which may refuse cookies.
            if !segment.is_indirect && cookie::has_lease(segment, now()) {
                socket::assign_to_listener(tc, segment);
            }
            count(|counters| &mut counters.tc_passed);
        }
        Verdict::Cookie => {
            count(|counters| &mut counters.tc_cookie_sent);
            return send_back(tc);
        }
        Verdict::Answer => {
            count(|counters| &mut counters.tc_answered);
            return send_back(tc);
        }
        Verdict::Reset => return send_back(tc),
        Verdict::Absorb => return TC_ACT_SHOT,
        Verdict::Drop(spent) => {
            count(|counters| match spent {
                Spent::Source => &mut counters.tc_dropped_source,
                Spent::Total => &mut counters.tc_dropped_total,
            });
            return TC_ACT_SHOT;
        }
    }
    NEXT
}

#[inline(always)]
fn send_back(tc: &Tc) -> i32 {
    // SAFETY: the helper only records where the packet is to go.
    unsafe { bpf_redirect(tc.interface(), 0) as i32 }
}

/// Gives an admitted SYN to the listener, where that is safe. sk_lookup steers the others.
#[inline(always)]
fn steer(tc: &Tc, syn: &Segment, is_retransmission: bool) {
    if UNSEEN.get_ptr(tc.interface()).is_some() {
        let _ = UNSEEN.remove(tc.interface());
    }
    if syn.is_indirect {
        // Reassembly forgets a socket that was assigned, and forwarding loses the packet.
        count(|counters| &mut counters.tc_passed);
    } else if socket::exists(tc, syn) {
        // A half-open connection, or a port reused in TIME_WAIT: that socket must see the SYN first.
        count(|counters| &mut counters.tc_left_to_socket);
    } else if is_retransmission || DIVERTED.get_ptr(syn.to).is_some() {
        // A DNAT rule may want to forward it, and the kernel forwards no packet that has a socket.
        count(|counters| &mut counters.tc_passed);
    } else if socket::assign_to_listener(tc, syn) {
        count(|counters| &mut counters.tc_steered);
        debug!(tc.0, "tc steered {:i} port {}", syn.from.octets, syn.from_port);
    } else {
        count(|counters| &mut counters.tc_failed);
    }
}
