//! cert-manager's kinds.

use kube_core::ObjectMeta;
use proxy_common::settings::{HostName, Thumbprint};
use serde::Deserialize;

use super::is_host;
use crate::IssuerName;

/// On the pod, the Service and the Ingress that cert-manager creates to solve a challenge.
pub const SOLVER_LABEL: &str = "acme.cert-manager.io/http01-solver";
/// Where that pod listens.
pub const SOLVER_PORT: i32 = 8089;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Challenge {
    pub metadata: ObjectMeta,
    pub spec: ChallengeSpec,
    pub status: ChallengeStatus,
}
kind!(Challenge, "challenges", "acme.cert-manager.io", Namespaced);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChallengeSpec {
    /// "HTTP-01" or "DNS-01".
    #[serde(rename = "type")]
    pub type_: String,
    pub dns_name: String,
    pub issuer_ref: IssuerRef,
    pub token: String,
    /// For HTTP-01, the answer that the CA expects: `TOKEN.THUMBPRINT`.
    pub key: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ChallengeStatus {
    /// Empty until cert-manager has begun on the Challenge.
    pub state: String,
    pub reason: String,
    /// It has one of cert-manager's slots, and keeps others for its name waiting.
    pub processing: bool,
    /// Its solver has been created.
    pub presented: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct IssuerRef {
    pub name: String,
    /// Empty means `Issuer`.
    pub kind: String,
    /// Empty means `cert-manager.io`.
    pub group: String,
}

impl IssuerRef {
    /// Whether this is an Issuer in the object's own namespace, and not a ClusterIssuer or
    /// another project's issuer.
    pub fn is_issuer(&self) -> bool {
        matches!(&*self.kind, "" | "Issuer") && matches!(&*self.group, "" | "cert-manager.io")
    }

    pub fn is_issuer_named(&self, name: &str) -> bool {
        self.is_issuer() && self.name == name
    }

    pub fn is_cluster_issuer(&self) -> bool {
        self.kind == "ClusterIssuer" && matches!(&*self.group, "" | "cert-manager.io")
    }
}

impl Challenge {
    pub fn is_from(&self, issuer: &IssuerName) -> bool {
        self.metadata.namespace.as_ref() == Some(&issuer.namespace)
            && self.spec.issuer_ref.is_issuer()
            && self.spec.issuer_ref.name == issuer.name
    }

    pub fn is_for(&self, hosts: &[HostName]) -> bool {
        hosts.iter().any(|host| is_host(&self.spec.dns_name, host))
    }

    /// The ACME account that has ordered, which only an HTTP-01 Challenge shows.
    pub fn account(&self) -> Option<Thumbprint> {
        let spec = Some(&self.spec).filter(|spec| spec.type_ == "HTTP-01")?;
        Thumbprint::of_key_authorization(&spec.token, &spec.key)
    }

    pub fn is_open(&self) -> bool {
        self.status.state != "valid" && !self.has_failed()
    }

    pub fn has_failed(&self) -> bool {
        matches!(&*self.status.state, "invalid" | "errored" | "expired")
    }
}
