//! Reads what the controller needs into a [`Snapshot`], and says what it must watch.

use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{Event, Pod, ServiceAccount},
    networking::v1::NetworkPolicy,
};
use model::{
    AGENT, ALLOW_POLICY, Challenge, ClusterProxy, DAEMON_SET, DENY_POLICY, Infrastructure,
    IssuerName, NAME_LABEL, ProxyObject, SecurityContextConstraints, Seen, Snapshot,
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
        let agents = format!("{}={}", NAME_LABEL, AGENT);
        let refusals = format!("involvedObject.name={},reason=FailedCreate", DAEMON_SET);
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

/// Reads the platform and, if `proxy` was found, its agents and its Issuer's Challenges.
pub async fn snapshot(cluster: &Cluster, proxy: Seen<ProxyObject>) -> Snapshot {
    let mut snapshot = Snapshot { proxy, ..Snapshot::default() };
    fill(cluster, &mut snapshot).await;
    Snapshot { now: Timestamp::now(), ..snapshot }
}

/// Stops at the first read that fails, because each further one could use up its whole deadline.
async fn fill(cluster: &Cluster, snapshot: &mut Snapshot) -> Option<()> {
    read(&mut snapshot.infrastructure, cluster.find(&Query::named("cluster"))).await?;
    read(&mut snapshot.cluster_proxy, cluster.find(&Query::named("cluster"))).await?;
    read(&mut snapshot.scc_kind, cluster.serves::<SecurityContextConstraints>()).await?;

    let proxy = snapshot.proxy.found()?;
    let agents = AgentQueries::new(proxy.namespace());
    read(&mut snapshot.service_account, cluster.find(&agents.service_account)).await?;
    read(&mut snapshot.daemon_set, cluster.find(&agents.daemon_set)).await?;
    read(&mut snapshot.allow_policy, cluster.find(&agents.allow_policy)).await?;
    read(&mut snapshot.deny_policy, cluster.find(&agents.deny_policy)).await?;
    read(&mut snapshot.pods, cluster.list(&agents.pods)).await?;
    read(&mut snapshot.pod_refusals, cluster.list(&agents.pod_refusals)).await?;

    let issuer = proxy.issuer()?;
    let is_ours = |challenge: &Challenge| challenge.is_from(&issuer);
    read(&mut snapshot.issuer_challenges, cluster.list_where(&challenges(&issuer), &is_ours)).await
}

async fn read<T>(field: &mut Seen<T>, request: impl Future<Output = Seen<T>>) -> Option<()> {
    *field = request.await;
    (!matches!(field, Seen::Failed(_))).then_some(())
}

/// Everything whose change can change a snapshot, besides [`challenges`].
pub fn inputs(group: &str, namespace: &str) -> Vec<Selection> {
    let agents = AgentQueries::new(namespace);
    vec![
        Query::proxies(group).within(namespace).selection,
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

pub fn challenges(issuer: &IssuerName) -> Query<Challenge> {
    Query::all().within(&issuer.namespace)
}
