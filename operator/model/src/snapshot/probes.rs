//! What real requests found. These are facts, which `decide` judges.

use std::{io::ErrorKind, net::IpAddr};

use proxy_common::{probe::PathCheck, settings::HostName};

use crate::{Chain, ProxyUrl};

/// Each is `None` unless its probe is running and has finished once.
#[derive(Clone, Debug, Default)]
pub struct Probes {
    pub path: Option<PathResults>,
    pub cluster_proxy: Option<ClusterProxyResults>,
    pub certificates: Option<Vec<Handshake>>,
    /// What the API serves for an internal name, which is from the cluster's own CA.
    pub own_certificate: Option<Chain>,
    pub node_certificates: Option<NodeHandshakes>,
}

/// What the API server on each agent's node serves, by the node's name.
pub type NodeHandshakes = Vec<(String, Vec<Handshake>)>;

pub type PathResults = Vec<(IpAddr, PathResult)>;

/// What became of a path check that was sent to port 80 of one address.
#[derive(Clone, Debug, PartialEq)]
pub enum PathResult {
    /// There is no route to it from here, so nothing was sent.
    NotRoutable,
    Agent(PathCheck),
    /// Something else took the connection. It has no status if it did not speak HTTP.
    Stranger {
        status: Option<u16>,
    },
    /// `is_held` is whether an agent's node holds the address, if the agents could say.
    Unconnected {
        error: ErrorKind,
        is_held: Option<bool>,
    },
}

impl PathResult {
    pub fn is_agent(&self) -> bool {
        matches!(self, Self::Agent(_))
    }
}

/// The hosts whose self check goes through the cluster-wide proxy.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterProxyProbe {
    pub url: ProxyUrl,
    pub hosts: Vec<HostName>,
}

/// For each host, why a path check through the cluster-wide proxy reached no agent.
pub type ClusterProxyResults = Vec<(HostName, Result<(), String>)>;

/// The certificate that the API serves for a name, or why it could not be fetched.
#[derive(Clone, Debug, PartialEq)]
pub struct Handshake {
    pub host: String,
    pub result: Result<Chain, String>,
}
