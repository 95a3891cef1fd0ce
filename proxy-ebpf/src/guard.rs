//! The flood guard: each SYN pays its source's budget, then the total, before conntrack sees it.
//!
//! Forged sources can spend the total. But a real caller sends the same SYN again a second later,
//! and a flood of random ones does not, so a repeat of a dropped SYN may draw on a reserve.
//! A crowd of real hosts repeats itself too, so the reserve is only for sources that ask for little.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::{bindings::BPF_NOEXIST, helpers::bpf_ktime_get_ns};
use proxy_common::datapath::{Budget, packet::Segment};

use crate::maps::{BUDGETS, Bucket, NOTE_SLOTS, NOTES, SOURCES, Source, TOTALS, count};

pub enum Spent {
    Source,
    Total,
}

/// The check as XDP makes it. What passes here is not charged again by tc.
#[inline(always)]
pub fn check_first(syn: &Segment) -> Result<(), Spent> {
    charge(syn, Note::of(syn))?;
    Note::of(syn).write(Fate::Paid);
    Ok(())
}

/// The check as tc makes it.
#[inline(always)]
pub fn check(syn: &Segment) -> Result<(), Spent> {
    let note = Note::of(syn);
    if note.take(Fate::Paid) { Ok(()) } else { charge(syn, note) }
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper takes no argument and has no effect.
    unsafe { bpf_ktime_get_ns() }
}

#[inline(always)]
fn charge(syn: &Segment, note: Note) -> Result<(), Spent> {
    let budgets = BUDGETS.load();
    if budgets.is_off() {
        return Ok(());
    }
    let (now, key) = (now(), syn.from.source());
    let source = SOURCES.get_ptr_mut(key).or_else(|| {
        let full = Source { budget: Bucket { full_at_ns: 0 }, drops: Bucket { full_at_ns: 0 } };
        // This fails if another CPU was first, whose entry serves as well.
        let _ = SOURCES.insert(key, full, BPF_NOEXIST.into());
        SOURCES.get_ptr_mut(key)
    });
    let (Some(source), Some(totals)) = (source, TOTALS.get_ptr_mut(0)) else {
        return Err(Spent::Total);
    };
    // SAFETY: only the addresses of fields of maps' values are taken.
    let (own, drops, total, reserve) = unsafe {
        let (own, drops) = (&raw mut (*source).budget, &raw mut (*source).drops.full_at_ns);
        (own, drops, &raw mut (*totals).total, &raw mut (*totals).reserve)
    };
    if !take(own, budgets.source, now) {
        return Err(Spent::Source);
    }
    if take(total, budgets.total, now) {
        return Ok(());
    }
    // SAFETY: an aligned word of a map's value. A race forgets one drop.
    let dropped = unsafe { drops.read_volatile() };
    if Budget::DROPS.take(dropped, now).is_some()
        && note.take(Fate::Dropped)
        && take(reserve, budgets.reserve, now)
    {
        count(|counters| &mut counters.reserve_drawn);
        return Ok(());
    }
    // SAFETY: as above.
    unsafe { drops.write_volatile(Budget::DROPS.overdraw(dropped, now)) };
    note.write(Fate::Dropped);
    Err(Spent::Total)
}

#[inline(always)]
fn take(bucket: *mut Bucket, budget: Budget, now: u64) -> bool {
    // SAFETY: `bucket` is a map's value, and aligned words are read and written whole.
    unsafe {
        let full_at = &raw mut (*bucket).full_at_ns;
        let before = full_at.read_volatile();
        let Some(after) = budget.take(before, now) else { return false };
        if before < now {
            full_at.write_volatile(after);
        } else {
            // CPUs that race for the last token all pay, so the rate holds however many there are.
            atomic_xadd::<_, _, { AtomicOrdering::Relaxed }>(full_at, after - before);
        }
    }
    true
}

#[derive(Clone, Copy)]
enum Fate {
    Paid = 1,
    Dropped = 2,
}

/// A SYN's fingerprint, which also picks its slot in a table where the last writer wins. A flood
/// makes such a table forget gradually, where an LRU would forget everything past one rate.
#[derive(Clone, Copy)]
struct Note(u64);

impl Note {
    /// The sequence number is secret, so nobody off the path can aim at a caller's slot.
    #[inline(always)]
    fn of(syn: &Segment) -> Self {
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let from = u128::from_ne_bytes(syn.from.octets);
        let caller = (from as u64).rotate_left(32).wrapping_mul(MIXER)
            ^ ((from >> 64) as u64).rotate_left(32);
        let attempt = u64::from(syn.sequence) << 16 | u64::from(syn.from_port);
        Self((caller.wrapping_mul(MIXER) ^ attempt).wrapping_mul(MIXER))
    }

    #[inline(always)]
    fn slot(self) -> Option<*mut u64> {
        NOTES.get_ptr_mut((self.0 >> (u64::BITS - NOTE_SLOTS.ilog2())) as u32)
    }

    #[inline(always)]
    fn with(self, fate: Fate) -> u64 {
        self.0 << 2 | fate as u64
    }

    #[inline(always)]
    fn write(self, fate: Fate) {
        if let Some(slot) = self.slot() {
            // SAFETY: `slot` is a map's value. A race loses one note, which costs one retry.
            unsafe { slot.write_volatile(self.with(fate)) };
        }
    }

    /// Whether this SYN was noted with `fate`. A note serves once.
    #[inline(always)]
    fn take(self, fate: Fate) -> bool {
        let Some(slot) = self.slot() else { return false };
        // SAFETY: as in `write`.
        unsafe {
            let noted = slot.read_volatile() == self.with(fate);
            if noted {
                slot.write_volatile(0);
            }
            noted
        }
    }
}
