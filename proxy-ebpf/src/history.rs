//! Remembers what became of recent packets, so that the guard knows one when it sees it again.
//!
//! Each packet has one slot in a table, and the last writer wins. A flood makes such a table forget
//! gradually, where an LRU map would forget everything above one rate. A forgotten packet is only
//! charged again.

use proxy_common::datapath::{Address, packet::Segment};

use crate::{
    hook::HookId,
    maps::{HISTORY, HISTORY_SLOTS, Record, SENT_COOKIE_SLOTS, SENT_COOKIES, SentCookie},
};

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Unknown = 0,
    /// The total budget was spent, and there was no cookie to send.
    Dropped = 1,
    Admitted = 2,
    /// The caller sent it again after it had been admitted, so it had no answer the first time.
    Readmitted = 3,
}

impl State {
    #[inline(always)]
    pub fn is_admitted(self) -> bool {
        matches!(self, Self::Admitted | Self::Readmitted)
    }
}

const STATE_BITS: u32 = 3;

/// One packet's place in the table.
pub struct Entry {
    slot: *mut Record,
    tag: u32,
}

impl Entry {
    /// The entry for the SYN of `segment`'s connection, whose sequence number was `sequence`.
    #[inline(always)]
    pub fn of_syn(segment: &Segment, sequence: u32) -> Option<Self> {
        Self::of(segment, sequence.into())
    }

    /// The entry for an ACK with a cookie. It is never a SYN's, or it could pay for a later ACK.
    #[inline(always)]
    pub fn of_ack(ack: &Segment) -> Option<Self> {
        Self::of(ack, 1 << 32 | u64::from(ack.sequence))
    }

    /// The entry for a challenge that the programs answered, whose response `acknowledged` covers.
    #[inline(always)]
    pub fn of_answer(segment: &Segment, acknowledged: u32) -> Option<Self> {
        Self::of(segment, 2 << 32 | u64::from(acknowledged))
    }

    /// Sequence numbers are secret, so nobody off the path can aim at a caller's slot.
    #[inline(always)]
    fn of(segment: &Segment, sequence: u64) -> Option<Self> {
        let hash = fingerprint(segment, sequence);
        let slot = HISTORY.get_ptr_mut((hash >> (u64::BITS - HISTORY_SLOTS.ilog2())) as u32)?;
        Some(Self { slot, tag: (hash >> 8) as u32 & !STATE_BITS })
    }

    #[inline(always)]
    pub fn state(&self) -> State {
        match self.read().tag ^ self.tag {
            1 => State::Dropped,
            2 => State::Admitted,
            3 => State::Readmitted,
            _ => State::Unknown,
        }
    }

    #[inline(always)]
    pub fn set(&self, state: State, hook: HookId) {
        self.write(Record { tag: self.tag | state as u32, charged_by: hook, last_seen_by: hook });
    }

    /// The hook that this packet has just come from, if another of ours has admitted it. XDP comes
    /// before tc, and a parent interface before its child. A packet crosses each hook once, so one
    /// that returns to a hook is a copy, and has to pay for itself.
    #[inline(always)]
    pub fn arrive_at(&self, hook: HookId) -> Option<HookId> {
        let record = self.read();
        if !self.state().is_admitted() || hook == record.charged_by || hook == record.last_seen_by {
            return None;
        }
        self.write(Record { last_seen_by: hook, ..record });
        Some(record.last_seen_by)
    }

    #[inline(always)]
    fn read(&self) -> Record {
        // SAFETY: the slot is a map's value, and any bits are a valid record.
        unsafe { self.slot.read_volatile() }
    }

    #[inline(always)]
    fn write(&self, record: Record) {
        // SAFETY: as above. A race between CPUs loses one record.
        unsafe { self.slot.write_volatile(record) }
    }
}

/// One connection's place in the table of the cookies that were sent. A flood fills that table, so
/// it is apart from the other.
pub struct CookieEntry {
    slot: *mut SentCookie,
    tag: u32,
}

impl CookieEntry {
    #[inline(always)]
    pub fn of(segment: &Segment) -> Option<Self> {
        let hash = fingerprint(segment, 0);
        let index = hash >> (u64::BITS - SENT_COOKIE_SLOTS.ilog2());
        Some(Self { slot: SENT_COOKIES.get_ptr_mut(index as u32)?, tag: (hash >> 8) as u32 })
    }

    #[inline(always)]
    pub fn set(&self, syn: &Segment, cookie: u32) {
        let sent = SentCookie { sequence: self.tag ^ syn.sequence, cookie: self.tag ^ cookie };
        // SAFETY: the slot is a map's value. A race between CPUs loses one record.
        unsafe { self.slot.write_volatile(sent) }
    }

    /// Whether the SYN with this sequence number was sent a cookie.
    #[inline(always)]
    pub fn is_for(&self, sequence: u32) -> bool {
        self.read().sequence == self.tag ^ sequence
    }

    /// Whether `ack` acknowledges the cookie, but does not start at its caller's first byte. The
    /// kernel cannot check the cookie in such a segment.
    #[inline(always)]
    pub fn is_returned_out_of_order(&self, ack: &Segment, acknowledged: u32) -> bool {
        self.read().cookie == self.tag ^ acknowledged.wrapping_sub(1)
            && !self.is_for(ack.sequence.wrapping_sub(1))
    }

    #[inline(always)]
    fn read(&self) -> SentCookie {
        // SAFETY: the slot is a map's value, and any bits are valid in it.
        unsafe { self.slot.read_volatile() }
    }
}

#[inline(always)]
fn fingerprint(segment: &Segment, sequence: u64) -> u64 {
    let mix =
        |hash: u64, word: u64| (hash.rotate_left(32) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mix_address = |hash, address: Address| {
        let address = u128::from_ne_bytes(address.octets);
        mix(mix(hash, address as u64), (address >> 64) as u64)
    };
    let hash = mix(0, sequence << 16 | u64::from(segment.from_port));
    mix(mix_address(mix_address(hash, segment.from), segment.to), 0)
}
