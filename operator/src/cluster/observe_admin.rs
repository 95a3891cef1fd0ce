//! Reads what `check` needs beyond the controller's part of a [`Snapshot`].

use k8s_openapi::{
    api::{apps::v1::DaemonSet, networking::v1::Ingress},
    jiff::Timestamp,
};
use proxy_common::settings::HostName;

use super::{Cluster, Query, observe};
use crate::{
    api::{ConditionType, ProxyObject, Reason, Truth},
    kinds::{
        cert_manager::Challenge,
        openshift::{MachineConfig, Route},
    },
    snapshot::{AdminSnapshot, Seen, Snapshot},
};

/// What OpenShift's two proposed designs install. Each redirects port 80 past the agent.
const LEFTOVER_MACHINE_CONFIGS: [&str; 2] =
    ["98-nftables-crtmgr-proxy", "98-nftables-crtmgr-http01-dnat"];

/// Finds the `HTTP01Proxy`, and reads what the controller would. If the API does not answer,
/// everything else stays unread.
pub async fn snapshot(cluster: &Cluster, group: &str, namespace: Option<&str>) -> Snapshot {
    let mut admin =
        AdminSnapshot { api: cluster.serves::<DaemonSet>().await, ..AdminSnapshot::default() };
    if let Seen::Failed(_) = admin.api {
        return Snapshot { now: Timestamp::now(), admin, ..Snapshot::default() };
    }
    let query = match namespace {
        Some(namespace) => Query::proxies(group).within(namespace),
        None => Query::proxies(group),
    };
    let is_candidate = |proxy: &ProxyObject| {
        proxy.status.state(ConditionType::Ready) != Some((Truth::False, Reason::WrongNamespace))
    };
    admin.proxies = cluster.list_where(&query, &is_candidate).await;
    let proxy = admin.proxies.clone().and_then(|mut proxies| match proxies.len() {
        1 => proxies.pop().into(),
        _ => Seen::Absent,
    });
    Snapshot { admin, ..observe::snapshot(cluster, proxy).await }
}

/// Adds what else in the cluster bears on a certificate for these hosts.
pub async fn add_surroundings(cluster: &Cluster, admin: &mut AdminSnapshot, hosts: &[HostName]) {
    if let Seen::Failed(_) = admin.api {
        return;
    }
    let is_ours = |name: &str| hosts.iter().any(|host| name.eq_ignore_ascii_case(host.as_str()));
    let is_leftover = |config: &MachineConfig| {
        LEFTOVER_MACHINE_CONFIGS.contains(&config.metadata.name.as_deref().unwrap_or_default())
    };
    let route_is_ours = |route: &Route| hosts.iter().any(|host| route.has_host(host.as_str()));
    let ingress_is_ours = |ingress: &Ingress| {
        let mut rules = ingress.spec.iter().flat_map(|spec| spec.rules.iter().flatten());
        rules.any(|rule| rule.host.as_deref().is_some_and(is_ours))
    };
    let challenge_is_ours = |challenge: &Challenge| is_ours(&challenge.spec.dns_name);

    admin.api_server = cluster.find(&Query::named("cluster")).await;
    admin.machine_configs = cluster.list_where(&Query::all(), &is_leftover).await;
    admin.ingress_controllers = cluster.list(&Query::all()).await;
    admin.ingress_classes = cluster.list(&Query::all()).await;
    admin.routes = cluster.list_where(&Query::all(), &route_is_ours).await;
    admin.ingresses = cluster.list_where(&Query::all(), &ingress_is_ours).await;
    admin.challenges = cluster.list_where(&Query::all(), &challenge_is_ours).await;
}
