//! Rewrites a caller's packet as the reply to it, for the same link and VLAN.

use proxy_common::datapath::{
    checksum::TCP_CHECKSUM_AT,
    packet::Packet,
    reply::{Reply, TCP_HEADER},
};

use crate::hook::Hook;

#[inline(always)]
pub fn is_possible(hook: &impl Hook, packet: &Packet) -> bool {
    // The reply swaps the hardware addresses, so neither may be a group's.
    let is_unicast = |[to, .., from]: [u8; 7]| (to | from) & 1 == 0;
    hook.can_reply() && packet.is_ordinary() && hook.read(0).is_some_and(is_unicast)
}

/// `rest` follows the fixed TCP header. If this fails the frame is garbage.
#[inline(always)]
pub fn write(hook: &impl Hook, packet: &Packet, reply: &Reply, rest: &[u8]) -> Option<()> {
    let (to, from) = (hook.read::<6>(0)?, hook.read::<6>(6)?);
    hook.resize(packet.tcp_at + TCP_HEADER + rest.len())?;
    hook.store(0, [from, to].as_flattened())?;
    if packet.segment.is_ipv6 {
        hook.store(packet.ip_at, &reply.ipv6_header())?;
    } else {
        hook.store(packet.ip_at, &reply.ipv4_header())?;
    }
    hook.store(packet.tcp_at, &reply.tcp_header())?;
    if !rest.is_empty() {
        hook.store(packet.tcp_at + TCP_HEADER, rest)?;
    }
    hook.set_checksum(packet.tcp_at + TCP_CHECKSUM_AT, reply.checksum())
}
