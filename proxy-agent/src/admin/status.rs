//! The document at `/status`. The metrics and `proxy-agent status` are both made from it.

use std::{collections::BTreeMap, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::Agent;
use crate::{
    config::{Guard, Steering},
    datapath::Report,
    proxy::Outcome,
};

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub ready: bool,
    pub missing: Option<String>,
    pub port: u16,
    pub hosts: Vec<String>,
    pub steering: Steering,
    pub flood_guard: Guard,
    pub landlock: bool,
    #[serde(flatten)]
    pub data_path: Report,
    pub ingress: Ingress,
    pub connections: usize,
    pub counters: Counters,
    /// The latest first.
    pub recent_challenges: Vec<Challenge>,
}

#[derive(Serialize, Deserialize)]
pub struct Ingress {
    pub vips: Vec<IpAddr>,
    pub port: u16,
    /// Why the latest request to it failed.
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Counters {
    pub packets: BTreeMap<String, u64>,
    pub challenges: BTreeMap<String, u64>,
    pub refusals: BTreeMap<String, u64>,
    pub path_checks: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Challenge {
    pub time: String,
    pub client: IpAddr,
    pub host: String,
    pub token: String,
    pub result: String,
    /// The ingress's own.
    pub status: Option<u16>,
    pub error: Option<String>,
}

impl Agent {
    pub fn status(&self) -> Status {
        let (config, tally, missing) =
            (&self.config, self.proxy.tally.borrow(), self.data_path.missing());
        let recent = tally.recent.iter().map(|forwarded| Challenge {
            time: humantime::format_rfc3339_seconds(forwarded.at).to_string(),
            client: forwarded.client,
            host: forwarded.challenge.host().to_owned(),
            token: forwarded.challenge.token().to_owned(),
            result: <&str>::from(Outcome::of(forwarded.result)).to_owned(),
            status: forwarded.result.ok().map(|status| status.as_u16()),
            error: forwarded.result.err().map(|failure| failure.to_string()),
        });
        Status {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            ready: missing.is_none(),
            missing,
            port: self.port,
            hosts: config.hosts.iter().map(ToString::to_string).collect(),
            steering: config.steering,
            flood_guard: config.guard,
            landlock: self.landlock,
            data_path: self.data_path.report(),
            ingress: Ingress {
                vips: config.ingress_vips.clone(),
                port: config.ingress_port,
                error: tally.ingress_failure.map(|failure| failure.to_string()),
            },
            connections: self.proxy.open_connections(),
            counters: Counters {
                packets: self.data_path.counters(),
                challenges: tally.challenges(),
                refusals: tally.refusals(),
                path_checks: tally.path_checks(),
            },
            recent_challenges: recent.collect(),
        }
    }
}
