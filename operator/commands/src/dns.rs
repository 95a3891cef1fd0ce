//! Whether a name leads to the agents, as it looks from this machine.

use std::{collections::BTreeSet, net::IpAddr};

use cluster::probe::{dns, path::PathProbe};
use futures_util::future::join_all;
use model::{PathResults, Target, list};
use proxy_common::settings::HostName;

use crate::{Checked, Result, fail};

#[derive(Clone, Debug)]
pub struct Lookup {
    pub host: HostName,
    pub addresses: BTreeSet<IpAddr>,
    /// Path checks of those addresses that are not API VIPs.
    pub others: PathResults,
}

/// Something that may lead to the API VIP.
#[derive(Clone, Debug)]
pub struct Hint {
    /// As in "the DNS records of api.example.com".
    pub source: String,
    pub addresses: BTreeSet<IpAddr>,
}

pub async fn look_up(Target { hosts, api_vips, .. }: &Target) -> Vec<Lookup> {
    let look_up = async |host: &HostName| {
        let addresses = dns::resolve(host).await;
        let mut vips = Vec::from_iter(addresses.clone());
        vips.retain(|address| !api_vips.is_empty() && !api_vips.contains(address));
        let probe = PathProbe { vips, host: host.clone(), agents: Vec::new() };
        Lookup { host: host.clone(), others: probe.run().await, addresses }
    };
    join_all(hosts.iter().map(look_up)).await
}

pub fn judge(Lookup { host, addresses, others }: &Lookup, api_vips: &[IpAddr]) -> Checked {
    if addresses.is_empty() {
        let fix = "Publish an A or AAAA record for each API VIP, in the DNS that the CA sees.";
        return Err(fail(format!("{host} does not resolve from here."), fix));
    }
    // An address that is no VIP is still right if NAT takes it to an agent.
    let Some((address, _)) = others.iter().find(|(_, result)| !result.is_agent()) else {
        return Ok(format!("{host} resolves to {}.", list(addresses)));
    };
    let vips = list(api_vips);
    let cause = format!(
        "record of {host}, {address}, is no API VIP ({vips}) and from here leads to no agent."
    );
    let for_ipv4 = "Point the record at an API VIP, or forward its port 80 to one. If NAT does that for \
                    callers from outside alone, cert-manager's self check fails too: turn on hairpin NAT, \
                    or use split DNS to give the VIP to callers inside.";
    let for_ipv6 = "Remove the record, or add that address to the API VIPs: CAs try IPv6 first.";
    let (type_, fix) = if address.is_ipv4() { ("A", for_ipv4) } else { ("AAAA", for_ipv6) };
    Err(fail(format!("The {type_} {cause}"), fix))
}

pub const OTHER_VIEW: &str =
    "If the CA sees other records than this machine, add --skip-dns-check.";

/// Stops an order whose validation would fail for these records.
pub fn before_order(lookups: &[Lookup], target: &Target) -> Result<()> {
    match lookups.iter().find_map(|lookup| judge(lookup, &target.api_vips).err()) {
        Some(problem) => Err(fail(problem.cause, format!("{} {OTHER_VIEW}", problem.fix))),
        None => Ok(()),
    }
}
