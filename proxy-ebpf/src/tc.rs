//! Guards and steers SYNs from the wire, ahead of netfilter.

use core::ptr;

use aya_ebpf::{
    bindings::{BPF_F_CURRENT_NETNS, BPF_TCP_LISTEN, TC_ACT_SHOT, TC_ACT_UNSPEC, bpf_sock_tuple},
    helpers::{bpf_map_lookup_elem, bpf_sk_assign, bpf_sk_release, bpf_skc_lookup_tcp},
    macros::classifier,
    programs::TcContext,
};
use aya_log_ebpf::debug;
use proxy_common::datapath::{
    HTTP_PORT, listener_slot,
    packet::{self, Segment},
};

use crate::{
    frame::TcFrame,
    guard::{self, Spent},
    maps::{LISTENERS, TC_TRACE, UNSEEN, count, is_held},
};

/// Lets the interface's other programs run, where "OK" would end the chain.
const NEXT: i32 = TC_ACT_UNSPEC;
const PACKET_HOST: u32 = 0;

#[classifier]
pub fn http01_tc(ctx: TcContext) -> i32 {
    let Some(segment) = packet::parse(&TcFrame(&ctx)) else { return NEXT };
    // SAFETY: the context is valid for as long as the program runs.
    let (kind, interface) = unsafe { ((*ctx.skb.skb).pkt_type, (*ctx.skb.skb).ifindex) };
    // A promiscuous interface also shows frames for other hosts.
    if kind != PACKET_HOST || !is_held(&segment.to) {
        return NEXT;
    }
    // Only SYNs fill conntrack, and dropping an ACK that matches no socket would break SYN cookies.
    if segment.opens
        && let Err(spent) = guard::check(&segment)
    {
        count(|counters| match spent {
            Spent::Source => &mut counters.tc_dropped_source,
            Spent::Total => &mut counters.tc_dropped_total,
        });
        return TC_ACT_SHOT;
    }
    let Some(trace) = TC_TRACE.get_ptr_mut(0) else { return NEXT };
    // SAFETY: the value belongs to this CPU.
    unsafe { (*trace).passed_at_ns = guard::now() };
    // Reassembly forgets a socket that was assigned, and forwarding loses the packet.
    if !segment.opens || segment.is_indirect {
        count(|counters| &mut counters.tc_passed);
        return NEXT;
    }
    if UNSEEN.get_ptr(interface).is_some() {
        let _ = UNSEEN.remove(interface);
    }

    // SAFETY: as above. The writes are volatile as another program reads them in between.
    let taken = unsafe {
        (&raw mut (*trace).looking_up).write_volatile(true);
        let taken = has_socket(&ctx, &segment);
        (&raw mut (*trace).looking_up).write_volatile(false);
        taken
    };
    if taken {
        // A retransmission, or a port reused in TIME_WAIT: that socket must see the SYN first.
        count(|counters| &mut counters.tc_left_to_socket);
    } else if assign(&ctx, listener_slot(segment.is_ipv6)) {
        count(|counters| &mut counters.tc_steered);
        debug!(&ctx, "tc steered {:i} port {}", segment.from.octets, segment.from_port);
    } else {
        count(|counters| &mut counters.tc_failed);
    }
    NEXT
}

/// Whether a socket other than a listener has the segment's four-tuple.
#[inline(always)]
fn has_socket(ctx: &TcContext, segment: &Segment) -> bool {
    #[repr(C, align(4))]
    struct Tuple<const N: usize>([[u8; N]; 2], [u16; 2]);

    #[inline(always)]
    fn find<const N: usize>(ctx: &TcContext, mut tuple: Tuple<N>) -> bool {
        let (size, netns) = (size_of::<Tuple<N>>() as u32, BPF_F_CURRENT_NETNS as u64);
        let tuple = (&raw mut tuple).cast::<bpf_sock_tuple>();
        // SAFETY: `Tuple` has the layout of the family that its size names, and a socket that is
        // found is released once.
        unsafe {
            let socket = bpf_skc_lookup_tcp(ctx.skb.skb.cast(), tuple, size, netns, 0);
            if socket.is_null() {
                return false;
            }
            let state = (*socket).state;
            bpf_sk_release(socket.cast());
            state != BPF_TCP_LISTEN
        }
    }

    let ports = [segment.from_port.to_be(), HTTP_PORT.to_be()];
    if segment.is_ipv6 {
        find(ctx, Tuple([segment.from.octets, segment.to.octets], ports))
    } else {
        find(ctx, Tuple([segment.from.ipv4(), segment.to.ipv4()], ports))
    }
}

#[inline(always)]
fn assign(ctx: &TcContext, slot: u32) -> bool {
    let map = ptr::from_ref(&LISTENERS).cast_mut().cast();
    // SAFETY: the key has the map's type, and a socket that is found is released once.
    unsafe {
        let listener = bpf_map_lookup_elem(map, ptr::from_ref(&slot).cast());
        if listener.is_null() {
            return false;
        }
        let error = bpf_sk_assign(ctx.skb.skb.cast(), listener, 0);
        bpf_sk_release(listener);
        error == 0
    }
}
