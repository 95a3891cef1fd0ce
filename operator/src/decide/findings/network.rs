//! DNS and the path, as they look from where `check` runs.

use super::{Checked, Finding, nameless, need};
use crate::{
    api::Truth,
    decide::{Target, cluster_proxy, path},
    snapshot::{DnsResult, Probes, Snapshot, Workstation},
    text::list,
};

pub fn dns_and_path(
    target: &Target,
    probes: &Probes,
    workstation: &Workstation,
) -> Vec<(&'static str, Checked)> {
    if target.hosts.is_empty() {
        return vec![("dns", Err(nameless())), ("path", Err(nameless()))];
    }
    let mut all: Vec<_> = workstation.dns.iter().map(|it| ("dns", records(it, target))).collect();
    match &probes.path {
        None => all.push(("path", Err(Finding::skip("The API's address is unknown.")))),
        Some(results) => {
            all.extend(
                path::judge_each(results, target)
                    .into_iter()
                    .map(|(_, it)| ("path", Ok(it.into()))),
            );
        }
    }
    all
}

fn records(DnsResult { host, addresses, others }: &DnsResult, target: &Target) -> Checked {
    if addresses.is_empty() {
        return Err(Finding::fail(
            format!("{host} does not resolve from here."),
            "Publish an A or AAAA record for each API VIP, in the DNS that the CA sees.",
        ));
    }
    // An address that is no VIP is still right if NAT takes it to an agent.
    match path::judge_each(others, target).iter().find(|(_, it)| it.truth() != Truth::True) {
        None => Ok(Finding::pass(format!("{host} resolves to {}.", list(addresses)))),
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

pub fn cluster_proxy(snapshot: &Snapshot, target: &Target, probes: &Probes) -> Checked {
    let proxy = need(&snapshot.cluster_proxy, "Proxy")?;
    if target.hosts.is_empty() {
        return Err(nameless());
    }
    cluster_proxy::needed(proxy, &target.hosts)?;
    let verdict = probes.cluster_proxy.as_ref().map(cluster_proxy::judge);
    let verdict = verdict.ok_or_else(|| Finding::skip("The proxy was not asked."))?;
    let path = probes.path.as_ref().map(|it| path::overall(&path::judge_each(it, target)));
    if path.is_some_and(|it| it.truth() == Truth::False) && verdict.truth() == Truth::False {
        return Err(Finding::skip("The proxy cannot be judged while the path itself fails."));
    }
    Ok(verdict.into())
}
