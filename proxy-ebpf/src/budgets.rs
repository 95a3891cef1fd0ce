//! Takes tokens from the guard's buckets: the source's own first, so that one source cannot spend
//! the total.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::{bindings::BPF_NOEXIST, btf_maps::LruHashMap};
use proxy_common::datapath::{Address, Budget, packet::Segment};

use crate::maps::{
    BUDGETS, Bucket, Flow, PREFIXES, PROVEN_SOURCES, REOPENING_SOURCES, SOURCES, STRAYS, Source,
    TOTALS, count, now,
};

/// For how long one token pays for the ACKs of a connection that has no socket.
const STRAY_PAID_NS: u64 = 10_000_000_000;

/// Which budget had no token.
#[derive(Clone, Copy)]
pub enum Spent {
    Source,
    Total,
}

#[inline(always)]
pub fn are_off() -> bool {
    BUDGETS.load().is_off()
}

#[inline(always)]
pub fn charge_syn(from: Address, now: u64) -> Result<(), Spent> {
    charge_source(&SOURCES, from, now)?;
    charge_total(BUDGETS.load().total, now)
}

/// Charges an ACK that has neither a socket nor a cookie. Conntrack starts an entry from it, so it
/// pays as a SYN does. It may also belong to a connection that the node forwards, which must not be
/// slowed. So one token pays for many, as they all share one entry.
#[inline(always)]
pub fn charge_stray(ack: &Segment) -> Result<(), Spent> {
    let (flow, now) = (Flow { from: ack.from, to: ack.to, from_port: ack.from_port.into() }, now());
    // SAFETY: the map is preallocated, so a value stays readable even while it is replaced.
    if unsafe { STRAYS.get(&flow) }.is_some_and(|&paid_until| now < paid_until) {
        return Ok(());
    }
    charge_syn(ack.from, now)?;
    let _ = STRAYS.insert(&flow, now + STRAY_PAID_NS, 0);
    Ok(())
}

/// Charges an ACK that returns a cookie. Its source is real, but it can replay the cookie.
#[inline(always)]
pub fn charge_handshake(from: Address) -> Result<(), Spent> {
    charge_real_host(&PROVEN_SOURCES, from)
}

/// Charges a SYN for a port in TIME_WAIT, whose source was real a minute ago at most.
#[inline(always)]
pub fn charge_reopening(from: Address) -> Result<(), Spent> {
    charge_real_host(&REOPENING_SOURCES, from)
}

/// One machine can own enough quiet sources to spend the total. So the reserve is for quiet sources
/// in other prefixes. It comes on top of the total, and so costs that machine's neighbours nothing.
#[inline(always)]
fn charge_real_host<const N: usize>(
    sources: &LruHashMap<Address, Source, N>,
    from: Address,
) -> Result<(), Spent> {
    let now = now();
    let source = charge_source(sources, from, now)?;
    let is_quiet = source_was_quiet(source, now);
    charge_total(BUDGETS.load().handshakes(is_quiet), now).or_else(|spent| {
        let is_drawn = is_quiet
            && prefix_was_quiet(from, now)
            && take_reserve(BUDGETS.load().reserved_handshakes(), now);
        if is_drawn { Ok(()) } else { Err(spent) }
    })
}

/// The last resort for a SYN that found the total spent and can have no cookie. A real caller sends
/// the same SYN again a second later and a flood of random ones does not, so a retransmission may
/// draw on the reserve. Busy hosts retransmit too, so its source must also be quiet.
#[inline(always)]
pub fn draw_reserve(from: Address, is_retransmission: bool, now: u64) -> bool {
    let Some(source) = SOURCES.get_ptr_mut(from.source()) else { return false };
    // SAFETY: only the address of a field of a map's value is taken.
    let is_quiet =
        Budget::DROPS.take(full_at(unsafe { &raw const (*source).drops }), now).is_some();
    let is_drawn = is_retransmission && is_quiet && take_reserve(BUDGETS.load().reserve, now);
    if !is_drawn {
        source_was_quiet(source, now);
    }
    is_drawn
}

#[inline(always)]
fn take_reserve(budget: Budget, now: u64) -> bool {
    let Some(totals) = TOTALS.get_ptr_mut(0) else { return false };
    // SAFETY: only the address of a field of a map's value is taken.
    let is_taken = take(unsafe { &raw mut (*totals).reserve }, budget, now);
    if is_taken {
        count(|counters| &mut counters.reserve_drawn);
    }
    is_taken
}

#[inline(always)]
fn charge_source<const N: usize>(
    sources: &LruHashMap<Address, Source, N>,
    from: Address,
    now: u64,
) -> Result<*mut Source, Spent> {
    let full = Source { budget: Bucket { full_at_ns: now }, drops: Bucket { full_at_ns: now } };
    let source = entry(sources, from.source(), full).ok_or(Spent::Total)?;
    // SAFETY: only the address of a field of a map's value is taken.
    let bucket = unsafe { &raw mut (*source).budget };
    if take(bucket, BUDGETS.load().source, now) { Ok(source) } else { Err(Spent::Source) }
}

#[inline(always)]
fn charge_total(budget: Budget, now: u64) -> Result<(), Spent> {
    let totals = TOTALS.get_ptr_mut(0).ok_or(Spent::Total)?;
    // SAFETY: only the address of a field of a map's value is taken.
    if take(unsafe { &raw mut (*totals).total }, budget, now) { Ok(()) } else { Err(Spent::Total) }
}

#[inline(always)]
fn source_was_quiet(source: *mut Source, now: u64) -> bool {
    // SAFETY: only the address of a field of a map's value is taken.
    was_quiet(unsafe { &raw mut (*source).drops }, Budget::DROPS, now)
}

#[inline(always)]
fn prefix_was_quiet(from: Address, now: u64) -> bool {
    entry(&PREFIXES, from.prefix(), Bucket { full_at_ns: now })
        .is_some_and(|drops| was_quiet(drops, BUDGETS.load().prefix_drops(), now))
}

/// Records that a caller found the total spent, and says whether it had seldom done so before.
#[inline(always)]
fn was_quiet(drops: *mut Bucket, budget: Budget, now: u64) -> bool {
    let before = full_at(drops);
    // SAFETY: an aligned word of a map's value. A race between CPUs forgets one drop.
    unsafe { (&raw mut (*drops).full_at_ns).write_volatile(budget.overdraw(before, now)) };
    budget.take(before, now).is_some()
}

#[inline(always)]
fn entry<T, const N: usize>(
    map: &LruHashMap<Address, T, N>,
    key: Address,
    new: T,
) -> Option<*mut T> {
    map.get_ptr_mut(key).or_else(|| {
        // This fails if another CPU was first, whose entry serves as well.
        let _ = map.insert(key, new, BPF_NOEXIST.into());
        map.get_ptr_mut(key)
    })
}

#[inline(always)]
fn full_at(bucket: *const Bucket) -> u64 {
    // SAFETY: `bucket` is in a map's value, and aligned words are read whole.
    unsafe { (&raw const (*bucket).full_at_ns).read_volatile() }
}

#[inline(always)]
fn take(bucket: *mut Bucket, budget: Budget, now: u64) -> bool {
    let before = full_at(bucket);
    let Some(after) = budget.take(before, now) else { return false };
    // SAFETY: `bucket` is in a map's value, and aligned words are written whole.
    unsafe {
        let full_at = &raw mut (*bucket).full_at_ns;
        if before < now {
            full_at.write_volatile(after);
        } else {
            // CPUs that race for the last token all pay, so the rate holds however many there are.
            atomic_xadd::<_, _, { AtomicOrdering::Relaxed }>(full_at, after - before);
        }
    }
    true
}
