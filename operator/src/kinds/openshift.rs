//! OpenShift's kinds, besides [`Infrastructure`](super::infrastructure::Infrastructure).

use std::fmt;

use kube::api::ObjectMeta;
use serde::Deserialize;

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
kind!(ClusterProxy, "config.openshift.io", "v1", "Proxy", "proxies", Cluster);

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
kind!(ApiServer, "config.openshift.io", "v1", "APIServer", "apiservers", Cluster);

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

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NamedCertificate {
    /// If empty, the names in the certificate itself apply.
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Route {
    pub metadata: ObjectMeta,
    pub spec: RouteSpec,
    pub status: RouteStatus,
}
kind!(Route, "route.openshift.io", "v1", "Route", "routes", Namespaced);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RouteSpec {
    pub host: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RouteStatus {
    /// One entry for each router that has considered the Route.
    pub ingress: Option<Vec<RouteIngress>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RouteIngress {
    pub host: String,
}

impl Route {
    /// A Route with a `subdomain` has its host in the status only.
    pub fn has_host(&self, host: &str) -> bool {
        let in_status = self.status.ingress.iter().flatten().map(|router| &router.host);
        in_status.chain([&self.spec.host]).any(|name| name.eq_ignore_ascii_case(host))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct IngressController {
    pub metadata: ObjectMeta,
    pub spec: IngressControllerSpec,
}
kind!(
    IngressController,
    "operator.openshift.io",
    "v1",
    "IngressController",
    "ingresscontrollers",
    Namespaced
);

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
kind!(
    MachineConfig,
    "machineconfiguration.openshift.io",
    "v1",
    "MachineConfig",
    "machineconfigs",
    Cluster
);

/// We only ask whether the cluster has this kind.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct SecurityContextConstraints {
    pub metadata: ObjectMeta,
}
kind!(
    SecurityContextConstraints,
    "security.openshift.io",
    "v1",
    "SecurityContextConstraints",
    "securitycontextconstraints",
    Cluster
);
