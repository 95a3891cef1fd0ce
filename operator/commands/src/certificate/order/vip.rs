//! Finds the API VIP of a cluster that does not state it, if everything points to the same one.

use std::{collections::BTreeSet, net::IpAddr};

use cluster::probe::dns;
use model::list;
use proxy_common::settings::{HostName, parse_vip};

use crate::{Reading, Result, certificate::options::Order, dns::Hint, fail};

/// Empty if the VIPs are known.
pub async fn look_up(reading: &Reading, options: &Order) -> Vec<Hint> {
    let spec = reading.spec();
    let is_stated = spec.is_some_and(|spec| !spec.api_vips.is_empty());
    if is_stated
        || !options.api_vips.is_empty()
        || reading.snapshot.infrastructure.found().is_some()
    {
        return Vec::new();
    }
    let mut hints = Vec::new();
    if let Some(endpoint) = reading.control_plane.kubeadm().and_then(|stored| stored.endpoint()) {
        let addresses = match (parse_vip(endpoint.host()), endpoint.host().parse::<HostName>()) {
            (Ok(address), _) => BTreeSet::from([address]),
            (Err(_), Ok(name)) => dns::resolve(&name).await,
            (Err(_), Err(_)) => BTreeSet::new(),
        };
        hints.push(Hint { source: "kubeadm's controlPlaneEndpoint".into(), addresses });
    }
    let mut hosts = options.hosts.clone();
    if hosts.is_empty() {
        hosts.extend(spec.iter().flat_map(|spec| &spec.hosts).flat_map(|host| host.parse()));
    }
    for host in hosts.iter().filter(|_| !options.skip_dns_check) {
        let addresses = dns::resolve(host).await;
        hints.push(Hint { source: format!("the DNS records of {host}"), addresses });
    }
    for hint in &mut hints {
        hint.addresses.retain(|address| parse_vip(&address.to_string()).is_ok());
    }
    hints.retain(|hint| !hint.addresses.is_empty());
    hints
}

/// Two addresses of one family may be a VIP and its NAT, or two nodes, and only a person can tell.
pub fn choose(hints: &[Hint]) -> Result<Vec<IpAddr>> {
    let all = BTreeSet::from_iter(hints.iter().flat_map(|hint| &hint.addresses).copied());
    let of_ipv4 = all.iter().filter(|address| address.is_ipv4()).count();
    if of_ipv4 > 1 || all.len() - of_ipv4 > 1 {
        let cause = format!("The API VIP is unclear: {}.", describe(hints));
        return Err(fail(cause, "Give it with --api-vip."));
    }
    Ok(all.into_iter().collect())
}

/// `None` if nothing was taken.
pub fn note(hints: &[Hint]) -> Option<String> {
    let taken = format!("The API VIP is taken to be {}. --api-vip gives another.", describe(hints));
    (!hints.is_empty()).then_some(taken)
}

fn describe(hints: &[Hint]) -> String {
    let each = hints.iter().map(|hint| format!("{} by {}", list(&hint.addresses), hint.source));
    Vec::from_iter(each).join(", and ")
}
