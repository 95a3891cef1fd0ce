//! Reads what `check` needs beyond the controller's part of a [`Snapshot`]. Each step's queries
//! follow from what the one before it found.

use k8s_openapi::{
    api::{apps::v1::DaemonSet, core::v1::Secret, networking::v1::Ingress},
    jiff::Timestamp,
};
use proxy_common::settings::HostName;

use super::{Cluster, Query, observe};
use crate::{
    api::{ConditionType, ProxyObject, Reason, Truth},
    kinds::{
        cert_manager::Challenge,
        ingress, is_host,
        issuance::Certificate,
        openshift::{CONFIG_NAMESPACE, MachineConfig, Route},
        secret,
    },
    names,
    snapshot::{AdminSnapshot, CertManager, Home, Monitoring, Seen, Snapshot},
    x509::{Chain, covers},
};

/// What OpenShift's two proposed designs install. Each redirects port 80 past the agent.
const LEFTOVER_MACHINE_CONFIGS: [&str; 2] =
    ["98-nftables-crtmgr-proxy", "98-nftables-crtmgr-http01-dnat"];
const ROUTER_NAMESPACES: &str =
    "kubernetes.io/metadata.name in (openshift-ingress, openshift-host-network)";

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
    if let Some(namespace) = proxy.found().and_then(|proxy| proxy.metadata.namespace.as_ref()) {
        admin.monitoring = monitoring(cluster, namespace).await;
    }
    Snapshot { admin, ..observe::snapshot(cluster, proxy).await }
}

/// Adds what else in the cluster bears on a certificate for these hosts.
pub async fn add_surroundings(cluster: &Cluster, admin: &mut AdminSnapshot, hosts: &[HostName]) {
    let is_leftover = |config: &MachineConfig| {
        LEFTOVER_MACHINE_CONFIGS.contains(&config.metadata.name.as_deref().unwrap_or_default())
    };
    let route_matters =
        |route: &Route| hosts.iter().any(|host| route.has_host(host) || route.has_wildcard(host));
    let ingress_matters =
        |it: &Ingress| hosts.iter().any(|host| ingress::matches(it, host).is_some());
    let certificate_matters = |certificate: &Certificate| {
        hosts.iter().any(|host| certificate.names().any(|name| covers(name, host.as_str())))
    };
    let challenge_matters = |challenge: &Challenge| {
        challenge.status.processing
            || hosts.iter().any(|host| is_host(&challenge.spec.dns_name, host))
    };

    // First, so that a long list of Routes cannot make its lease look older than it is.
    admin.cert_manager = cert_manager(cluster).await;
    admin.machine_configs = cluster.list_where(&Query::all(), &is_leftover).await;
    admin.ingress_controllers = cluster.list(&Query::all()).await;
    admin.ingress_classes = cluster.list(&Query::all()).await;
    admin.router_namespaces = cluster.list(&Query::all().labels(ROUTER_NAMESPACES)).await;
    admin.routes = cluster.list_where(&Query::all(), &route_matters).await;
    admin.ingresses = cluster.list_where(&Query::all(), &ingress_matters).await;
    admin.certificates = cluster.list_where(&Query::all(), &certificate_matters).await;
    admin.challenges = cluster.list_where(&Query::all(), &challenge_matters).await;
    admin.admission_policies = cluster.list(&Query::all()).await;
    admin.admission_bindings = cluster.list(&Query::all()).await;

    admin.api_server = cluster.find(&Query::named("cluster")).await;
    for named in admin.api_server.found().iter().flat_map(|it| it.named_certificates()) {
        let name = &named.serving_certificate.name;
        let secret = cluster.find(&Query::named(name).within(CONFIG_NAMESPACE)).await;
        admin.named_secrets.insert(name.clone(), secret.and_then(|it| Seen::Found(chain(it))));
    }
}

pub async fn home(cluster: &Cluster, namespace: &str) -> Home {
    Home {
        namespace: Some(namespace.to_owned()),
        issuers: cluster.list(&Query::all().within(namespace)).await,
        quotas: cluster.list(&Query::all().within(namespace)).await,
        service_accounts: cluster.list(&Query::all().within(namespace)).await,
        network_policies: cluster.list(&Query::all().within(namespace)).await,
    }
}

/// cert-manager's chart and Red Hat's operator use the same labels, in any namespace.
async fn cert_manager(cluster: &Cluster) -> CertManager {
    let labels = |name, component| {
        format!("{}={name},app.kubernetes.io/component={component}", names::NAME_LABEL)
    };
    CertManager {
        controllers: cluster
            .list(&Query::all().labels(&labels("cert-manager", "controller")))
            .await,
        leases: cluster.list(&Query::named("cert-manager-controller")).await,
        webhooks: cluster.list(&Query::all().labels(&labels("webhook", "webhook"))).await,
        cluster_issuers: cluster.list(&Query::all()).await,
    }
}

async fn monitoring(cluster: &Cluster, namespace: &str) -> Monitoring {
    let prometheus =
        Query::named("prometheus-user-workload").within("openshift-user-workload-monitoring");
    Monitoring {
        namespace: cluster.find(&Query::named(namespace)).await,
        rules: cluster.find(&Query::named(names::OPERATOR).within(namespace)).await,
        user_workload_prometheus: cluster.find(&prometheus).await,
    }
}

/// The certificate in a TLS Secret, or why a server could not load it.
fn chain(secret: Secret) -> Result<Chain, String> {
    let key = secret::entry(&secret, "tls.key");
    let chain = secret::chain(&secret).map_err(|why| format!("in tls.crt, {why}"))?;
    // Go loads kinds of key that we cannot, so only a certain mismatch counts.
    match chain.matches_key(key) {
        _ if key.is_empty() => Err("it has no tls.key".to_owned()),
        Ok(false) => Err("its key does not match its certificate".to_owned()),
        Ok(true) | Err(_) => Ok(chain),
    }
}
