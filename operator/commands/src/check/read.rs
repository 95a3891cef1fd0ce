//! Fills a [`Survey`]. Each step's queries follow from what the one before it found.

use std::collections::BTreeSet;

use cluster::{
    Cluster, Query, observe,
    probe::{self, certificate::NodeProbe, path::PathProbe},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use model::{
    CONFIG_NAMESPACE, Certificate, Chain, Challenge, NAME_LABEL, OPERATOR, Probes, SERVICE_NAME,
    Target, covers,
    decide::{agents, certificate::api_port, cluster_proxy, served},
    is_host, secret, strings,
};
use proxy_common::settings::HostName;

use super::{CertManager, Survey, findings};
use crate::{
    ClusterOptions, Connection, ControlPlane, Location, dns, location::USUAL_NAMESPACE, migrate,
    reservation,
};

/// What Red Hat's DNAT feature installs. It sends port 80 past the agent.
const DNAT_MACHINE_CONFIG: &str = "98-nftables-crtmgr-http01-dnat";
const ROUTER_NAMESPACES: &str =
    "kubernetes.io/metadata.name in (openshift-ingress, openshift-host-network)";

/// If the API does not answer, only the network is looked at.
pub async fn survey(connection: &Connection, options: &ClusterOptions) -> (Survey, Target) {
    let mut survey =
        Survey { server: connection.kubeconfig.server.name.clone(), ..Survey::default() };
    (survey.connection_error, survey.snapshot.now) = (connection.error.clone(), Timestamp::now());
    if connection.error.is_none() || connection.detour.is_some() {
        add_proxy(&connection.cluster, &mut survey, options).await;
        let hosts = findings::target(&survey).hosts;
        add_surroundings(&connection.cluster, &mut survey, &hosts).await;
        survey.location.certificate_namespace = findings::certificate_namespace(&survey, &hosts);
        add_certificate_namespace(&connection.cluster, &mut survey).await;
        survey.control_plane = ControlPlane::read(&connection.cluster, &survey.location).await;
    }
    if survey.control_plane.kubeadm().is_some() {
        survey.control_plane.shake_hands(&[]).await;
    }
    let mut target = findings::target(&survey);
    survey.dns = dns::look_up(&target).await;
    if target.api_vips.is_empty() {
        let resolved = BTreeSet::from_iter(survey.dns.iter().flat_map(|lookup| &lookup.addresses));
        target.api_vips = resolved.into_iter().copied().collect();
    }
    survey.probes = probe(connection, &survey, &target).await;
    (survey, target)
}

async fn add_proxy(cluster: &Cluster, survey: &mut Survey, options: &ClusterOptions) {
    (survey.location, _) = Location::read(cluster, options).await;
    survey.migration = migrate::none_is_pending(cluster).await.err();
    survey.proxies = cluster.list(&Query::all()).await;
    // Without the right to find the chart, the place of the only object will do.
    if let (None, [only]) = (&survey.location.operator_namespace, survey.proxies.items()) {
        survey.location.operator_namespace = only.namespace().to_owned().into();
    }
    let namespace = survey.location.operator_namespace.as_deref().unwrap_or(USUAL_NAMESPACE);
    survey.snapshot = observe::snapshot(cluster, namespace).await;
    if survey.snapshot.proxy.found().is_some() {
        let prometheus =
            Query::named("prometheus-user-workload").within("openshift-user-workload-monitoring");
        survey.operator_namespace = cluster.find(&Query::named(namespace)).await;
        survey.alert_rules = cluster.find(&Query::named(OPERATOR).within(namespace)).await;
        survey.user_workload_prometheus = cluster.find(&prometheus).await;
    }
}

/// Adds what else in the cluster bears on a certificate for these hosts.
async fn add_surroundings(cluster: &Cluster, survey: &mut Survey, hosts: &[HostName]) {
    let certificate_matters = |certificate: &Certificate| {
        hosts.iter().any(|host| certificate.names().any(|name| covers(name, host.as_str())))
    };
    let challenge_matters = |challenge: &Challenge| {
        challenge.status.processing
            || hosts.iter().any(|host| is_host(&challenge.spec.dns_name, host))
    };

    // First, so that a long list of Routes cannot make its lease look older than it is.
    survey.cert_manager = cert_manager(cluster).await;
    survey.dnat_machine_config = cluster.find(&Query::named(DNAT_MACHINE_CONFIG)).await;
    survey.ingress_classes = cluster.list(&Query::all()).await;
    survey.router_namespaces = cluster.list(&Query::all().labels(ROUTER_NAMESPACES)).await;
    survey.reservation.read_all(cluster, reservation::sources(hosts)).await;
    survey.certificates = cluster.list_where(&Query::all(), &certificate_matters).await;
    survey.challenges = cluster.list_where(&Query::all(), &challenge_matters).await;

    survey.api_server = cluster.find(&Query::named("cluster")).await;
    for named in survey.api_server.found().iter().flat_map(|config| config.named_certificates()) {
        let secret = cluster.find(&Query::named(named.secret()).within(CONFIG_NAMESPACE)).await;
        survey.named_secrets.insert(named.secret().into(), secret.map(chain));
    }
}

async fn add_certificate_namespace(cluster: &Cluster, survey: &mut Survey) {
    let Some(namespace) = &survey.location.certificate_namespace else { return };
    survey.issuers = cluster.list(&Query::all().within(namespace)).await;
    survey.requests = cluster.list(&Query::all().within(namespace)).await;
    survey.quotas = cluster.list(&Query::all().within(namespace)).await;
    survey.service_accounts = cluster.list(&Query::all().within(namespace)).await;
    survey.network_policies = cluster.list(&Query::all().within(namespace)).await;
}

/// cert-manager's chart and Red Hat's operator use the same labels, in any namespace.
async fn cert_manager(cluster: &Cluster) -> CertManager {
    let labels =
        |name, component| format!("{NAME_LABEL}={name},app.kubernetes.io/component={component}");
    let controller = labels("cert-manager", "controller");
    CertManager {
        controllers: cluster.list(&Query::all().labels(&controller)).await,
        leases: cluster.list(&Query::named("cert-manager-controller")).await,
        webhooks: cluster.list(&Query::all().labels(&labels("webhook", "webhook"))).await,
        cluster_issuers: cluster.list(&Query::all()).await,
    }
}

async fn probe(connection: &Connection, survey: &Survey, target: &Target) -> Probes {
    let (snapshot, Target { api_vips, hosts, .. }) = (&survey.snapshot, target);
    let path = async {
        let agents = agents::assess(snapshot).map(|agents| agents.addresses()).unwrap_or_default();
        Some(PathProbe { vips: api_vips.clone(), host: hosts.first()?.clone(), agents }.run().await)
    };
    let cluster_proxy = async {
        let needed = cluster_proxy::needed(snapshot.cluster_proxy.found(), hosts).ok()?;
        Some(probe::cluster_proxy::run(&needed).await)
    };
    let names = if hosts.is_empty() { strings([&survey.server]) } else { strings(hosts) };
    let handshakes = connection.served(&names, api_vips, api_port(snapshot));
    let nodes = async {
        let (nodes, port, hosts) = (served::nodes(snapshot)?, api_port(snapshot), hosts.clone());
        Some(NodeProbe { nodes, port, hosts }.run().await)
    };
    let own = async {
        let mut own =
            connection.served(&strings([SERVICE_NAME]), api_vips, api_port(snapshot)).await;
        own.pop()?.result.ok().filter(|chain| chain.name_covering(SERVICE_NAME).is_some())
    };
    let (path, cluster_proxy, handshakes, own_certificate, node_certificates) =
        tokio::join!(path, cluster_proxy, handshakes, own, nodes);
    let certificates = Some(handshakes);
    Probes { path, cluster_proxy, certificates, own_certificate, node_certificates }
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
