//! DNS and the path, as they look from where `check` runs.

use kube::ResourceExt;
use proxy_common::settings::HostName;

use super::{
    cert_manager,
    finding::{Checked, fail, from_verdict, listed, looked_up, skip},
};
use crate::{
    decide::{Target, cluster_proxy, path},
    snapshot::{AdminSnapshot, PathResult, Probes, Snapshot, Workstation},
    text::{list, strings},
};

pub fn dns(workstation: &Workstation, host: &HostName) -> Checked {
    let found = workstation.dns.iter().find(|it| it.host == *host && !it.addresses.is_empty());
    let found = found.ok_or_else(|| {
        fail(
            format!("{host} does not resolve from here."),
            "Publish an A or AAAA record for each API VIP, in the DNS that the CA sees.",
        )
    })?;
    // An address that is no VIP is still right if NAT takes it to an agent.
    match found.others.iter().find(|(_, result)| !matches!(result, PathResult::Agent(_))) {
        None => Ok(format!("{host} resolves to {}.", list(&found.addresses))),
        Some((address, _)) if address.is_ipv4() => Err(fail(
            format!("The A record of {host}, {address}, is no API VIP and leads to no agent."),
            "Point the record at an API VIP, or forward its port 80 to one.",
        )),
        Some((address, _)) => Err(fail(
            format!("The AAAA record of {host}, {address}, is no API VIP and leads to no agent."),
            "Remove the record, or add that address to the API VIPs: CAs try IPv6 first.",
        )),
    }
}

pub fn path(target: &Target, probes: &Probes) -> Vec<Checked> {
    let results = probes.path.iter().flatten();
    let judged = Vec::from_iter(
        results.map(|(vip, result)| from_verdict(path::judge(*vip, result, target))),
    );
    if judged.is_empty() { vec![Err(skip("The API's address is unknown."))] } else { judged }
}

pub fn machine_configs(admin: &AdminSnapshot) -> Checked {
    let found = strings(listed(&admin.machine_configs)?.iter().map(ResourceExt::name_any));
    if found.is_empty() {
        return Ok("No MachineConfig of upstream's proxy is left.".to_owned());
    }
    Err(fail(
        format!("Port 80 is redirected past the agent by MachineConfig {}.", found.join(" and ")),
        format!(
            "First remove any node disruption policy for nftables.service, as docs/migrating.md \
             explains. Then run `oc delete machineconfig {}`. Control-plane nodes reboot, one by one.",
            found.join(" ")
        ),
    ))
}

pub fn cluster_proxy(snapshot: &Snapshot, target: &Target, probes: &Probes) -> Checked {
    let proxy = looked_up(&snapshot.cluster_proxy)?;
    if target.hosts.is_empty() {
        return Err(skip("The API's name is unknown."));
    }
    if let Err(verdict) = cluster_proxy::needed(proxy, &target.hosts) {
        return from_verdict(verdict);
    }
    if cert_manager::has_no_proxy_variables(&snapshot.admin.cert_manager) {
        return Ok(
            "cert-manager's pods have no proxy variables, so its self check is direct.".to_owned()
        );
    }
    let mut direct = probes.path.iter().flatten().map(|(vip, it)| path::judge(*vip, it, target));
    let verdict = probes.cluster_proxy.as_ref().map(cluster_proxy::judge);
    match verdict {
        Some(it) if it.problem().is_none() || direct.all(|it| it.problem().is_none()) => {
            from_verdict(it)
        }
        _ => Err(skip("The proxy cannot be judged while the path itself fails.")),
    }
}
