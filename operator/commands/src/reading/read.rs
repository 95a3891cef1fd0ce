//! Fills a [`Reading`]. Each step's queries follow from what the one before it found.

use std::{
    collections::BTreeSet,
    io::{self, IsTerminal},
};

use cluster::{Cluster, Object, Query, Selection, observe, probe::certificate::CertificateProbe};
use futures_util::future::join_all;
use kube::{ResourceExt, api::DynamicObject};
use model::{
    ApiError, CERTIFICATE_NAME, Certificate, Challenge, Der, NAME_LABEL, NamedCertificate,
    OPERATOR, ProxyObject, Route, SAFEGUARD, SERVICE_NAME, SOLVER_LABEL, Seen, covers,
    decide::{certificate::api_port, copier},
    ingress, strings,
};
use proxy_common::settings::HostName;

use super::{
    CertManager, Issuance, Location, Monitoring, PARKED, Reading, Surroundings, USUAL_NAMESPACE,
    Workstation, earlier, helpers,
};
use crate::{
    ClusterOptions, Connection, ControlPlane,
    control_plane::{self, ApiServerInstance, Copiers, copiers, kubeadm::CONFIG_MAP},
    reservation::{self, Claims, acme},
    write::is_ours,
};

/// What Red Hat's DNAT feature installs. It sends port 80 past the agent.
const DNAT_MACHINE_CONFIG: &str = "98-nftables-crtmgr-http01-dnat";

/// What a command takes to be so, though the cluster does not say it.
#[derive(Default)]
pub struct Assumed {
    /// It counts only if the chart is not found.
    pub operator_namespace: Option<String>,
    pub proxy: Option<ProxyObject>,
}

/// Everything but the surroundings, the handshakes and the workstation.
pub async fn cluster(cluster: &Cluster, options: &ClusterOptions, assumed: Assumed) -> Reading {
    let mut reader = Reader::new(cluster);
    let binding = reader.find(Query::named(OPERATOR)).await;
    let reserving = reader.find(Query::named(acme::POLICY)).await;
    let operator_namespace =
        Location::of_operator(options, binding.found()).or(assumed.operator_namespace);
    let location =
        Location { operator_namespace, error: reader.error.clone(), ..Location::default() };
    let mut reading = Reading {
        location,
        safeguard: reader.find(Query::named(SAFEGUARD)).await,
        safeguard_binding: reader.find(Query::named(SAFEGUARD)).await,
        earlier_groups: earlier::groups(cluster).await,
        ..Reading::default()
    };
    platform(cluster, &mut reading).await;
    if let Some(proxy) = assumed.proxy {
        reading.snapshot.proxy = Seen::Found(proxy);
    }
    let is_openshift = !matches!(reading.api_server, Seen::KindNotServed | Seen::Failed(_));
    reading.location.is_openshift = is_openshift;
    reading.location.certificate_namespace =
        Location::of_certificate(options, reading.proxy(), is_openshift, reserving.found());
    reading.root_bundle =
        reader.find(Query::named("kube-root-ca.crt").within(reading.namespace())).await;
    certificate(cluster, &mut reading).await;
    reading.control_plane = control_plane(cluster, &reading.location).await;
    reading
}

/// Reads again what a command may wait for, in the same places.
pub async fn again(cluster: &Cluster, reading: &mut Reading) {
    reading.control_plane.error = None;
    platform(cluster, reading).await;
    certificate(cluster, reading).await;
}

async fn platform(cluster: &Cluster, reading: &mut Reading) {
    let namespace = reading.location.operator().unwrap_or(USUAL_NAMESPACE);
    reading.snapshot = observe::snapshot(cluster, namespace).await;
    let mut reader = Reader::new(cluster);
    reading.api_server = reader.find(Query::named("cluster")).await;
    reading.api_server_operator = reader.find(Query::named("kube-apiserver")).await;
}

async fn certificate(cluster: &Cluster, reading: &mut Reading) {
    reading.issuance = issuance(cluster, reading.namespace()).await;
    let listed = reading.entries().iter().map(NamedCertificate::secret);
    let names = strings(BTreeSet::from_iter(listed.chain([reading.secret_name()])));
    let mut reader = Reader::new(cluster);
    reading.secrets.clear();
    for name in names {
        let secret = reader.find(Query::named(&name).within(reading.namespace())).await;
        reading.secrets.insert(name, secret);
    }
}

pub async fn issuance(cluster: &Cluster, namespace: &str) -> Issuance {
    let mut reader = Reader::new(cluster);
    Issuance {
        certificate: reader.find(Query::named(CERTIFICATE_NAME).within(namespace)).await,
        issuers: reader.list(Query::all().within(namespace)).await,
        requests: reader.list(Query::all().within(namespace)).await,
        orders: reader.list(Query::all().within(namespace)).await,
        challenges: reader.list(Query::all().within(namespace)).await,
        solver_pods: reader.list(Query::all().within(namespace).labels(SOLVER_LABEL)).await,
    }
}

pub async fn control_plane(cluster: &Cluster, location: &Location) -> ControlPlane {
    if location.is_openshift {
        return ControlPlane::default();
    }
    let (mut reader, namespace) = (Reader::new(cluster), location.namespace_to_write());
    let nodes = reader.list_where(Query::all(), control_plane::is_telling).await;
    let stored = reader.find(Query::named(CONFIG_MAP).within("kube-system")).await;
    let pods = reader.list(Query::all().within("kube-system").labels("tier=control-plane")).await;
    let service = "kubernetes.io/service-name=kubernetes";
    let endpoints = reader.list(Query::all().within("default").labels(service)).await;
    let mut plane =
        ControlPlane::new(nodes.items(), stored.found(), pods.items(), endpoints.items());

    // In every namespace, as the Certificate may have moved.
    let daemon_sets = reader.list(Query::named(copier::NAME)).await;
    let pods = reader.list(Query::all().labels(&format!("{NAME_LABEL}={}", copier::NAME))).await;
    let is_grant = |object: &DynamicObject| {
        is_ours(&object.metadata) || object.namespace().as_deref() == Some(namespace)
    };
    let grants = reader.places(copiers::grant_kinds(), is_grant).await;
    plane.copiers =
        Copiers::new(daemon_sets.items(), pods.items(), grants.items().to_vec(), namespace);
    plane.error = reader.error;
    plane
}

pub async fn surroundings(
    cluster: &Cluster,
    location: &Location,
    hosts: &[HostName],
) -> Surroundings {
    let mut reader = Reader::new(cluster);
    let (ours, namespace) =
        (location.operator().unwrap_or(USUAL_NAMESPACE), location.namespace_to_write());
    // cert-manager's chart and Red Hat's operator use the same labels, in any namespace.
    let labels =
        |name, component| format!("{NAME_LABEL}={name},app.kubernetes.io/component={component}");
    let prometheus =
        Query::named("prometheus-user-workload").within("openshift-user-workload-monitoring");
    let is_claim = |route: &Route| {
        reservation::has_name(&route.name_any())
            || hosts.iter().any(|host| route.has_host(host) || route.has_wildcard(host))
    };
    let covers_host = |certificate: &Certificate| {
        hosts.iter().any(|host| certificate.names().any(|name| covers(name, host.as_str())))
    };
    Surroundings {
        // The leases come first, so that a long list of Routes cannot make them look old.
        operator_lease: reader.find(Query::named(OPERATOR).within(ours)).await,
        cert_manager: CertManager {
            leases: reader.list(Query::named("cert-manager-controller")).await,
            controllers: reader
                .list(Query::all().labels(&labels("cert-manager", "controller")))
                .await,
            webhooks: reader.list(Query::all().labels(&labels("webhook", "webhook"))).await,
            cluster_issuers: reader.list(Query::all()).await,
        },
        operator: reader.find(Query::named(OPERATOR).within(ours)).await,
        proxies: reader.list(Query::all()).await,
        certificate_namespace: reader.find(Query::named(namespace)).await,
        dnat_machine_config: reader.find(Query::named(DNAT_MACHINE_CONFIG)).await,
        ingress_classes: reader.list(Query::all()).await,
        monitoring: Monitoring {
            operator_namespace: reader.find(Query::named(ours)).await,
            alert_rules: reader.find(Query::named(OPERATOR).within(ours)).await,
            user_workload_prometheus: reader.find(prometheus).await,
        },
        helpers: reader.places(helpers::kinds(namespace), helpers::is_one).await,
        claims: Claims {
            routes: reader.list_where(Query::all(), is_claim).await,
            routers: reader.list(Query::all()).await,
            ingresses: reader
                .list_where(Query::all(), |claim| {
                    hosts.iter().any(|host| ingress::matches(claim, host).is_some())
                })
                .await,
            policies: reader.list(Query::all()).await,
            bindings: reader.list(Query::all()).await,
        },
        certificates: reader.list_where(Query::all(), covers_host).await,
        challenges: reader
            .list_where(Query::all(), |challenge: &Challenge| challenge.is_for(hosts))
            .await,
    }
}

/// Asks the API for its own certificate, for each of our names, for `another`, and for each name
/// that was asked for before.
pub async fn handshakes(connection: &Connection, reading: &mut Reading, another: Option<String>) {
    let (vips, hosts) =
        reading.target().map(|target| (target.api_vips, target.hosts)).unwrap_or_default();
    let mut names = BTreeSet::from_iter(strings([hosts, reading.served_hosts()].concat()));
    names.extend([reading.own_name(), PARKED.into()].into_iter().chain(another));
    names.extend(reading.handshakes.iter().map(|handshake| handshake.host.clone()));
    (reading.handshakes, reading.no_handshakes) =
        connection.served(&strings(names), &vips, api_port(&reading.snapshot)).await;
    let hosts = reading.served_hosts();
    ask_each_api_server(&mut reading.control_plane, &hosts).await;
}

/// For the cluster's own certificate, and for that of each host.
pub async fn ask_each_api_server(control_plane: &mut ControlPlane, hosts: &[HostName]) {
    let hosts = Vec::from_iter(hosts.iter().cloned().chain(SERVICE_NAME.parse()));
    let ask = async |server: &mut ApiServerInstance| {
        let Some(address) = server.address else { return };
        let (vips, port, hosts) = (vec![address.ip()], address.port(), hosts.clone());
        server.handshakes = CertificateProbe { vips, port, hosts }.run().await;
    };
    join_all(control_plane.api_servers.iter_mut().map(ask)).await;
}

pub fn workstation(
    Connection { kubeconfig, error, .. }: &Connection,
    given_roots: Vec<Der>,
) -> Workstation {
    Workstation {
        server: kubeconfig.server.clone(),
        user: kubeconfig.user.clone(),
        connection_error: error.clone(),
        has_terminal: io::stdin().is_terminal(),
        entries: kubeconfig.entries.clone(),
        system_roots: rustls_native_certs::load_native_certs().certs,
        given_roots,
        ..Workstation::default()
    }
}

/// Makes reads in turn, and remembers the first error.
struct Reader<'a> {
    cluster: &'a Cluster,
    error: Option<ApiError>,
}

impl<'a> Reader<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, error: None }
    }

    async fn find<K: Object>(&mut self, query: Query<K>) -> Seen<K> {
        self.list(query).await.first()
    }

    async fn list<K: Object>(&mut self, query: Query<K>) -> Seen<Vec<K>> {
        self.list_where(query, |_| true).await
    }

    async fn list_where<K: Object>(
        &mut self,
        query: Query<K>,
        keep: impl Fn(&K) -> bool,
    ) -> Seen<Vec<K>> {
        // After one read has had no answer, each further one could use up its whole deadline.
        if let Some(silence) = self.error.clone().filter(|error| error.code.is_none()) {
            return Seen::Failed(silence);
        }
        let seen = self.cluster.list_where(&query, &keep).await;
        self.error = self.error.take().or(seen.error().cloned());
        seen
    }

    /// Where the matching objects of these kinds are.
    async fn places<const N: usize>(
        &mut self,
        kinds: [Selection; N],
        keep: impl Fn(&DynamicObject) -> bool,
    ) -> Seen<Vec<Selection>> {
        let mut places = Vec::new();
        for kind in kinds {
            let seen = self.list_where(Query::of(kind.clone()), &keep).await;
            if seen.error().is_some() {
                return seen.map(|_| places);
            }
            for object in seen.items() {
                let within = Selection { namespace: object.namespace(), ..kind.clone() };
                places.push(Query::of(within).name(&object.name_any()).selection);
            }
        }
        Seen::Found(places)
    }
}
