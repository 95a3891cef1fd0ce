//! Makes and checks the kernel's own SYN cookies.
//!
//! The kernel accepts a cookie only on a listener whose queue of half-open connections overflowed
//! in the last two minutes. A flood can keep that queue empty, with SYNs that the kernel discards
//! or that it resets itself. So we do not wait for an overflow: we ask the agent, which causes one
//! and then grants a lease. Cookies are sent only while the lease lasts.

use core::hint::black_box;

use aya_ebpf::helpers::{
    bpf_tcp_raw_check_syncookie_ipv4, bpf_tcp_raw_check_syncookie_ipv6,
    bpf_tcp_raw_gen_syncookie_ipv4, bpf_tcp_raw_gen_syncookie_ipv6,
};
use proxy_common::datapath::{
    HTTP_PORT, listener_slot,
    packet::{Packet, Segment},
};

use crate::{
    hook::Hook,
    maps::{COOKIE_LEASES, HAS_COOKIE_HELPERS, LEASE_REQUESTS, NEVER_ANSWERED},
    reply,
};

/// How soon the agent is asked again, if it has not granted a lease.
const ASK_AGAIN_NS: u64 = 200_000_000;

/// The helpers read headers as C structs.
#[repr(C, align(8))]
struct Header<const N: usize>([u8; N]);

pub struct Cookie {
    pub sequence: u32,
    /// The maximum segment size that it stands for.
    pub mss: u16,
}

/// Whether `packet` is a SYN that may have a cookie.
#[inline(always)]
pub fn is_possible(hook: &impl Hook, packet: &Packet, now: u64) -> bool {
    let syn = &packet.segment;
    if HAS_COOKIE_HELPERS.load() == 0 || !packet.is_ordinary_syn() {
        return false;
    }
    renew_lease(syn.is_ipv6, now);
    has_lease(syn, now)
        && reply::is_possible(hook, packet)
        && NEVER_ANSWERED.get_ptr(syn.from).is_none()
}

/// The cookie for a SYN for which one [`is_possible`].
#[inline(always)]
pub fn make(hook: &impl Hook, packet: &Packet) -> Option<Cookie> {
    let syn = &packet.segment;
    let mut offset = [0];
    hook.load(packet.tcp_at + 12, &mut offset)?;
    let options = (usize::from(offset[0] >> 4) * 4).checked_sub(20)?;
    // The mask changes nothing. It shows the verifier a bound, and `black_box` keeps it in the code.
    let (mut tcp, length) = (Header([0; 20 + 0x3c]), 20 + (black_box(options) & 0x3c));
    hook.load(packet.tcp_at, tcp.0.get_mut(..length)?)?;
    let (ip, tcp) = (&mut ip_header(syn), (&raw mut tcp).cast());
    // SAFETY: the IP header is long enough for either family, and `length` is within the TCP header.
    let made = unsafe {
        if syn.is_ipv6 {
            bpf_tcp_raw_gen_syncookie_ipv6(ip.0.as_mut_ptr().cast(), tcp, length as u32)
        } else {
            bpf_tcp_raw_gen_syncookie_ipv4(ip.0.as_mut_ptr().cast(), tcp, length as u32)
        }
    };
    (made >= 0).then_some(Cookie { sequence: made as u32, mss: (made >> 32) as u16 })
}

/// Whether the number that `ack` acknowledges follows a cookie, made by us or by the kernel.
#[inline(always)]
pub fn is_returned_by(ack: &Segment, acknowledged: u32) -> bool {
    if HAS_COOKIE_HELPERS.load() == 0 {
        return false;
    }
    // Only the ports and the two sequence numbers count.
    let mut tcp = Header([0; 20]);
    tcp.0[..2].copy_from_slice(&ack.from_port.to_be_bytes());
    tcp.0[2..4].copy_from_slice(&HTTP_PORT.to_be_bytes());
    tcp.0[4..8].copy_from_slice(&ack.sequence.to_be_bytes());
    tcp.0[8..12].copy_from_slice(&acknowledged.to_be_bytes());
    let (ip, tcp) = (&mut ip_header(ack), (&raw mut tcp).cast());
    // SAFETY: both headers are long enough for either helper.
    let error = unsafe {
        if ack.is_ipv6 {
            bpf_tcp_raw_check_syncookie_ipv6(ip.0.as_mut_ptr().cast(), tcp)
        } else {
            bpf_tcp_raw_check_syncookie_ipv4(ip.0.as_mut_ptr().cast(), tcp)
        }
    };
    error == 0
}

/// Whether our listener for `segment` is known to accept cookies.
#[inline(always)]
pub fn has_lease(segment: &Segment, now: u64) -> bool {
    COOKIE_LEASES.get(listener_slot(segment.is_ipv6)).is_some_and(|lease| now < lease.expires_at_ns)
}

/// Asks the agent for a lease, unless the listener has a fresh one.
#[inline(always)]
pub fn renew_lease(is_ipv6: bool, now: u64) {
    let slot = listener_slot(is_ipv6);
    let Some(lease) = COOKIE_LEASES.get_ptr_mut(slot) else { return };
    // SAFETY: an aligned word of a map's value. After a race the agent is asked once too often.
    unsafe {
        if now >= (*lease).renew_at_ns {
            (*lease).renew_at_ns = now + ASK_AGAIN_NS;
            let _ = LEASE_REQUESTS.output(slot, 0);
        }
    }
}

/// An IP header with nothing but the addresses, which is all that the helpers read.
#[inline(always)]
fn ip_header(segment: &Segment) -> Header<40> {
    let mut header = [0; 40];
    if segment.is_ipv6 {
        header[8..24].copy_from_slice(&segment.from.octets);
        header[24..].copy_from_slice(&segment.to.octets);
    } else {
        header[12..16].copy_from_slice(&segment.from.ipv4());
        header[16..20].copy_from_slice(&segment.to.ipv4());
    }
    Header(header)
}
