//! Everything that was read from the cluster or found by a probe, as plain data.

mod admin;
mod probes;
mod seen;

use k8s_openapi::{
    api::{
        apps::v1::DaemonSet,
        core::v1::{Event, Pod, ServiceAccount},
        networking::v1::NetworkPolicy,
    },
    jiff::Timestamp,
};

pub use self::{
    admin::{AdminSnapshot, CertManager, Home, Monitoring},
    probes::{
        ClusterProxyResults, DnsResult, Handshake, PathResult, PathResults, Probes, Workstation,
    },
    seen::{ApiError, Seen},
};
use crate::{
    api::ProxyObject,
    kinds::{cert_manager::Challenge, infrastructure::Infrastructure, openshift::ClusterProxy},
};

/// The controller fills all but `admin`, which needs more rights than it has. `check` fills it all.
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

    /// The Challenges of the Issuer that the spec names, if it names one.
    pub issuer_challenges: Seen<Vec<Challenge>>,

    pub admin: AdminSnapshot,
}

impl Snapshot {
    /// The first of the controller's reads that failed. The right to read Challenges is granted
    /// separately, so its absence is reported separately too.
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
            self.issuer_challenges.error().filter(|error| error.code != Some(403)),
        ];
        errors.into_iter().flatten().next()
    }
}
