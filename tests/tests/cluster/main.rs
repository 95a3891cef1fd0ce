//! The whole product on three real nodes: the built image, installed by the chart.

mod account;
mod certificate;
mod cluster_proxy;
mod faults;
mod forwarding;
mod git;
mod issuance;
mod monitoring;
mod rollout;

use anyhow::Result;
use proxy_lab::cluster::Cluster;
use serde_json::Value;

/// A minute between checks of the path would make each fault take that long to be seen.
const EAGER: &str = "--set operator.pathCheckIntervalSeconds=1";

/// The agents' container ids, which any restart or replacement changes.
fn containers(cluster: &Cluster) -> Result<Vec<String>> {
    let id = |pod: &Value| pod["status"]["containerStatuses"][0]["containerID"].to_string();
    Ok(cluster.wait_for_pods("agent", 3)?.iter().map(id).collect())
}
