//! What else in the cluster bears on a certificate for the API's names.

use cluster::Selection;
use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    coordination::v1::Lease,
    core::v1::{Namespace, Pod},
    networking::v1::IngressClass,
};
use kube::ResourceExt;
use model::{
    Certificate, Challenge, ClusterIssuer, MachineConfig, PrometheusRule, ProxyObject, Seen,
};

use crate::reservation::Claims;

#[derive(Clone, Default)]
pub struct Surroundings {
    // These cover every namespace, and keep only what concerns the API's names.
    pub claims: Claims,
    pub certificates: Seen<Vec<Certificate>>,
    pub challenges: Seen<Vec<Challenge>>,

    /// What `order` has made for the reservation or for a mode.
    pub helpers: Seen<Vec<Selection>>,
    pub certificate_namespace: Seen<Namespace>,
    pub proxies: Seen<Vec<ProxyObject>>,
    pub operator: Seen<Deployment>,
    pub operator_lease: Seen<Lease>,
    pub dnat_machine_config: Seen<MachineConfig>,
    pub ingress_classes: Seen<Vec<IngressClass>>,
    pub cert_manager: CertManager,
    pub monitoring: Monitoring,
}

#[derive(Clone, Default)]
pub struct CertManager {
    pub controllers: Seen<Vec<Pod>>,
    pub leases: Seen<Vec<Lease>>,
    pub webhooks: Seen<Vec<Deployment>>,
    pub cluster_issuers: Seen<Vec<ClusterIssuer>>,
}

/// What OpenShift's Prometheus needs in order to evaluate our alerts.
#[derive(Clone, Default)]
pub struct Monitoring {
    pub operator_namespace: Seen<Namespace>,
    pub alert_rules: Seen<PrometheusRule>,
    /// It exists once user workload monitoring is turned on.
    pub user_workload_prometheus: Seen<StatefulSet>,
}

impl Monitoring {
    /// The platform's Prometheus looks only at namespaces that have it.
    pub const LABEL: &str = "openshift.io/cluster-monitoring";

    pub fn label(&self) -> Option<&str> {
        Some(self.operator_namespace.found()?.labels().get(Self::LABEL)?)
    }

    pub fn is_user_workload(&self) -> bool {
        let is_covered = |namespace: &Namespace| {
            let choice = namespace.labels().get("openshift.io/user-monitoring");
            choice.is_none_or(|choice| choice != "false")
        };
        self.user_workload_prometheus.found().is_some()
            && self.operator_namespace.found().is_some_and(is_covered)
    }
}
