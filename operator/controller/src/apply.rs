//! Carries out a decision, in an order that leaves the agents working if any step is refused.

use cluster::{Cluster, observe::AgentQueries};
use k8s_openapi::api::{
    apps::v1::DaemonSet, core::v1::ServiceAccount, networking::v1::NetworkPolicy,
};
use model::{
    AgentPlan, ApiError, Decision, Problem, ProxyObject, Snapshot,
    decide::manifests::{self, AgentOptions},
};

use super::{copier::Copier, owned::Owned};

pub struct Applier {
    options: AgentOptions,
    service_account: Owned<ServiceAccount>,
    daemon_set: Owned<DaemonSet>,
    allow_policy: Owned<NetworkPolicy>,
    deny_policy: Owned<NetworkPolicy>,
    copier: Copier,
}

pub enum ApplyError {
    /// The agents are not as the decision says.
    DaemonSet(ApiError),
    /// They are, but another owned object is not.
    Other(ApiError),
}

impl Applier {
    pub fn new(cluster: &Cluster, namespace: &str, options: AgentOptions) -> Self {
        let queries = AgentQueries::new(namespace);
        Self {
            options,
            service_account: Owned::new(cluster, queries.service_account, None),
            daemon_set: Owned::new(cluster, queries.daemon_set, Some("/spec/template/spec")),
            allow_policy: Owned::new(cluster, queries.allow_policy, Some("/spec")),
            deny_policy: Owned::new(cluster, queries.deny_policy, Some("/spec")),
            copier: Copier::new(cluster),
        }
    }

    /// Leaves the owned objects in `snapshot` as they now are.
    pub async fn carry_out(
        &mut self,
        decision: &Decision,
        owner: &ProxyObject,
        snapshot: &mut Snapshot,
    ) -> Result<(), ApplyError> {
        let agents = match decision {
            Decision::Deploy(plan) => self.deploy(plan, owner, snapshot).await,
            Decision::Remove(_) => self.remove(snapshot).await,
            Decision::LeaveRunning(_) => Ok(()),
        };
        let copier = self.copier.keep(&self.options, snapshot).await;
        agents.and(copier.map_err(ApplyError::Other))
    }

    /// Another controller that keeps changing one of the objects.
    pub fn dispute(&self) -> Option<Problem> {
        (self.daemon_set.dispute().or_else(|| self.service_account.dispute()))
            .or_else(|| self.allow_policy.dispute())
            .or_else(|| self.deny_policy.dispute())
            .or_else(|| self.copier.dispute())
    }

    async fn deploy(
        &mut self,
        plan: &AgentPlan,
        owner: &ProxyObject,
        snapshot: &mut Snapshot,
    ) -> Result<(), ApplyError> {
        let manifest = manifests::service_account(owner);
        let account = self.service_account.apply(manifest, &mut snapshot.service_account).await;
        let manifest = manifests::daemon_set(plan, &self.options, owner, snapshot);
        let daemon_set = self.daemon_set.apply(manifest, &mut snapshot.daemon_set).await;
        let policies = self.apply_policies(owner, snapshot).await;
        daemon_set.map_err(ApplyError::DaemonSet)?;
        account.and(policies).map_err(ApplyError::Other)
    }

    /// No policy at all is better than one that cuts the agents off.
    async fn apply_policies(
        &mut self,
        owner: &ProxyObject,
        snapshot: &mut Snapshot,
    ) -> Result<(), ApiError> {
        let wanted = manifests::allow_policy(owner, snapshot);
        let allowed = self.allow_policy.apply(wanted.clone(), &mut snapshot.allow_policy).await;
        let fits =
            snapshot.allow_policy.found().is_some_and(|policy| manifests::permits(policy, &wanted));
        match &allowed {
            Err(error) if error.is_refusal() && !fits => {
                allowed.and(self.remove_policies(snapshot).await)
            }
            Err(_) => allowed,
            Ok(()) => {
                let manifest = manifests::deny_policy(owner);
                self.deny_policy.apply(manifest, &mut snapshot.deny_policy).await
            }
        }
    }

    async fn remove(&mut self, snapshot: &mut Snapshot) -> Result<(), ApplyError> {
        self.daemon_set.remove(&mut snapshot.daemon_set).await.map_err(ApplyError::DaemonSet)?;
        self.remove_policies(snapshot).await.map_err(ApplyError::Other)?;
        self.service_account.remove(&mut snapshot.service_account).await.map_err(ApplyError::Other)
    }

    async fn remove_policies(&mut self, snapshot: &mut Snapshot) -> Result<(), ApiError> {
        self.deny_policy.remove(&mut snapshot.deny_policy).await?;
        self.allow_policy.remove(&mut snapshot.allow_policy).await
    }
}
