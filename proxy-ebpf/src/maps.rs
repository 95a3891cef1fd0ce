//! The programs' state. Every map has a fixed size, and docs/debugging.md explains each.

use aya_ebpf::{
    Global,
    btf_maps::{Array, HashMap, LruHashMap, PerCpuArray, RingBuf, SockMap},
    helpers::bpf_ktime_get_ns,
    macros::btf_map,
};
use proxy_common::datapath::{
    Address, Budgets, Counters, MAX_VIPS,
    challenge::{HostKey, MAX_REQUEST, Matcher, Response, THUMBPRINT_LENGTH},
    packet::Packet,
    reply::TCP_HEADER,
};

use crate::hook::HookId;

// SAFETY: the agent sets this by name, and no other symbol has that name.
#[unsafe(no_mangle)]
pub static BUDGETS: Global<Budgets> = Global::new(Budgets::OFF);

/// Zero on a kernel that lacks the SYN cookie helpers. The verifier then never reaches their calls.
// SAFETY: as above.
#[unsafe(no_mangle)]
pub static HAS_COOKIE_HELPERS: Global<u8> = Global::new(1);

/// Non-zero if the account is known and the guard sends cookies. See `answer`.
// SAFETY: as above.
#[unsafe(no_mangle)]
pub static ANSWERS_CHALLENGES: Global<u8> = Global::new(0);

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
    /// Spent each time that this source finds the total spent.
    pub drops: Bucket,
}

/// The sources of SYNs, which may be forged.
#[btf_map(name = "http01_sources")]
pub static SOURCES: LruHashMap<Address, Source, 8192> = LruHashMap::new();

/// The sources that have returned a cookie. They are kept apart, where forged ones cannot evict them.
#[btf_map(name = "http01_proven")]
pub static PROVEN_SOURCES: LruHashMap<Address, Source, 4096> = LruHashMap::new();

/// The sources that have called again from a port in TIME_WAIT, past a budget. Such a SYN may be
/// forged, so it must not spend what a source has for returning cookies.
#[btf_map(name = "http01_reopened")]
pub static REOPENING_SOURCES: LruHashMap<Address, Source, 1024> = LruHashMap::new();

/// A connection to port 80 of a VIP.
#[repr(C)]
pub struct Flow {
    pub from: Address,
    pub to: Address,
    /// Wider than a port, as a key must have no padding.
    pub from_port: u64,
}

/// The connections that have no socket on this node, and until when each has paid for its ACKs.
#[btf_map(name = "http01_strays")]
pub static STRAYS: LruHashMap<Flow, u64, 1024> = LruHashMap::new();

/// For each prefix, a bucket that is spent when one of its quiet sources finds the total spent.
#[btf_map(name = "http01_prefixes")]
pub static PREFIXES: LruHashMap<Address, Bucket, 4096> = LruHashMap::new();

#[repr(C)]
pub struct Totals {
    pub total: Bucket,
    pub reserve: Bucket,
}

#[btf_map(name = "http01_totals")]
pub static TOTALS: Array<Totals, 1> = Array::new();

/// What became of a recent packet. See `history`.
#[repr(C, align(8))]
#[derive(Clone, Copy)]
pub struct Record {
    /// Part of the packet's fingerprint, with its `history::State` in the two lowest bits.
    pub tag: u32,
    pub charged_by: HookId,
    pub last_seen_by: HookId,
}

pub const HISTORY_SLOTS: usize = 1 << 17;

#[btf_map(name = "http01_history")]
pub static HISTORY: Array<Record, HISTORY_SLOTS> = Array::new();

/// The last cookie that a connection was sent, and its SYN's sequence number. Each is mixed with the
/// connection's fingerprint, so that it matches for no other. See `history`.
#[repr(C, align(8))]
#[derive(Clone, Copy)]
pub struct SentCookie {
    pub sequence: u32,
    pub cookie: u32,
}

pub const SENT_COOKIE_SLOTS: usize = 1 << 16;

#[btf_map(name = "http01_sent")]
pub static SENT_COOKIES: Array<SentCookie, SENT_COOKIE_SLOTS> = Array::new();

/// The agent's promise that a listener accepts cookies. See `cookie`.
#[repr(C)]
pub struct Lease {
    pub expires_at_ns: u64,
    pub renew_at_ns: u64,
}

#[btf_map(name = "http01_leases")]
pub static COOKIE_LEASES: Array<Lease, 2> = Array::new();

/// Wakes the agent, with the slot of the listener that needs a lease.
#[btf_map(name = "http01_requests")]
pub static LEASE_REQUESTS: RingBuf<u32, 4096> = RingBuf::new();

/// Sources that get no cookie: the VIPs, and the broadcast addresses of the node's subnets.
#[btf_map(name = "http01_no_reply")]
pub static NEVER_ANSWERED: HashMap<Address, u8, 256> = HashMap::new();

/// The packet that tc or XDP is judging on this CPU. See `guard::find`.
#[btf_map(name = "http01_packet")]
pub static PACKET: PerCpuArray<Packet, 1> = PerCpuArray::new();

/// By each spelling of each host, the account's thumbprint. The agent sets the map's size.
#[btf_map(name = "http01_hosts")]
pub static HOSTS: HashMap<HostKey, [u8; THUMBPRINT_LENGTH], 4> = HashMap::new();

/// A request and its response, which are too large for a program's stack.
#[repr(C, align(8))]
pub struct Exchange {
    pub segment: [u8; TCP_HEADER + MAX_REQUEST],
    pub response: Response,
    pub matcher: Matcher,
}

#[btf_map(name = "http01_exchange")]
pub static EXCHANGE: PerCpuArray<Exchange, 1> = PerCpuArray::new();

/// What XDP must know of the VLANs above its interfaces. See `xdp`.
#[repr(C)]
pub struct Vlans {
    /// How many tags a frame may have had on the wire.
    pub tags: u8,
    /// Non-zero while tc is attached.
    pub has_tc: u8,
    /// XDP sets this if the last frame had fewer tags, and there was no tc to leave it to.
    pub was_stripped: u8,
}

#[btf_map(name = "http01_vlans")]
pub static VLANS: Array<Vlans, 1> = Array::new();

/// What the guard tells sk_lookup, which runs after it on the same CPU.
#[repr(C)]
pub struct Trace {
    /// When tc or XDP last passed a packet of ours.
    pub passed_at_ns: u64,
    /// tc or XDP is looking a socket up, which runs sk_lookup too.
    pub looking_up: bool,
}

#[btf_map(name = "http01_trace")]
pub static TRACE: PerCpuArray<Trace, 1> = PerCpuArray::new();

/// By interface index, the last caller that reached sk_lookup without passing the guard.
#[btf_map(name = "http01_unseen")]
pub static UNSEEN: LruHashMap<u32, Address, 256> = LruHashMap::new();

/// By VIP, the last caller that a DNAT rule took elsewhere. See `egress`.
#[btf_map(name = "http01_dnat")]
pub static DIVERTED: HashMap<Address, Address, MAX_VIPS> = HashMap::new();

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

/// The clock of every time in these maps: `CLOCK_MONOTONIC`, in nanoseconds.
#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper takes no argument and has no effect.
    unsafe { bpf_ktime_get_ns() }
}
