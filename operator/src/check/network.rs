//! DNS and the path, as they look from where `check` runs.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use proxy_common::settings::HostName;
use tokio::{net::lookup_host, time::timeout};

use super::{Checked, Finding, Reader, Report, nameless};
use crate::{
    api::Truth,
    cluster::kind,
    path::{cluster_proxy::Detour, direct::Path},
    text::list,
};

const LOOKUP: Duration = Duration::from_secs(10);

/// Where the `vips` are unknown, the path is checked to whatever DNS gives. Returns whether it fails.
pub async fn check(
    report: &mut Report,
    hosts: &[HostName],
    vips: Option<Vec<IpAddr>>,
    agents: Vec<IpAddr>,
) -> bool {
    let Some(first) = hosts.first() else {
        for check in ["dns", "path"] {
            report.add(check, Err(nameless()));
        }
        return false;
    };
    let mut resolved = BTreeSet::new();
    for host in hosts {
        let addresses = resolve(host).await;
        resolved.extend(&addresses);
        report.add("dns", records(host, addresses, vips.as_deref()).await);
    }
    let vips = vips.unwrap_or_else(|| Vec::from_iter(resolved));
    if vips.is_empty() {
        report.add("path", Err(Finding::skip("The API's address is unknown.")));
    }
    let mut fails = false;
    for (_, outcome) in (Path { vips, host: first.clone(), agents }).probe().await {
        fails |= outcome.truth == Truth::False;
        report.add("path", Ok(outcome.into()));
    }
    fails
}

async fn resolve(host: &HostName) -> BTreeSet<IpAddr> {
    let found = timeout(LOOKUP, lookup_host((host.as_str(), 80))).await;
    found.into_iter().flatten().flatten().map(|address| address.ip()).collect()
}

async fn records(host: &HostName, addresses: BTreeSet<IpAddr>, vips: Option<&[IpAddr]>) -> Checked {
    if addresses.is_empty() {
        return Err(Finding::fail(
            format!("{host} does not resolve from here."),
            "Publish an A or AAAA record for each API VIP, in the DNS that the CA sees.",
        ));
    }
    let others =
        addresses.iter().filter(|address| vips.is_some_and(|vips| !vips.contains(address)));
    // An address that is no VIP is still right if NAT takes it to an agent.
    let path = Path { vips: others.copied().collect(), host: host.clone(), agents: Vec::new() };
    let outcomes = path.probe().await;
    match outcomes.iter().find(|(_, outcome)| outcome.truth != Truth::True) {
        None => Ok(Finding::pass(format!("{host} resolves to {}.", list(&addresses)))),
        Some((address, _)) if address.is_ipv4() => Err(Finding::fail(
            format!("The A record of {host}, {address}, is no API VIP and leads to no agent."),
            "Point the record at an API VIP, or forward its port 80 to one.",
        )),
        Some((address, _)) => Err(Finding::fail(
            format!("The AAAA record of {host}, {address}, is no API VIP and leads to no agent."),
            "Remove the record, or add that address to the API VIPs: CAs try IPv6 first.",
        )),
    }
}

pub async fn cluster_proxy(api: Reader<'_>, hosts: &[HostName], path_fails: bool) -> Checked {
    let proxies = api.list(&kind::PROXY.named("cluster")).await?;
    if hosts.is_empty() {
        return Err(nameless());
    }
    let outcome = Detour::find(proxies.first(), hosts)?.probe().await;
    if path_fails && outcome.truth == Truth::False {
        return Err(Finding::skip("The proxy cannot be judged while the path itself fails."));
    }
    Ok(outcome.into())
}
