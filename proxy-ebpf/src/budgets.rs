//! Takes tokens from the guard's buckets: the source's own first, so that one source cannot spend
//! the total.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::{bindings::BPF_NOEXIST, btf_maps::LruHashMap};
use proxy_common::datapath::{Address, Budget};

use crate::maps::{BUDGETS, Bucket, PROVEN_SOURCES, SOURCES, Source, TOTALS, now};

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

/// Charges an ACK that returns a cookie. Its source is real, but it can replay the cookie.
#[inline(always)]
pub fn charge_handshake(from: Address) -> Result<(), Spent> {
    let now = now();
    let source = charge_source(&PROVEN_SOURCES, from, now)?;
    charge_total(BUDGETS.load().handshakes(was_quiet(source, now)), now)
}

/// The last resort for a SYN that found the total spent and can have no cookie. A real caller sends
/// the same SYN again a second later and a flood of random ones does not, so a retransmission may
/// draw on the reserve. Busy hosts retransmit too, so its source must also be quiet.
#[inline(always)]
pub fn draw_reserve(from: Address, is_retransmission: bool, now: u64) -> bool {
    let (Some(source), Some(totals)) = (SOURCES.get_ptr_mut(from.source()), TOTALS.get_ptr_mut(0))
    else {
        return false;
    };
    // SAFETY: only the addresses of fields of maps' values are taken.
    let (drops, reserve) = unsafe { (&raw const (*source).drops, &raw mut (*totals).reserve) };
    let is_quiet = Budget::DROPS.take(full_at(drops), now).is_some();
    let is_drawn = is_retransmission && is_quiet && take(reserve, BUDGETS.load().reserve, now);
    if !is_drawn {
        was_quiet(source, now);
    }
    is_drawn
}

#[inline(always)]
fn charge_source<const N: usize>(
    sources: &LruHashMap<Address, Source, N>,
    from: Address,
    now: u64,
) -> Result<*mut Source, Spent> {
    let key = from.source();
    let source = sources.get_ptr_mut(key).or_else(|| {
        let full = Source { budget: Bucket { full_at_ns: now }, drops: Bucket { full_at_ns: now } };
        // This fails if another CPU was first, whose entry serves as well.
        let _ = sources.insert(key, full, BPF_NOEXIST.into());
        sources.get_ptr_mut(key)
    });
    let source = source.ok_or(Spent::Total)?;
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

/// Records that `source` found the total spent, and says whether it had seldom done so before.
#[inline(always)]
fn was_quiet(source: *mut Source, now: u64) -> bool {
    // SAFETY: an aligned word of a map's value. A race between CPUs forgets one drop.
    unsafe {
        let before = full_at(&raw const (*source).drops);
        (&raw mut (*source).drops.full_at_ns).write_volatile(Budget::DROPS.overdraw(before, now));
        Budget::DROPS.take(before, now).is_some()
    }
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
