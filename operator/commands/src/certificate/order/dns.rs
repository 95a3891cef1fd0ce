//! Stops an order whose validation would fail for the name's records.

use std::net::IpAddr;

use model::{Target, list};

use super::{Installation, Order, Step};
use crate::{Error, Finding, Lookup, Result, dns};

const OTHERWISE: &str = "If the CA sees other records than this machine, add --skip-dns-check.";

pub fn plan(found: &Installation, options: &Order, target: &Target) -> Result<Option<Step>> {
    let mut lookups = found.workstation.dns.clone();
    for Lookup { host, addresses, .. } in lookups.iter().filter(|it| !it.addresses.is_empty()) {
        if options.server.is_lets_encrypt() && addresses.iter().all(is_private) {
            let cause = format!("Let's Encrypt calls no private address, and {host} has only");
            let fix = format!("Publish a public address for it. {OTHERWISE}");
            return Err(Error::new(format!("{cause} {}.", list(addresses)), fix));
        }
    }
    // Whether NAT takes another address to an agent shows only once agents run.
    let has_others = lookups.iter().any(|lookup| !lookup.others.is_empty());
    let is_early = has_others && !found.workstation.reaches_agents;
    lookups.retain(|lookup| !is_early || lookup.others.is_empty());
    let judged = Some(judge(&lookups, target)?).filter(|_| !lookups.is_empty());
    Ok(if is_early { Some(Step::CheckDns(target.clone())) } else { judged.map(Step::Tell) })
}

/// Gives what each name resolves to.
pub fn judge(lookups: &[Lookup], target: &Target) -> Result<String> {
    let judged: Result<Vec<_>, _> =
        lookups.iter().map(|lookup| dns::judge(lookup, &target.api_vips)).collect();
    judged.map(|messages| messages.join(" ")).map_err(|Finding { message, fix, .. }| {
        Error::new(message, format!("{} {OTHERWISE}", fix.unwrap_or_default()))
    })
}

/// Whether it is outside the internet. `IpAddr::is_global` is not stable yet.
fn is_private(address: &IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) if v4.is_private() || v4.is_link_local() || v4.is_documentation() => true,
        // Loopback, multicast, carriers' NAT and benchmarks.
        IpAddr::V4(v4) => {
            matches!(v4.octets(), [0 | 127 | 224.., ..] | [100, 64..128, ..] | [198, 18..20, ..])
        }
        // The internet is 2000::/3, less the addresses for documentation.
        IpAddr::V6(v6) => v6.segments()[0] >> 13 != 1 || v6.segments()[..2] == [0x2001, 0xdb8],
    }
}
