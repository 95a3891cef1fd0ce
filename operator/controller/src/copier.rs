//! Keeps the copier's DaemonSet, in the namespace where `certificate serve` has allowed it.
//!
//! It never deletes one. Only `withdraw` can tell when the nodes are done with it.

use cluster::{Cluster, observe::CopierQueries};
use k8s_openapi::api::apps::v1::DaemonSet;
use model::{
    ApiError, ManagementState, Problem, Snapshot,
    decide::{copier, manifests::AgentOptions},
};

use super::owned::Owned;

pub struct Copier {
    cluster: Cluster,
    /// With its namespace.
    daemon_set: Option<(String, Owned<DaemonSet>)>,
}

impl Copier {
    pub fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), daemon_set: None }
    }

    /// Leaves the DaemonSet in `snapshot` as it now is.
    pub async fn keep(
        &mut self,
        options: &AgentOptions,
        snapshot: &mut Snapshot,
    ) -> Result<(), ApiError> {
        let spec = snapshot.proxy.found().and_then(|proxy| proxy.spec.as_ref().ok());
        let is_unmanaged =
            spec.is_some_and(|spec| spec.management_state == ManagementState::Unmanaged);
        if snapshot.read_error().is_some() {
            return Ok(());
        }
        let wanted = copier::namespace(snapshot).zip(copier::settings(snapshot));
        let Some((namespace, settings)) = wanted.filter(|_| !is_unmanaged) else {
            self.daemon_set = None;
            return Ok(());
        };
        self.daemon_set.take_if(|(earlier, _)| *earlier != namespace);
        let (_, owned) = self.daemon_set.get_or_insert_with(|| {
            let query = CopierQueries::new(&namespace).daemon_set;
            (namespace, Owned::new(&self.cluster, query, Some("/spec/template/spec")))
        });
        owned.apply(copier::daemon_set(&settings, options), &mut snapshot.copier).await
    }

    pub fn dispute(&self) -> Option<Problem> {
        self.daemon_set.as_ref()?.1.dispute()
    }
}
