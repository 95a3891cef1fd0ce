//! Looks a name up with this machine's resolver.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use proxy_common::settings::HostName;
use tokio::{net::lookup_host, time::timeout};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

/// Empty if the name does not resolve.
pub async fn resolve(host: &HostName) -> BTreeSet<IpAddr> {
    let found = timeout(LOOKUP_TIMEOUT, lookup_host((host.as_str(), 80))).await;
    found.into_iter().flatten().flatten().map(|address| address.ip()).collect()
}
