//! Where things live. It goes only by objects that no tenant can write or imitate.

use cluster::{Cluster, Query};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use model::{ApiServer, CONFIG_NAMESPACE, OPERATOR, ProxyObject, api};

use crate::{ClusterOptions, Objects, reservation::acme};

#[derive(Clone, Default)]
pub struct Location {
    /// The API group of `HTTP01Proxy`.
    pub group: String,
    pub operator_namespace: Option<String>,
    /// `None` before the first order on plain Kubernetes.
    pub certificate_namespace: Option<String>,
    pub is_openshift: bool,
}

impl Location {
    /// Also gives what it went by, in which a read may have failed.
    pub async fn read(cluster: &Cluster, options: &ClusterOptions) -> (Self, Objects) {
        let mut objects = Objects::default();
        objects.read(cluster, Query::<ClusterRole>::named(OPERATOR)).await;
        objects.read(cluster, Query::<ClusterRoleBinding>::named(OPERATOR)).await;
        objects.read(cluster, Query::<ApiServer>::named("cluster")).await;
        objects.read(cluster, acme::policy()).await;
        objects.read_all(cluster, Self::of(&objects, options).proxy().map(Into::into)).await;
        (Self::of(&objects, options), objects)
    }

    pub fn of(objects: &Objects, options: &ClusterOptions) -> Self {
        let roles = objects.list(&Query::<ClusterRole>::named(OPERATOR));
        let mut rules = roles.items().iter().flat_map(|role| role.rules.iter().flatten());
        let rule = rules.find(|it| it.resources.iter().flatten().any(|name| name == api::PLURAL));
        let charts_group = rule.and_then(|rule| rule.api_groups.as_ref()?.first().cloned());
        let group = options.api_group.as_ref().map(ToString::to_string).or(charts_group);

        let bindings = objects.list(&Query::<ClusterRoleBinding>::named(OPERATOR));
        let mut subjects = bindings.items().iter().flat_map(|it| it.subjects.iter().flatten());
        let account = subjects.find(|subject| subject.name == OPERATOR);
        let operator_namespace = options.namespace.clone().or_else(|| account?.namespace.clone());

        let group = group.unwrap_or(api::DEFAULT_GROUP.to_owned());
        let is_openshift = objects.serves::<ApiServer>();
        let location =
            Self { group, operator_namespace, certificate_namespace: None, is_openshift };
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
        Some(Query::proxies(&self.group).name(api::NAME).within(self.operator_namespace.as_ref()?))
    }

    /// The cause and the fix, where the cluster lacks our kind.
    pub fn missing_kind(&self) -> (String, &'static str) {
        let cause = format!("This cluster has no kind {} in group {}.", api::KIND, self.group);
        (cause, "Install the chart. If it is installed, see that --api-group is its apiGroup.")
    }
}
