//! Everything that was read from the cluster or found by a probe, as plain data.

mod probes;
mod seen;

use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Event, Pod, ServiceAccount},
    networking::v1::NetworkPolicy,
};

pub use self::{probes::*, seen::*};
use crate::{
    Certificate, Challenge, ClusterProxy, Infrastructure, Issuer, ProxyObject,
    usual_certificate_namespace,
};

/// What the controller reads in one pass.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// When it was taken. Judging never reads a clock.
    pub now: Timestamp,
    pub proxy: Seen<ProxyObject>,

    pub infrastructure: Seen<Infrastructure>,
    pub cluster_proxy: Seen<ClusterProxy>,
    /// Whether the cluster has the kind SecurityContextConstraints.
    pub scc_kind: Seen<()>,

    pub service_account: Seen<ServiceAccount>,
    pub daemon_set: Seen<DaemonSet>,
    pub allow_policy: Seen<NetworkPolicy>,
    pub deny_policy: Seen<NetworkPolicy>,
    /// The agents' pods.
    pub pods: Seen<Vec<Pod>>,
    /// The DaemonSet's `FailedCreate` Events, which are the only trace of a refused pod.
    pub pod_refusals: Seen<Vec<Event>>,

    /// On kubeadm, what `certificate serve` has stored beside the Secret, and the DaemonSet for it.
    pub copier_settings: Seen<ConfigMap>,
    pub copier: Seen<DaemonSet>,

    /// The Certificate that the spec names, and its Issuer unless that is of another kind.
    pub certificate: Seen<Certificate>,
    pub issuer: Seen<Issuer>,
    /// When forwarding, the names of the Issuers in the Certificate's namespace.
    pub issuer_names: Seen<Vec<String>>,
    /// The Challenges of the spec's Issuer, or else of the Certificate's. When forwarding, also the
    /// others for our hosts in that namespace.
    pub challenges: Seen<Vec<Challenge>>,
}

impl Snapshot {
    /// Where the Challenges are that the operator follows, if it follows any.
    pub fn challenge_namespace(&self) -> Option<String> {
        let proxy = self.proxy.found()?;
        let is_openshift = matches!(self.infrastructure, Seen::Found(_) | Seen::Absent);
        let usual = || proxy.forwards().then(|| usual_certificate_namespace(is_openshift).into());
        let named = proxy.issuer().map(|issuer| issuer.namespace);
        named.or_else(|| Some(proxy.certificate()?.namespace)).or_else(usual)
    }

    /// The first of the controller's reads that failed. Agents can run without the right to read
    /// cert-manager's kinds or the copier, so a lack of that has reasons of its own.
    pub fn read_error(&self) -> Option<&ApiError> {
        let errors = [
            self.proxy.error(),
            self.infrastructure.error(),
            self.cluster_proxy.error(),
            self.scc_kind.error(),
            self.service_account.error(),
            self.daemon_set.error(),
            self.allow_policy.error(),
            self.deny_policy.error(),
            self.pods.error(),
            self.pod_refusals.error(),
        ];
        let optional = [
            self.certificate.error(),
            self.issuer.error(),
            self.issuer_names.error(),
            self.challenges.error(),
            self.copier_settings.error(),
            self.copier.error(),
        ];
        let optional = optional.into_iter().flatten().filter(|error| error.code != Some(403));
        errors.into_iter().flatten().chain(optional).next()
    }
}
