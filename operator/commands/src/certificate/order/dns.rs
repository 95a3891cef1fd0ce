//! Stops an order whose validation would fail for the name's records.

use std::net::IpAddr;

use model::{Directory, PathResult, Target, list};

use crate::{
    Reading, Result, Step,
    dns::{self, Lookup, OTHER_VIEW},
    fail,
};

/// Refuses now if it can, and otherwise gives the step that will judge the records later.
pub fn plan(reading: &Reading, server: &Directory, target: &Target) -> Result<Option<Step>> {
    let (mut lookups, answering) =
        (reading.workstation.dns.clone(), &reading.workstation.answering_vips);
    for Lookup { host, addresses, others } in &mut lookups {
        if server.is_lets_encrypt() && !addresses.is_empty() && addresses.iter().all(is_private) {
            let cause = format!(
                "Let's Encrypt calls no private address, and {host} has only {}.",
                list(&*addresses)
            );
            return Err(fail(cause, format!("Publish a public address for it. {OTHER_VIEW}")));
        }
        // No agent will answer at a VIP that this order drops.
        for (_, result) in others.iter_mut().filter(|(address, _)| answering.contains(address)) {
            *result = PathResult::NotRoutable;
        }
    }
    // Whether NAT takes another address to an agent shows only once agents run.
    let has_agents = target.api_vips.iter().all(|vip| answering.contains(vip));
    let can_judge = |lookup: &Lookup| {
        has_agents || lookup.others.iter().all(|(address, _)| answering.contains(address))
    };
    let (now, later): (Vec<_>, Vec<_>) = lookups.into_iter().partition(can_judge);
    dns::before_order(&now, target)?;
    Ok((!later.is_empty()).then(|| Step::CheckDns(target.clone())))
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
