//! OpenShift's kinds, besides [`Infrastructure`](super::Infrastructure).

use std::fmt;

use kube_core::ObjectMeta;
use proxy_common::settings::HostName;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Condition, Conditions, is_host};
use crate::covers;

/// The only namespace from which OpenShift's API server takes a certificate.
pub const CONFIG_NAMESPACE: &str = "openshift-config";

/// `Proxy/cluster`: the HTTP proxy that the cluster's own workloads use.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterProxy {
    // It is skipped because an annotation can repeat the spec, and with it the password.
    #[serde(skip)]
    pub metadata: ObjectMeta,
    /// What workloads are given: the spec, validated and completed.
    pub status: ClusterProxyStatus,
}
kind!(ClusterProxy as "Proxy", "proxies", "config.openshift.io", Cluster);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterProxyStatus {
    pub http_proxy: ProxyUrl,
    pub no_proxy: String,
}

/// A URL that may hold a password, and so is never printed.
#[derive(Clone, Default, PartialEq, Deserialize)]
pub struct ProxyUrl(pub String);

impl fmt::Debug for ProxyUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ProxyUrl(..)")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ApiServer {
    pub metadata: ObjectMeta,
    pub spec: ApiServerSpec,
}
kind!(ApiServer as "APIServer", "apiservers", "config.openshift.io", Cluster);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiServerSpec {
    pub serving_certs: ServingCerts,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServingCerts {
    pub named_certificates: Vec<NamedCertificate>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NamedCertificate {
    /// If empty, the names in the certificate itself apply.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    pub serving_certificate: SecretName,
    /// The list is written whole, so no field of an item may be lost.
    #[serde(flatten)]
    pub other_fields: Map<String, Value>,
}

/// A Secret in [`CONFIG_NAMESPACE`].
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct SecretName {
    pub name: String,
}

impl NamedCertificate {
    pub fn secret(&self) -> &str {
        &self.serving_certificate.name
    }
}

impl ApiServer {
    pub fn named_certificates(&self) -> &[NamedCertificate] {
        &self.spec.serving_certs.named_certificates
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Route {
    pub metadata: ObjectMeta,
    pub spec: RouteSpec,
    pub status: RouteStatus,
}
kind!(Route, "routes", "route.openshift.io", Namespaced);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteSpec {
    pub host: String,
    pub wildcard_policy: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RouteStatus {
    /// One entry for each router that has considered the Route.
    pub ingress: Option<Vec<RouteIngress>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteIngress {
    pub host: String,
    /// The name of its IngressController.
    pub router_name: String,
    pub conditions: Conditions,
}

impl Route {
    /// A Route with a `subdomain` has its host in the status only.
    pub fn has_host(&self, host: &HostName) -> bool {
        let in_status = self.status.ingress.iter().flatten().map(|router| &router.host);
        in_status.chain([&self.spec.host]).any(|name| is_host(name, host))
    }

    /// A wildcard Route stands for every name that differs from its host in the first label only.
    pub fn has_wildcard(&self, host: &HostName) -> bool {
        let domain = self.spec.host.split_once('.').map(|(_, domain)| domain);
        self.spec.wildcard_policy == "Subdomain"
            && domain.is_some_and(|domain| covers(&format!("*.{domain}"), host.as_str()))
    }

    pub fn admitted_by(&self) -> impl Iterator<Item = &str> {
        self.admissions().filter(|(_, admitted)| admitted.is_true()).map(|(router, _)| router)
    }

    /// Why a router has rejected it, if one has.
    pub fn rejection(&self) -> Option<&str> {
        self.admissions()
            .find(|(_, admitted)| admitted.status == "False")
            .map(|(_, admitted)| &*admitted.message)
    }

    fn admissions(&self) -> impl Iterator<Item = (&str, &Condition)> {
        let routers = self.status.ingress.iter().flatten();
        routers
            .filter_map(|router| Some((&*router.router_name, router.conditions.get("Admitted")?)))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct IngressController {
    pub metadata: ObjectMeta,
    pub spec: IngressControllerSpec,
}
kind!(IngressController, "ingresscontrollers", "operator.openshift.io", Namespaced);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressControllerSpec {
    pub route_admission: RouteAdmission,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RouteAdmission {
    pub namespace_ownership: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct MachineConfig {
    pub metadata: ObjectMeta,
}
kind!(MachineConfig, "machineconfigs", "machineconfiguration.openshift.io", Cluster);

/// We only ask whether the cluster has this kind.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct SecurityContextConstraints {
    pub metadata: ObjectMeta,
}
kind!(SecurityContextConstraints, "securitycontextconstraints", "security.openshift.io", Cluster);

/// How one of OpenShift's own operators reports on its work.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterOperator {
    pub metadata: ObjectMeta,
    pub status: ClusterOperatorStatus,
}
kind!(ClusterOperator, "clusteroperators", "config.openshift.io", Cluster);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterOperatorStatus {
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct PrometheusRule {
    pub metadata: ObjectMeta,
}
kind!(PrometheusRule, "prometheusrules", "monitoring.coreos.com", Namespaced);
