//! The programs' state. Every map has a fixed size.

use aya_ebpf::{
    Global,
    btf_maps::{Array, HashMap, LruHashMap, PerCpuArray, SockMap},
    macros::btf_map,
};
use proxy_common::datapath::{Address, Budgets, Counters, MAX_VIPS};

// SAFETY: the agent sets this by name, and no other symbol has that name.
#[unsafe(no_mangle)]
pub static BUDGETS: Global<Budgets> = Global::new(Budgets::OFF);

#[repr(C)]
pub struct Vip {
    /// Non-zero while this node has the address.
    pub held: u8,
}

#[btf_map(name = "http01_vips")]
pub static VIPS: HashMap<Address, Vip, MAX_VIPS> = HashMap::new();

#[btf_map(name = "http01_sockets")]
pub static LISTENERS: SockMap<2> = SockMap::new();

#[btf_map(name = "http01_counters")]
static COUNTERS: PerCpuArray<Counters, 1> = PerCpuArray::new();

#[repr(C)]
pub struct Bucket {
    pub full_at_ns: u64,
}

#[repr(C)]
pub struct Source {
    pub budget: Bucket,
    /// Spent each time that the total turns this source away.
    pub drops: Bucket,
}

#[btf_map(name = "http01_sources")]
pub static SOURCES: LruHashMap<Address, Source, 8192> = LruHashMap::new();

#[repr(C)]
pub struct Totals {
    pub total: Bucket,
    pub reserve: Bucket,
}

#[btf_map(name = "http01_totals")]
pub static TOTALS: Array<Totals, 1> = Array::new();

pub const NOTE_SLOTS: usize = 1 << 17;

/// What became of recent SYNs. See `guard::Note`.
#[btf_map(name = "http01_notes")]
pub static NOTES: Array<u64, NOTE_SLOTS> = Array::new();

/// What tc tells sk_lookup, which runs after it on the same CPU.
#[repr(C)]
pub struct TcTrace {
    /// When tc last passed a packet of ours.
    pub passed_at_ns: u64,
    /// tc is looking a socket up, which runs sk_lookup too.
    pub looking_up: bool,
}

#[btf_map(name = "http01_tc_trace")]
pub static TC_TRACE: PerCpuArray<TcTrace, 1> = PerCpuArray::new();

/// By interface index, the last caller that reached sk_lookup without passing tc.
#[btf_map(name = "http01_unseen")]
pub static UNSEEN: LruHashMap<u32, Address, 256> = LruHashMap::new();

#[inline(always)]
pub fn count(counter: impl FnOnce(&mut Counters) -> &mut u64) {
    if let Some(counters) = COUNTERS.get_ptr_mut(0) {
        // SAFETY: the value belongs to this CPU, and our programs do not interrupt each other.
        *counter(unsafe { &mut *counters }) += 1;
    }
}

/// Whether `address` is an API VIP that this node has now. Packets for one that it lacks will be
/// forwarded, so they are not ours, and one given to a socket would be lost.
#[inline(always)]
pub fn is_held(address: &Address) -> bool {
    // SAFETY: the map is preallocated, so a value stays readable even while it is replaced.
    unsafe { VIPS.get(address) }.is_some_and(|vip| vip.held != 0)
}
