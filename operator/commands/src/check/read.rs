//! Reads the cluster for `check`, and repeats the controller's probes from here.

use std::collections::BTreeSet;

use cluster::{
    Cluster, Query,
    probe::{self, certificate::NodeProbe, path::PathProbe},
};
use jiff::Timestamp;
use model::{
    Probes, ProxyObject, SERVICE_NAME, Target,
    decide::{agents, certificate::api_port, cluster_proxy, served},
    strings,
};

use super::findings;
use crate::{
    ClusterOptions, Connection, Reading, dns,
    reading::read::{self, Assumed},
};

/// If the API does not answer, only the network is looked at.
pub async fn all(connection: &Connection, options: &ClusterOptions) -> (Reading, Target) {
    let mut reading = Reading::default();
    reading.snapshot.now = Timestamp::now();
    let is_connected = connection.error.is_none() || connection.internal_name.is_some();
    if is_connected {
        // Without the right to find the chart, the place of the only object will do.
        let operator_namespace =
            match connection.cluster.list(&Query::<ProxyObject>::all()).await.items() {
                [only] => Some(only.namespace().to_owned()),
                _ => None,
            };
        reading = read::cluster(
            &connection.cluster,
            options,
            Assumed { operator_namespace, proxy: None },
        )
        .await;
    }
    reading.workstation = read::workstation(connection, Vec::new());
    if is_connected {
        add_surroundings(&connection.cluster, &mut reading).await;
    }
    let mut target = findings::target(&reading);
    reading.workstation.dns = dns::look_up(&target).await;
    if target.api_vips.is_empty() {
        let resolved = BTreeSet::from_iter(
            reading.workstation.dns.iter().flat_map(|lookup| &lookup.addresses),
        );
        target.api_vips = resolved.into_iter().copied().collect();
    }
    reading.probes = probe(connection, &reading, &target).await;
    (reading, target)
}

async fn add_surroundings(cluster: &Cluster, reading: &mut Reading) {
    let hosts = findings::target(reading).hosts;
    reading.surroundings = read::surroundings(cluster, &reading.location, &hosts).await;
    let namespace = findings::certificate_namespace(reading, &hosts);
    if let Some(other) = namespace.as_ref().filter(|namespace| *namespace != reading.namespace()) {
        reading.issuance = read::issuance(cluster, other).await;
    }
    reading.location.certificate_namespace = namespace;
    if reading.control_plane.kubeadm().is_some() {
        read::ask_each_api_server(&mut reading.control_plane, &[]).await;
    }
}

async fn probe(connection: &Connection, reading: &Reading, target: &Target) -> Probes {
    let (snapshot, Target { api_vips, hosts, .. }) = (&reading.snapshot, target);
    let path = async {
        let agents = agents::assess(snapshot).map(|agents| agents.addresses()).unwrap_or_default();
        Some(PathProbe { vips: api_vips.clone(), host: hosts.first()?.clone(), agents }.run().await)
    };
    let cluster_proxy = async {
        let needed = cluster_proxy::needed(snapshot.cluster_proxy.found(), hosts).ok()?;
        Some(probe::cluster_proxy::run(&needed).await)
    };
    let nodes = async {
        let (nodes, port, hosts) = (served::nodes(snapshot)?, api_port(snapshot), hosts.clone());
        Some(NodeProbe { nodes, port, hosts }.run().await)
    };
    let mut names =
        if hosts.is_empty() { strings([&reading.workstation.server.name]) } else { strings(hosts) };
    names.push(SERVICE_NAME.into());
    let handshakes = connection.served(&names, api_vips, api_port(snapshot));

    let (path, cluster_proxy, (mut handshakes, _), node_certificates) =
        tokio::join!(path, cluster_proxy, handshakes, nodes);
    let own = handshakes.pop().and_then(|own| own.result.ok());
    let own_certificate = own.filter(|chain| chain.name_covering(SERVICE_NAME).is_some());
    Probes {
        path,
        cluster_proxy,
        certificates: Some(handshakes),
        own_certificate,
        node_certificates,
    }
}
