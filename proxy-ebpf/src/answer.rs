//! Answers a challenge for the account, on a connection that exists only as a SYN cookie.
//!
//! The request repeats the cookie, and the response follows from the request. So nothing is kept, and
//! no budget is needed. If the response is lost, the caller sends its request again.

use core::{ffi::c_void, hint::black_box};

use aya_ebpf::helpers::bpf_loop;
use proxy_common::datapath::{
    challenge::{MAX_REQUEST, Matcher},
    checksum,
    packet::Packet,
    reply::{Reply, TCP_HEADER},
};

use crate::{
    hook::Hook,
    maps::{ANSWERS_CHALLENGES, EXCHANGE, Exchange, HOSTS},
    reply,
};

/// The size of [`Exchange::segment`]. It is a power of two, so a mask shows the verifier a bound.
const SEGMENT: usize = TCP_HEADER + MAX_REQUEST;
const _: () = assert!(SEGMENT.is_power_of_two());

pub enum Outcome {
    /// It has no data. The request will follow.
    Empty,
    /// It is now the response, all of which this number acknowledges.
    Answered(u32),
    /// The kernel refused to rewrite it, and it is garbage.
    Ruined,
}

#[inline(always)]
pub fn is_on() -> bool {
    ANSWERS_CHALLENGES.load() != 0
}

/// Judges an ACK that returns a cookie. `None` leaves it as it is, for the agent.
#[inline(always)]
pub fn answer(hook: &impl Hook, packet: &Packet, acknowledged: u32) -> Option<Outcome> {
    if !is_on() || !reply::is_possible(hook, packet) {
        return None;
    }
    let (header, length) = tcp_lengths(hook, packet)?;
    if length == header {
        return (!packet.has_fin()).then_some(Outcome::Empty);
    }
    // SAFETY: the value belongs to this CPU, and tc and XDP do not interrupt each other.
    let exchange = unsafe { &mut *EXCHANGE.get_ptr_mut(0)? };
    exchange.segment = [0; _];
    hook.load(packet.tcp_at, &mut exchange.segment[..=black_box(length - 1) % SEGMENT])?;
    if !checksum::is_intact(&packet.segment, &exchange.segment, length as u16) {
        return None;
    }
    let request_length = (length - header) as u32;
    run_matcher(exchange, header, request_length);
    let Exchange { matcher, response, .. } = exchange;
    if !matcher.is_whole() {
        return None;
    }
    // SAFETY: the agent fills this map before it attaches a program, and never changes it.
    let thumbprint = unsafe { HOSTS.get(matcher.host()) }?;
    let length = matcher.respond(thumbprint, response)?;
    // A caller that has closed its side may send the request again together with its FIN.
    let taken = request_length + u32::from(packet.has_fin());
    let headers = Reply::response(&packet.segment, acknowledged, taken, response, length as u16);
    let written = reply::write(hook, packet, &headers, response.get(..length)?);
    let after_fin = acknowledged.wrapping_add(length as u32 + 1);
    Some(written.map_or(Outcome::Ruined, |()| Outcome::Answered(after_fin)))
}

/// The lengths of the TCP header and of the whole segment, if they are sound and small enough. The
/// frame's own length will not do, as Ethernet pads short ones.
#[inline(always)]
fn tcp_lengths(hook: &impl Hook, packet: &Packet) -> Option<(usize, usize)> {
    let (mut ip, mut offset) = ([0; 6], [0]);
    hook.load(packet.ip_at, &mut ip)?;
    hook.load(packet.tcp_at + 12, &mut offset)?;
    let length = match packet.segment.is_ipv6 {
        true => u16::from_be_bytes([ip[4], ip[5]]),
        false => u16::from_be_bytes([ip[2], ip[3]]).checked_sub(20)?,
    };
    let (header, length) = (usize::from(offset[0] >> 4) * 4, usize::from(length));
    (TCP_HEADER <= header && header <= length && length <= SEGMENT).then_some((header, length))
}

struct Cursor<'a> {
    exchange: &'a mut Exchange,
    request_at: usize,
}

#[inline(always)]
fn run_matcher(exchange: &mut Exchange, request_at: usize, length: u32) {
    /// Zero continues the loop.
    extern "C" fn step(index: u32, cursor: &mut Cursor) -> i64 {
        let Exchange { segment, matcher, .. } = cursor.exchange;
        i64::from(!matcher.push(segment[(cursor.request_at + index as usize) % SEGMENT]))
    }
    exchange.matcher = Matcher::NEW;
    let cursor = &mut Cursor { exchange, request_at };
    // SAFETY: the kernel calls `step` with an index and this cursor, before it returns.
    unsafe { bpf_loop(length, step as *mut c_void, core::ptr::from_mut(cursor).cast(), 0) };
}
