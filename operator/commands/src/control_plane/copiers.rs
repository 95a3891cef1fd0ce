//! Each copier in the cluster, and what lets the operator keep one.

use cluster::{Object, Query, Selection};
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Pod},
    rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject},
};
use kube::{ResourceExt, core::NamespaceScope};
use model::{
    OPERATOR,
    decide::copier::{NAME, Settings},
    strings,
};

use crate::{Change, Objects};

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
    pub(super) fn new(objects: &Objects, namespace: &str) -> Self {
        // A tenant can make a DaemonSet of this name and shape, but cannot get it a pod.
        let has_run = |daemon_set: &DaemonSet| {
            Settings::from_daemon_set(daemon_set).is_some()
                && daemon_set.status.as_ref().is_some_and(|all| all.current_number_scheduled > 0)
        };
        let mut daemon_sets = objects.list(&Query::<DaemonSet>::named(NAME)).items().to_vec();
        daemon_sets.retain(|found| is_in(found, namespace) || has_run(found));
        let mut pods = objects.list(&Query::<Pod>::all()).items().to_vec();
        pods.retain(|pod| pod.spec.as_ref().and_then(Settings::from_pod).is_some());
        let grants =
            [places::<ConfigMap>(objects), places::<RoleBinding>(objects), places::<Role>(objects)];
        Self { daemon_sets, pods, grants: grants.concat() }
    }

    pub fn in_namespace(&self, namespace: &str) -> Option<&DaemonSet> {
        self.daemon_sets.iter().find(|daemon_set| is_in(*daemon_set, namespace))
    }
}

pub fn is_in(object: &impl ResourceExt, namespace: &str) -> bool {
    object.namespace().as_deref() == Some(namespace)
}

pub fn query<K: Object<DynamicType = (), Scope: NamespaceScope>>(object: &K) -> Query<K> {
    Query::named(NAME).within(&object.namespace().unwrap_or_default())
}

fn places<K: Object<DynamicType = (), Scope: NamespaceScope>>(objects: &Objects) -> Vec<Selection> {
    let found = objects.list(&Query::<K>::named(NAME));
    found.items().iter().map(|object| query(object).selection).collect()
}

/// Has the operator keep a copier in `namespace`, and gives it no right to any other object there.
pub fn grant(
    objects: &Objects,
    namespace: &str,
    operator_namespace: Option<String>,
    settings: &Settings,
) -> [Change; 3] {
    let rule = |group: &str, resource: &str, verbs: &[&str]| PolicyRule {
        api_groups: Some(strings([group])),
        resources: Some(strings([resource])),
        resource_names: Some(strings([NAME])),
        verbs: strings(verbs),
        non_resource_urls: None,
    };
    let rules = vec![
        rule("apps", "daemonsets", &["list", "watch", "create", "patch"]),
        rule("", "configmaps", &["list", "watch"]),
    ];
    let role = Role { rules: Some(rules), ..Role::default() };
    let api_group = "rbac.authorization.k8s.io".into();
    let operator = Subject {
        kind: "ServiceAccount".into(),
        namespace: operator_namespace,
        name: OPERATOR.into(),
        api_group: None,
    };
    let binding = RoleBinding {
        role_ref: RoleRef { api_group, kind: "Role".into(), name: NAME.into() },
        subjects: Some(vec![operator]),
        ..RoleBinding::default()
    };
    [
        objects.change(Query::named(NAME).within(namespace), None, &role),
        objects.change(Query::named(NAME).within(namespace), None, &binding),
        objects.change(Query::named(NAME).within(namespace), None, &settings.to_config_map()),
    ]
}
