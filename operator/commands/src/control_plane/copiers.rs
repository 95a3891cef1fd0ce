//! Each copier in the cluster, and what lets the operator keep one.

use cluster::{Query, Selection};
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Pod},
    rbac::v1::{Role, RoleBinding},
};
use kube::ResourceExt;
use model::decide::copier::{NAME, Settings};
use serde_json::json;

use crate::write::{self, Write};

#[derive(Clone, Default)]
pub struct Copiers {
    /// The one in the Secret's namespace, and any from before the Certificate moved there.
    pub daemon_sets: Vec<DaemonSet>,
    /// Those that mount our folder of their node, as no tenant's pod can.
    pub pods: Vec<Pod>,
    /// Each ConfigMap, RoleBinding and Role that [`grant`] has made, in that order.
    pub grants: Vec<Selection>,
}

impl Copiers {
    /// From what has the copier's name in any namespace. `namespace` is the Secret's.
    pub fn new(
        daemon_sets: &[DaemonSet],
        pods: &[Pod],
        grants: Vec<Selection>,
        namespace: &str,
    ) -> Self {
        // A tenant can make a DaemonSet of this name and shape, but cannot get it a pod.
        let has_run = |daemon_set: &DaemonSet| {
            Settings::from_daemon_set(daemon_set).is_some()
                && daemon_set.status.as_ref().is_some_and(|all| all.current_number_scheduled > 0)
        };
        let (mut daemon_sets, mut pods) = (daemon_sets.to_vec(), pods.to_vec());
        daemon_sets.retain(|daemon_set| is_in(daemon_set, namespace) || has_run(daemon_set));
        pods.retain(|pod| pod.spec.as_ref().and_then(Settings::from_pod).is_some());
        Self { daemon_sets, pods, grants }
    }

    pub fn in_namespace(&self, namespace: &str) -> Option<&DaemonSet> {
        self.daemon_sets.iter().find(|daemon_set| is_in(*daemon_set, namespace))
    }
}

pub fn is_in(object: &impl ResourceExt, namespace: &str) -> bool {
    object.namespace().as_deref() == Some(namespace)
}

pub fn query(copier: &DaemonSet) -> Query<DaemonSet> {
    Query::named(NAME).within(&copier.namespace().unwrap_or_default())
}

/// Where to look for what [`grant`] makes.
pub fn grant_kinds() -> [Selection; 3] {
    [
        Query::<ConfigMap>::named(NAME).selection,
        Query::<RoleBinding>::named(NAME).selection,
        Query::<Role>::named(NAME).selection,
    ]
}

/// Has the operator keep a copier in `namespace`, and gives it no right to any other object there.
pub fn grant(namespace: &str, operator_namespace: Option<&str>, settings: &Settings) -> [Write; 3] {
    let rule = |group: &str, resource: &str, verbs: &[&str]| json!({"apiGroups": [group], "resources": [resource], "resourceNames": [NAME], "verbs": verbs});
    let rules = json!([
        rule("apps", "daemonsets", &["list", "watch", "create", "patch"]),
        rule("", "configmaps", &["list", "watch"]),
    ]);
    let [role, binding] = write::grant(NAME, namespace, operator_namespace, rules);
    let map = Query::<ConfigMap>::named(NAME).within(namespace);
    [role, binding, Write::new(map, json!({"data": settings.to_config_map().data}))]
}
