//! Reads what the controller needs into a [`Snapshot`], and says what it must watch.

use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Event, Pod, ServiceAccount},
    networking::v1::NetworkPolicy,
};
use kube::ResourceExt;
use model::{
    AGENT, ALLOW_POLICY, Certificate, Challenge, ClusterProxy, DAEMON_SET, DENY_POLICY,
    Infrastructure, Issuer, IssuerName, NAME_LABEL, ProxyObject, SecurityContextConstraints, Seen,
    Snapshot, api,
    decide::{copier, plan::plan},
};

use super::{Cluster, Query, Selection};

/// The objects in the operator's namespace that belong to the agents.
pub struct AgentQueries {
    pub service_account: Query<ServiceAccount>,
    pub daemon_set: Query<DaemonSet>,
    pub allow_policy: Query<NetworkPolicy>,
    pub deny_policy: Query<NetworkPolicy>,
    pods: Query<Pod>,
    pod_refusals: Query<Event>,
}

impl AgentQueries {
    pub fn new(namespace: &str) -> Self {
        let agents = format!("{NAME_LABEL}={AGENT}");
        let refusals = format!("involvedObject.name={DAEMON_SET},reason=FailedCreate");
        Self {
            service_account: Query::named(AGENT).within(namespace),
            daemon_set: Query::named(DAEMON_SET).within(namespace),
            allow_policy: Query::named(ALLOW_POLICY).within(namespace),
            deny_policy: Query::named(DENY_POLICY).within(namespace),
            pods: Query::all().within(namespace).labels(&agents),
            pod_refusals: Query::all().within(namespace).fields(&refusals),
        }
    }
}

/// The objects beside the Secret that belong to the copier.
pub struct CopierQueries {
    settings: Query<ConfigMap>,
    pub daemon_set: Query<DaemonSet>,
}

impl CopierQueries {
    pub fn new(namespace: &str) -> Self {
        Self {
            settings: Query::named(copier::NAME).within(namespace),
            daemon_set: Query::named(copier::NAME).within(namespace),
        }
    }
}

pub fn proxy(namespace: &str) -> Query<ProxyObject> {
    Query::named(api::NAME).within(namespace)
}

/// Reads the platform, the `HTTP01Proxy` in `namespace`, its agents, and what its spec names.
pub async fn snapshot(cluster: &Cluster, namespace: &str) -> Snapshot {
    let mut snapshot = Snapshot::default();
    fill(cluster, namespace, &mut snapshot).await;
    Snapshot { now: Timestamp::now(), ..snapshot }
}

/// Stops at the first read that fails, because each further one could use up its whole deadline.
async fn fill(cluster: &Cluster, namespace: &str, snapshot: &mut Snapshot) -> Option<()> {
    let agents = AgentQueries::new(namespace);
    // `migrate` completes the object before it hands the DaemonSet over. Reading them in the other
    // order, we never see the DaemonSet as ours beside a status that lacks the account.
    read(&mut snapshot.daemon_set, cluster.find(&agents.daemon_set)).await?;
    read(&mut snapshot.proxy, cluster.find(&proxy(namespace))).await?;
    read(&mut snapshot.infrastructure, cluster.find(&Query::named("cluster"))).await?;
    read(&mut snapshot.cluster_proxy, cluster.find(&Query::named("cluster"))).await?;
    read(&mut snapshot.scc_kind, cluster.serves::<SecurityContextConstraints>()).await?;

    if let Some(namespace) = copier::namespace(snapshot) {
        let copier = CopierQueries::new(&namespace);
        read(&mut snapshot.copier_settings, cluster.find(&copier.settings)).await?;
        read(&mut snapshot.copier, cluster.find(&copier.daemon_set)).await?;
    }

    let proxy = snapshot.proxy.found()?;
    read(&mut snapshot.service_account, cluster.find(&agents.service_account)).await?;
    read(&mut snapshot.allow_policy, cluster.find(&agents.allow_policy)).await?;
    read(&mut snapshot.deny_policy, cluster.find(&agents.deny_policy)).await?;
    read(&mut snapshot.pods, cluster.list(&agents.pods)).await?;
    read(&mut snapshot.pod_refusals, cluster.list(&agents.pod_refusals)).await?;

    if let Some(named) = proxy.certificate() {
        let query = Query::named(&named.name).within(&named.namespace);
        read(&mut snapshot.certificate, cluster.find(&query)).await?;
    }
    let certificates_issuer = snapshot.certificate.found().and_then(issuer_of);
    if let Some(IssuerName { namespace, name }) = &certificates_issuer {
        // Anyone who can edit the Certificate chooses this name, so it is no part of a selector.
        let is_named = |issuer: &Issuer| issuer.name_any() == *name;
        let all = Query::all().within(namespace);
        let find = async { cluster.list_where(&all, &is_named).await.first() };
        read(&mut snapshot.issuer, find).await?;
    }
    let issuer = proxy.issuer().or(certificates_issuer);
    let (namespace, mut hosts) = (snapshot.challenge_namespace()?, Vec::new());
    if proxy.forwards() {
        let plan = proxy.spec.as_ref().ok().and_then(|spec| plan(spec, snapshot).ok());
        hosts.extend(plan.into_iter().flat_map(|plan| plan.settings.hosts));
        let issuers = Query::<Issuer>::all().within(&namespace);
        let names = async {
            cluster.list(&issuers).await.map(|all| all.iter().map(Issuer::name_any).collect())
        };
        read(&mut snapshot.issuer_names, names).await?;
    }
    let is_ours = |challenge: &Challenge| {
        challenge.is_for(&hosts) || issuer.iter().any(|issuer| challenge.is_from(issuer))
    };
    read(&mut snapshot.challenges, cluster.list_where(&Query::all().within(&namespace), &is_ours))
        .await
}

fn issuer_of(certificate: &Certificate) -> Option<IssuerName> {
    let issuer = Some(&certificate.spec.issuer_ref).filter(|issuer| issuer.is_issuer())?;
    Some(IssuerName { namespace: certificate.namespace()?, name: issuer.name.clone() })
}

async fn read<T>(field: &mut Seen<T>, request: impl Future<Output = Seen<T>>) -> Option<()> {
    *field = request.await;
    (!matches!(field, Seen::Failed(_))).then_some(())
}

/// Everything whose change can change a snapshot, besides [`named_inputs`].
pub fn inputs(namespace: &str) -> Vec<Selection> {
    let agents = AgentQueries::new(namespace);
    vec![
        proxy(namespace).selection,
        Query::<Infrastructure>::named("cluster").selection,
        Query::<ClusterProxy>::named("cluster").selection,
        agents.service_account.selection,
        agents.daemon_set.selection,
        agents.allow_policy.selection,
        agents.deny_policy.selection,
        agents.pods.selection,
        agents.pod_refusals.selection,
    ]
}

/// The inputs that the spec chooses: cert-manager's objects, and the copier's.
pub fn named_inputs(snapshot: &Snapshot) -> Vec<Selection> {
    let named = snapshot.proxy.found().and_then(ProxyObject::certificate);
    let mut inputs = Vec::new();
    let mut issuers_namespace = named.as_ref().map(|named| named.namespace.clone());
    if let Some(namespace) = snapshot.challenge_namespace() {
        inputs.push(Query::<Challenge>::all().within(&namespace).selection);
        issuers_namespace.get_or_insert(namespace);
    }
    inputs.extend(
        issuers_namespace.map(|namespace| Query::<Issuer>::all().within(&namespace).selection),
    );
    inputs.extend(
        named.map(|named| {
            Query::<Certificate>::named(&named.name).within(&named.namespace).selection
        }),
    );
    if let Some(namespace) = copier::namespace(snapshot) {
        let copier = CopierQueries::new(&namespace);
        inputs.extend([copier.settings.selection, copier.daemon_set.selection]);
    }
    inputs
}
