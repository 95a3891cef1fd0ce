//! `proxy-operator check`: everything between a CA and the API's certificate. It only reads.

mod report;

use std::{collections::BTreeSet, net::IpAddr};

use futures_util::future::join_all;
use kube::Config;
use proxy_common::settings::HostName;

pub use self::report::Report;
use crate::{
    cli::ClusterOptions,
    cluster::{Cluster, observe_admin},
    decide::{Target, agents, cluster_proxy, findings},
    probe::{certificate, dns, path::PathProbe},
    snapshot::{DnsResult, Handshake, Probes, Seen, Snapshot, Workstation},
};

pub async fn run(
    cluster: &Cluster,
    config: &Config,
    group: &str,
    options: &ClusterOptions,
) -> Report {
    let (server, port) = certificate::server(config);
    let mut workstation =
        Workstation { server: server.to_owned(), api_group: group.to_owned(), dns: Vec::new() };
    let mut snapshot = observe_admin::snapshot(cluster, group, options.namespace.as_deref()).await;
    let mut target = findings::target(&snapshot, &workstation);

    if !matches!(snapshot.admin.api, Seen::Failed(_)) {
        observe_admin::add_surroundings(cluster, &mut snapshot.admin, &target.hosts).await;
        let given = options.certificate_namespace.clone();
        if let Some(home) = given.or_else(|| findings::home_namespace(&snapshot, &target.hosts)) {
            snapshot.admin.home = observe_admin::home(cluster, &home).await;
        }
    }
    workstation.dns =
        join_all(target.hosts.iter().map(|host| resolve(host, &target.api_vips))).await;
    if target.api_vips.is_empty() {
        let resolved: BTreeSet<_> = workstation.dns.iter().flat_map(|it| &it.addresses).collect();
        target.api_vips = resolved.into_iter().copied().collect();
    }
    let probes = probe(&snapshot, &target, server, port).await;
    Report(findings::all(&snapshot, &target, &probes, &workstation))
}

async fn resolve(host: &HostName, vips: &[IpAddr]) -> DnsResult {
    let addresses = dns::resolve(host).await;
    let others = addresses.iter().filter(|address| !vips.is_empty() && !vips.contains(address));
    let probe =
        PathProbe { vips: others.copied().collect(), host: host.clone(), agents: Vec::new() };
    DnsResult { host: host.clone(), others: probe.run().await, addresses }
}

/// The certificate is fetched from the kubeconfig's server, which this machine is sure to reach.
async fn probe(snapshot: &Snapshot, target: &Target, server: &str, port: u16) -> Probes {
    let path = async {
        let agents = agents::assess(snapshot).map(|agents| agents.addresses).unwrap_or_default();
        let host = target.hosts.first()?.clone();
        Some(PathProbe { vips: target.api_vips.clone(), host, agents }.run().await)
    };
    let cluster_proxy = async {
        Some(cluster_proxy::needed(snapshot.cluster_proxy.found(), &target.hosts).ok()?.run().await)
    };
    let names = match target.hosts.as_slice() {
        [] => vec![server],
        hosts => hosts.iter().map(HostName::as_str).collect(),
    };
    let handshakes = join_all(names.into_iter().map(async |name| Handshake {
        host: name.to_owned(),
        result: certificate::fetch(server, port, name).await,
    }));
    let (path, cluster_proxy, handshakes) = tokio::join!(path, cluster_proxy, handshakes);
    Probes { path, cluster_proxy, certificates: Some(handshakes) }
}
