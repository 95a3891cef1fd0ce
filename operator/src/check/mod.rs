//! `proxy-operator check`: reads the cluster, probes from here, and prints the findings.

mod report;

use std::collections::BTreeSet;

use kube::Config;

pub use self::report::Report;
use crate::{
    cli::CheckOptions,
    cluster::{Cluster, observe_admin},
    decide::{Target, agents, cluster_proxy, findings},
    probe::{certificate, dns, path::PathProbe},
    snapshot::{DnsResult, Probes, Snapshot, Workstation},
    text::strings,
};

pub async fn run(
    cluster: &Cluster,
    config: &Config,
    group: &str,
    options: &CheckOptions,
) -> Report {
    let mut snapshot = observe_admin::snapshot(cluster, group, options.namespace.as_deref()).await;
    let target = findings::target(&snapshot, certificate::server(config));
    observe_admin::add_surroundings(cluster, &mut snapshot.admin, &target.hosts).await;
    let workstation = look_from_here(config, &target).await;
    let probes = probe(&snapshot, &target, &workstation).await;
    Report(findings::all(
        &snapshot,
        &probes,
        &workstation,
        options.certificate_namespace.as_deref(),
    ))
}

async fn look_from_here(config: &Config, target: &Target) -> Workstation {
    let server = certificate::server(config).to_owned();
    let names = if target.hosts.is_empty() { vec![server.clone()] } else { strings(&target.hosts) };
    let mut workstation = Workstation { server, ..Workstation::default() };
    for host in &target.hosts {
        let addresses = dns::resolve(host).await;
        let vips = &target.api_vips;
        let others = addresses.iter().filter(|it| !vips.is_empty() && !vips.contains(it));
        let probe =
            PathProbe { vips: others.copied().collect(), host: host.clone(), agents: Vec::new() };
        workstation.dns.push(DnsResult {
            host: host.clone(),
            addresses,
            others: probe.run().await,
        });
    }
    for name in names {
        let validity = certificate::fetch(config, &name).await;
        workstation.certificates.push((name, validity));
    }
    workstation
}

/// Where the VIPs are unknown, the path is checked to whatever DNS gives.
async fn probe(snapshot: &Snapshot, target: &Target, workstation: &Workstation) -> Probes {
    let mut probes = Probes::default();
    let mut vips = target.api_vips.clone();
    if vips.is_empty() {
        vips.extend(BTreeSet::from_iter(workstation.dns.iter().flat_map(|it| &it.addresses)));
    }
    if let Some(host) = target.hosts.first().filter(|_| !vips.is_empty()) {
        let agents = agents::assess(snapshot).map(|agents| agents.addresses).unwrap_or_default();
        probes.path = Some(PathProbe { vips, host: host.clone(), agents }.run().await);
    }
    if let Ok(probe) = cluster_proxy::needed(snapshot.cluster_proxy.found(), &target.hosts) {
        probes.cluster_proxy = Some(probe.run().await);
    }
    probes
}
