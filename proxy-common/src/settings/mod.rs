//! The agent's settings, read the same way from a command line and from an `HTTP01Proxy`.

mod account;
mod agent;
mod arguments;
mod host;
mod value;
mod vip;

pub use account::{Account, AllowedAccount, BadThumbprint, Thumbprint};
pub use agent::{BadSettings, Format, Guard, Settings, Steering};
pub use host::{BadHost, HostName};
pub use value::{BadInterface, parse_choice, parse_interface, parse_port};
pub use vip::{BadVip, check_vips, parse_address, parse_vip};

pub use crate::datapath::{MAX_VIPS, challenge::is_base64url};

/// The long flags of `proxy-agent run`, without their dashes.
pub mod flag {
    pub const API_VIP: &str = "api-vip";
    pub const INGRESS_VIP: &str = "ingress-vip";
    pub const HOST: &str = "host";
    pub const ACCOUNT: &str = "account";
    pub const ALLOW_ACCOUNT: &str = "allow-account";
    pub const PORT: &str = "port";
    pub const INGRESS_PORT: &str = "ingress-port";
    pub const INGRESS_PROXY_PROTOCOL: &str = "ingress-proxy-protocol";
    pub const STEERING: &str = "steering";
    pub const ADMIN_ADDRESS: &str = "admin-address";
    pub const LOG_LEVEL: &str = "log-level";
    pub const LOG_FORMAT: &str = "log-format";
    pub const FLOOD_GUARD: &str = "flood-guard";
    pub const SOURCE_RATE: &str = "source-rate";
    pub const SOURCE_BURST: &str = "source-burst";
    pub const TOTAL_RATE: &str = "total-rate";
    pub const TOTAL_BURST: &str = "total-burst";
    pub const NO_SYN_COOKIES: &str = "no-syn-cookies";
    pub const XDP_INTERFACE: &str = "xdp-interface";
}

/// Names the admin socket. In a pod's environment it serves `run` and `status` alike.
pub const ADMIN_SOCKET_VARIABLE: &str = "HTTP01_PROXY_ADMIN_SOCKET";

pub const DEFAULT_PORT: u16 = 8888;
pub const DEFAULT_INGRESS_PORT: u16 = 80;
/// Free in OpenShift's host port registry, and within the range that is open between nodes.
pub const DEFAULT_ADMIN_PORT: u16 = 9780;

/// New connections a second from one source. Conntrack remembers each for about two minutes, so
/// one source holds some 2,200 entries at most.
pub const DEFAULT_SOURCE_RATE: u32 = 16;
pub const DEFAULT_SOURCE_BURST: u32 = 256;
/// New connections a second from all sources together.
pub const DEFAULT_TOTAL_RATE: u32 = 200;
pub const DEFAULT_TOTAL_BURST: u32 = 2048;
/// The largest rate or burst; the smallest is 1.
pub const MAX_BUDGET: u32 = 1_000_000;
