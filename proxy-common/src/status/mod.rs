//! The document at an agent's `/status`. Its metrics and `proxy-agent status` are made from it.

mod data_path;

use std::{collections::BTreeMap, net::IpAddr};

use serde::{Deserialize, Serialize};

pub use self::data_path::*;
use crate::settings::{Guard, Steering};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub ready: bool,
    /// Why the agent is not ready.
    pub missing: Option<String>,
    pub port: u16,
    pub hosts: Vec<String>,
    /// In account mode, the thumbprint or "pending".
    pub account: Option<String>,
    /// When forwarding: thumbprints, "any" or "pending".
    pub allowed_accounts: Vec<String>,
    pub steering: Steering,
    pub flood_guard: Guard,
    pub landlock: bool,
    #[serde(flatten)]
    pub data_path: DataPath,
    pub ingress: Ingress,
    pub connections: usize,
    pub counters: Counters,
    /// The latest first. It is empty except on the Unix socket and on loopback.
    pub recent_challenges: Vec<RecentChallenge>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ingress {
    pub vips: Vec<IpAddr>,
    pub port: u16,
    /// Why the latest request to it failed.
    pub error: Option<String>,
    /// What its replies suggest is set up wrongly.
    pub hint: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Counters {
    pub swept_conntrack_entries: u64,
    pub packets: BTreeMap<String, u64>,
    pub challenges: BTreeMap<String, u64>,
    pub refusals: BTreeMap<String, u64>,
    pub path_checks: BTreeMap<String, u64>,
    pub dropped_log_lines: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecentChallenge {
    pub time: String,
    pub client: IpAddr,
    pub host: String,
    pub token: String,
    pub result: String,
    /// The HTTP status of the answer, if there was one.
    pub status: Option<u16>,
    pub error: Option<String>,
}
