//! Where things live. It goes only by objects that no tenant can write or imitate.

use cluster::{Cluster, Query, observe};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use model::{ApiServer, CONFIG_NAMESPACE, OPERATOR, ProxyObject, api};

use crate::{ClusterOptions, Objects, reservation::acme};

/// The one that the manual installs the chart in.
pub const USUAL_NAMESPACE: &str = "cert-manager-operator";

#[derive(Clone, Default)]
pub struct Location {
    pub operator_namespace: Option<String>,
    /// `None` before the first order on plain Kubernetes.
    pub certificate_namespace: Option<String>,
    pub is_openshift: bool,
}

impl Location {
    /// Also gives what it went by, in which a read may have failed.
    pub async fn read(cluster: &Cluster, options: &ClusterOptions) -> (Self, Objects) {
        let mut objects = Objects::default();
        objects.read(cluster, Query::<ClusterRoleBinding>::named(OPERATOR)).await;
        objects.read(cluster, Query::<ApiServer>::named("cluster")).await;
        objects.read(cluster, acme::policy()).await;
        objects.read_all(cluster, Self::of(&objects, options).proxy().map(Into::into)).await;
        (Self::of(&objects, options), objects)
    }

    pub fn of(objects: &Objects, options: &ClusterOptions) -> Self {
        let bindings = objects.list(&Query::<ClusterRoleBinding>::named(OPERATOR));
        let mut subjects = bindings.items().iter().flat_map(|it| it.subjects.iter().flatten());
        let account = subjects.find(|subject| subject.name == OPERATOR);
        let operator_namespace = options.namespace.clone().or_else(|| account?.namespace.clone());

        let is_openshift = objects.serves::<ApiServer>();
        let location = Self { operator_namespace, certificate_namespace: None, is_openshift };
        let proxy = location.proxy().and_then(|query| objects.find(&query).ok()?);
        let certificate_namespace = (options.certificate_namespace.clone())
            .or_else(|| Some(proxy.as_ref()?.issuer()?.namespace))
            .or_else(|| Some(proxy.as_ref()?.certificate()?.namespace))
            .or_else(|| is_openshift.then(|| CONFIG_NAMESPACE.to_owned()))
            .or_else(|| acme::reserved_for(objects));
        Self { certificate_namespace, ..location }
    }

    /// OpenShift's API takes a certificate from one namespace alone, wherever the Issuer is today.
    pub fn namespace_to_write(&self) -> &str {
        let recorded = self.certificate_namespace.as_deref().unwrap_or("kube-system");
        if self.is_openshift { CONFIG_NAMESPACE } else { recorded }
    }

    pub fn proxy(&self) -> Option<Query<ProxyObject>> {
        Some(observe::proxy(self.operator_namespace.as_ref()?))
    }

    /// The cause and the fix, where the cluster lacks our kind.
    pub fn missing_kind() -> (String, &'static str) {
        (format!("This cluster has no CRD {}.", api::RESOURCE), "Install or upgrade the chart.")
    }
}
