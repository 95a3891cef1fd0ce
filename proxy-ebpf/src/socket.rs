//! Finds a packet's socket, and gives a packet to the agent's listener.

use core::ptr;

use aya_ebpf::{
    bindings::{BPF_F_CURRENT_NETNS, BPF_TCP_LISTEN, BPF_TCP_TIME_WAIT},
    helpers::{bpf_map_lookup_elem, bpf_sk_assign, bpf_sk_release, bpf_skc_lookup_tcp},
};
use proxy_common::datapath::{HTTP_PORT, listener_slot, packet::Segment};

use crate::{
    hook::{Hook, Tc},
    maps::{LISTENERS, TRACE},
};

/// A `bpf_sock_tuple`. The kernel tells the family by its size.
#[repr(C, align(4))]
struct Tuple<const N: usize> {
    addresses: [[u8; N]; 2],
    ports: [u16; 2],
}

/// The state of a socket, other than a listener, that has a segment's four-tuple.
#[derive(Clone, Copy, PartialEq)]
pub enum Socket {
    Open,
    TimeWait,
}

#[inline(always)]
pub fn exists(hook: &impl Hook, segment: &Segment) -> bool {
    of(hook, segment).is_some()
}

#[inline(always)]
pub fn of(hook: &impl Hook, segment: &Segment) -> Option<Socket> {
    let trace = TRACE.get_ptr_mut(0)?;
    // SAFETY: the value belongs to this CPU. The write is volatile as sk_lookup reads it.
    let set_looking_up = |value| unsafe { (&raw mut (*trace).looking_up).write_volatile(value) };
    let Segment { from, to, .. } = segment;
    let ports = [segment.from_port.to_be(), HTTP_PORT.to_be()];
    set_looking_up(true);
    let socket = if segment.is_ipv6 {
        find(hook, Tuple { addresses: [from.octets, to.octets], ports })
    } else {
        find(hook, Tuple { addresses: [from.ipv4(), to.ipv4()], ports })
    };
    set_looking_up(false);
    socket
}

#[inline(always)]
fn find<const N: usize>(hook: &impl Hook, mut tuple: Tuple<N>) -> Option<Socket> {
    let (size, netns) = (size_of::<Tuple<N>>() as u32, BPF_F_CURRENT_NETNS as u64);
    // SAFETY: the size is the tuple's own, and a socket that is found is released once.
    unsafe {
        let socket = bpf_skc_lookup_tcp(hook.context(), (&raw mut tuple).cast(), size, netns, 0);
        if socket.is_null() {
            return None;
        }
        let state = (*socket).state;
        bpf_sk_release(socket.cast());
        match state {
            BPF_TCP_LISTEN => None,
            BPF_TCP_TIME_WAIT => Some(Socket::TimeWait),
            _ => Some(Socket::Open),
        }
    }
}

/// Fails if the agent has no listener for the segment's family.
#[inline(always)]
pub fn assign_to_listener(tc: &Tc, segment: &Segment) -> bool {
    let (map, slot) = (ptr::from_ref(&LISTENERS).cast_mut().cast(), listener_slot(segment.is_ipv6));
    // SAFETY: the key has the map's type, and a socket that is found is released once.
    unsafe {
        let listener = bpf_map_lookup_elem(map, ptr::from_ref(&slot).cast());
        if listener.is_null() {
            return false;
        }
        let error = bpf_sk_assign(tc.context(), listener, 0);
        bpf_sk_release(listener);
        error == 0
    }
}
