//! All that `check` reads and probes, as plain data.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    coordination::v1::Lease,
    core::v1::{Namespace, Pod, ResourceQuota, ServiceAccount},
    networking::v1::{IngressClass, NetworkPolicy},
};
use model::{
    ApiError, ApiServer, Certificate, CertificateRequest, Chain, Challenge, ClusterIssuer, Issuer,
    MachineConfig, Probes, PrometheusRule, ProxyObject, Seen, Snapshot,
};

use crate::{ControlPlane, Error, Location, Lookup, Objects};

#[derive(Clone, Default)]
pub struct Survey {
    /// The API's name or address in the kubeconfig, and why the kubeconfig does not work.
    pub server: String,
    pub connection_error: Option<ApiError>,
    pub location: Location,
    /// Why what an earlier release stored must first be migrated.
    pub migration: Option<Error>,
    /// In every namespace.
    pub proxies: Seen<Vec<ProxyObject>>,
    /// What the controller would read.
    pub snapshot: Snapshot,
    pub dns: Vec<Lookup>,
    pub probes: Probes,

    pub api_server: Seen<ApiServer>,
    /// The Secrets that `api_server` names. An error says why one cannot be served. No key is kept.
    pub named_secrets: BTreeMap<String, Seen<Result<Chain, String>>>,
    /// Empty on OpenShift.
    pub control_plane: ControlPlane,
    pub dnat_machine_config: Seen<MachineConfig>,
    pub ingress_classes: Seen<Vec<IngressClass>>,
    /// The namespaces that OpenShift's routers call from, as a NetworkPolicy sees it.
    pub router_namespaces: Seen<Vec<Namespace>>,
    pub cert_manager: CertManager,

    // These cover every namespace, and keep only what concerns the API's names.
    pub reservation: Objects,
    pub certificates: Seen<Vec<Certificate>>,
    /// Also those for other names that cert-manager is working on, as each takes one of its slots.
    pub challenges: Seen<Vec<Challenge>>,

    // These are in the Certificate's namespace, where cert-manager starts its solvers.
    pub issuers: Seen<Vec<Issuer>>,
    pub requests: Seen<Vec<CertificateRequest>>,
    pub quotas: Seen<Vec<ResourceQuota>>,
    pub service_accounts: Seen<Vec<ServiceAccount>>,
    pub network_policies: Seen<Vec<NetworkPolicy>>,

    // OpenShift's Prometheus needs these in order to evaluate our alerts.
    pub operator_namespace: Seen<Namespace>,
    pub alert_rules: Seen<PrometheusRule>,
    /// It exists once user workload monitoring is turned on.
    pub user_workload_prometheus: Seen<StatefulSet>,
}

#[derive(Clone, Default)]
pub struct CertManager {
    pub controllers: Seen<Vec<Pod>>,
    pub leases: Seen<Vec<Lease>>,
    pub webhooks: Seen<Vec<Deployment>>,
    pub cluster_issuers: Seen<Vec<ClusterIssuer>>,
}

impl Survey {
    pub fn certificate_namespace(&self) -> Option<&str> {
        self.location.certificate_namespace.as_deref()
    }
}
