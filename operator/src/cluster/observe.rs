//! Reads what the controller needs into a [`Snapshot`], and says what it must watch.

use k8s_openapi::{
    api::{
        apps::v1::DaemonSet,
        core::v1::{Event, Pod, ServiceAccount},
        networking::v1::NetworkPolicy,
    },
    jiff::Timestamp,
};

use super::{Cluster, Query, Selection};
use crate::{
    api::{IssuerName, ProxyObject},
    kinds::{
        cert_manager::Challenge,
        infrastructure::Infrastructure,
        openshift::{ClusterProxy, SecurityContextConstraints},
    },
    names,
    snapshot::{Seen, Snapshot},
};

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
        let agents = format!("{}={}", names::NAME_LABEL, names::AGENT);
        let refusals = format!("involvedObject.name={},reason=FailedCreate", names::DAEMON_SET);
        Self {
            service_account: Query::named(names::AGENT).within(namespace),
            daemon_set: Query::named(names::DAEMON_SET).within(namespace),
            allow_policy: Query::named(names::ALLOW_POLICY).within(namespace),
            deny_policy: Query::named(names::DENY_POLICY).within(namespace),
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
        Query::proxies(group).within(namespace).into_selection(),
        Query::<Infrastructure>::named("cluster").into_selection(),
        Query::<ClusterProxy>::named("cluster").into_selection(),
        agents.service_account.into_selection(),
        agents.daemon_set.into_selection(),
        agents.allow_policy.into_selection(),
        agents.deny_policy.into_selection(),
        agents.pods.into_selection(),
        agents.pod_refusals.into_selection(),
    ]
}

pub fn challenges(issuer: &IssuerName) -> Query<Challenge> {
    Query::all().within(&issuer.namespace)
}
