//! What is compiled into the eBPF object as well: its names, its map layouts, and the pure parts of
//! its programs, which can then be tested and fuzzed as ordinary Rust.

mod address;
mod budget;
pub mod challenge;
pub mod checksum;
mod counters;
pub mod packet;
pub mod reply;

pub use address::Address;
pub use budget::{Budget, Budgets};
pub use counters::Counters;

/// The port that ACME validates on.
pub const HTTP_PORT: u16 = 80;

/// The most addresses in a list of VIPs.
pub const MAX_VIPS: usize = 16;

/// Names in the object, as bpftool shows them. The kernel keeps 15 characters.
pub mod name {
    pub const TC: &str = "http01_tc";
    pub const LOOKUP: &str = "http01_lookup";
    pub const XDP: &str = "http01_xdp";
    pub const EGRESS: &str = "http01_egress";

    pub const VIPS: &str = "http01_vips";
    pub const LISTENERS: &str = "http01_sockets";
    pub const COUNTERS: &str = "http01_counters";
    pub const UNSEEN: &str = "http01_unseen";
    pub const COOKIE_LEASES: &str = "http01_leases";
    pub const LEASE_REQUESTS: &str = "http01_requests";
    pub const NEVER_ANSWERED: &str = "http01_no_reply";
    pub const DIVERTED: &str = "http01_dnat";
    pub const HOSTS: &str = "http01_hosts";
    pub const VLANS: &str = "http01_vlans";

    pub const BUDGETS: &str = "BUDGETS";
    pub const HAS_COOKIE_HELPERS: &str = "HAS_COOKIE_HELPERS";
    pub const ANSWERS_CHALLENGES: &str = "ANSWERS_CHALLENGES";
}

/// A family's place in the map of listeners.
pub const fn listener_slot(is_ipv6: bool) -> u32 {
    is_ipv6 as u32
}
