//! The part of a snapshot that only an administrator may read.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    apps::v1::{Deployment, StatefulSet},
    coordination::v1::Lease,
    core::v1::{Namespace, Pod, ResourceQuota, ServiceAccount},
    networking::v1::{Ingress, IngressClass, NetworkPolicy},
};

use super::Seen;
use crate::{
    api::ProxyObject,
    kinds::{
        cert_manager::Challenge,
        issuance::{Certificate, ClusterIssuer, Issuer},
        monitoring::PrometheusRule,
        openshift::{ApiServer, IngressController, MachineConfig, Route},
    },
    x509::Chain,
};

#[derive(Clone, Debug, Default)]
pub struct AdminSnapshot {
    /// The first request, which shows whether the API answers and trusts us.
    pub api: Seen<()>,
    /// Every `HTTP01Proxy` that could be the proxy. If there is just one, it is `Snapshot::proxy`.
    pub proxies: Seen<Vec<ProxyObject>>,

    pub api_server: Seen<ApiServer>,
    /// The Secrets that `api_server` names. An error says why one cannot be served. No key is kept.
    pub named_secrets: BTreeMap<String, Seen<Result<Chain, String>>>,
    /// Those that other designs for this job install.
    pub machine_configs: Seen<Vec<MachineConfig>>,

    pub ingress_controllers: Seen<Vec<IngressController>>,
    pub ingress_classes: Seen<Vec<IngressClass>>,
    /// The namespaces that OpenShift's routers call from, as a NetworkPolicy sees it.
    pub router_namespaces: Seen<Vec<Namespace>>,

    // These lists cover every namespace, and keep only what concerns the API's names.
    pub routes: Seen<Vec<Route>>,
    pub ingresses: Seen<Vec<Ingress>>,
    pub certificates: Seen<Vec<Certificate>>,
    /// Also those for other names that cert-manager is working on, as each takes one of its slots.
    pub challenges: Seen<Vec<Challenge>>,

    pub admission_policies: Seen<Vec<ValidatingAdmissionPolicy>>,
    pub admission_bindings: Seen<Vec<ValidatingAdmissionPolicyBinding>>,

    pub cert_manager: CertManager,
    pub home: Home,
    pub monitoring: Monitoring,
}

#[derive(Clone, Debug, Default)]
pub struct CertManager {
    pub controllers: Seen<Vec<Pod>>,
    pub leases: Seen<Vec<Lease>>,
    pub webhooks: Seen<Vec<Deployment>>,
    pub cluster_issuers: Seen<Vec<ClusterIssuer>>,
}

/// What is in the namespace of the API's Certificate, where cert-manager starts its solvers.
#[derive(Clone, Debug, Default)]
pub struct Home {
    /// `None` if nothing says which namespace that is.
    pub namespace: Option<String>,
    pub issuers: Seen<Vec<Issuer>>,
    pub quotas: Seen<Vec<ResourceQuota>>,
    pub service_accounts: Seen<Vec<ServiceAccount>>,
    pub network_policies: Seen<Vec<NetworkPolicy>>,
}

/// What OpenShift's Prometheus needs in order to evaluate our alerts.
#[derive(Clone, Debug, Default)]
pub struct Monitoring {
    /// The operator's.
    pub namespace: Seen<Namespace>,
    pub rules: Seen<PrometheusRule>,
    /// It exists once user workload monitoring is turned on.
    pub user_workload_prometheus: Seen<StatefulSet>,
}
