//! The data path's part of the status: what is attached, and what the flood guard cannot see.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DataPath {
    pub vips: Vec<Vip>,
    pub hooks: Hooks,
    /// A sentence for each way that SYNs reach a held VIP without meeting the flood guard.
    pub unguarded: Vec<String>,
    /// A sentence for each thing on this node that keeps validations from passing, or could,
    /// such as a DNAT of a VIP's port 80, a VIP in a VRF, or no SYN cookies.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vip {
    pub address: IpAddr,
    pub held: bool,
    pub interfaces: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hooks {
    pub sk_lookup: bool,
    pub tc: Vec<String>,
    pub xdp: Vec<Xdp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Xdp {
    pub interface: String,
    pub attached: bool,
    pub error: Option<String>,
}
