//! Where things live. It goes only by objects that no tenant can write or imitate.

use cluster::{Query, observe};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use model::{
    ApiError, CONFIG_NAMESPACE, OPERATOR, Problem, ProxyObject, api, usual_certificate_namespace,
};

use crate::{
    ClusterOptions, Result, fail,
    reservation::{Policy, policy},
};

/// The one that the manual installs the chart in.
pub const USUAL_NAMESPACE: &str = "cert-manager-operator";

#[derive(Clone, Default)]
pub struct Location {
    pub operator_namespace: Option<String>,
    /// `None` before the first order on plain Kubernetes.
    pub certificate_namespace: Option<String>,
    pub is_openshift: bool,
    /// Why one of the objects that it goes by could not be read.
    pub error: Option<ApiError>,
}

impl Location {
    pub fn of_operator(
        options: &ClusterOptions,
        binding: Option<&ClusterRoleBinding>,
    ) -> Option<String> {
        let mut subjects = binding.iter().flat_map(|binding| binding.subjects.iter().flatten());
        let account = subjects.find(|subject| subject.name == OPERATOR);
        options.namespace.clone().or_else(|| account?.namespace.clone())
    }

    pub fn of_certificate(
        options: &ClusterOptions,
        proxy: Option<&ProxyObject>,
        is_openshift: bool,
        reserving: Option<&Policy>,
    ) -> Option<String> {
        (options.certificate_namespace.clone())
            .or_else(|| Some(proxy?.issuer()?.namespace))
            .or_else(|| Some(proxy?.certificate()?.namespace))
            .or_else(|| is_openshift.then(|| CONFIG_NAMESPACE.to_owned()))
            .or_else(|| policy::reserved_for(reserving?))
    }

    /// OpenShift's API takes a certificate from one namespace alone, wherever the Issuer is today.
    pub fn namespace_to_write(&self) -> &str {
        match &self.certificate_namespace {
            Some(recorded) if !self.is_openshift => recorded,
            _ => usual_certificate_namespace(self.is_openshift),
        }
    }

    pub fn operator(&self) -> Result<&str> {
        let fix = "Install the chart, or give its namespace with --namespace.";
        self.operator_namespace.as_deref().ok_or(fail("The operator is not installed.", fix))
    }

    pub fn proxy(&self) -> Result<Query<ProxyObject>> {
        self.operator().map(observe::proxy)
    }
}

pub fn missing_kind() -> Problem {
    fail(format!("This cluster has no CRD {}.", api::RESOURCE), "Install or upgrade the chart.")
}
