//! cert-manager's Issuers and Certificates.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::SecretKeySelector};
use kube_core::{ObjectMeta, ResourceExt};
use proxy_common::settings::HostName;
use serde::Deserialize;
use serde_json::Value;

use super::{Condition, Conditions, IssuerRef, is_host};
use crate::{Chain, sanitized};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Issuer {
    pub metadata: ObjectMeta,
    pub spec: IssuerSpec,
    pub status: IssuerStatus,
}
kind!(Issuer, "issuers", "cert-manager.io", Namespaced);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterIssuer {
    pub metadata: ObjectMeta,
    pub spec: IssuerSpec,
    pub status: IssuerStatus,
}
kind!(ClusterIssuer, "clusterissuers", "cert-manager.io", Cluster);

impl From<ClusterIssuer> for Issuer {
    fn from(ClusterIssuer { metadata, spec, status }: ClusterIssuer) -> Self {
        Self { metadata, spec, status }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct IssuerSpec {
    pub acme: Option<Acme>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Acme {
    /// The URL of the CA's directory.
    pub server: String,
    pub ca_bundle: Option<ByteString>,
    pub email: Option<String>,
    pub preferred_chain: Option<String>,
    pub private_key_secret_ref: SecretKeySelector,
    pub external_account_binding: Option<Value>,
    /// Each is a [`Solver`]. The list is written whole, so no field of an item may be lost.
    pub solvers: Vec<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Solver {
    pub selector: SolverSelector,
    pub http01: Option<Http01Solver>,
}

/// Each part that is not empty must match.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SolverSelector {
    pub dns_names: Vec<String>,
    pub dns_zones: Vec<String>,
    pub match_labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Http01Solver {
    pub ingress: Option<IngressSolver>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressSolver {
    pub ingress_class_name: Option<String>,
    /// The older field, which becomes an annotation on the Ingress.
    pub class: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct IssuerStatus {
    pub conditions: Conditions,
    pub acme: AcmeAccount,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AcmeAccount {
    pub uri: String,
}

impl Solver {
    pub fn ingress(&self) -> Option<&IngressSolver> {
        self.http01.as_ref()?.ingress.as_ref()
    }
}

impl IngressSolver {
    pub fn class_name(&self) -> Option<&str> {
        self.ingress_class_name.as_deref().or(self.class.as_deref())
    }
}

impl IssuerSpec {
    /// Each solver, with its place in the list.
    pub fn solvers(&self) -> impl DoubleEndedIterator<Item = (usize, Solver)> {
        let all = self.acme.as_ref().map_or(&[][..], |acme| &acme.solvers).iter().enumerate();
        all.filter_map(|(index, solver)| Some((index, Solver::deserialize(solver).ok()?)))
    }

    /// The solver that cert-manager chooses: the first of those with the most specific selector.
    pub fn solver(&self, certificate: &Certificate, host: &HostName) -> Option<Solver> {
        let specificity = |solver: &Solver| {
            let SolverSelector { dns_names, dns_zones, match_labels } = &solver.selector;
            let is_named = dns_names.iter().any(|name| is_host(name, host));
            let holds_host = |zone: &&String| {
                is_host(zone, host) || host.as_str().ends_with(&format!(".{zone}"))
            };
            let zone = dns_zones.iter().filter(holds_host).map(String::len).max();
            let matches = (is_named || dns_names.is_empty())
                && (zone.is_some() || dns_zones.is_empty())
                && match_labels
                    .iter()
                    .all(|(key, value)| certificate.labels().get(key) == Some(value));
            matches.then_some((is_named, zone, match_labels.len()))
        };
        let solvers = self.solvers().rev();
        let matching = solvers.filter_map(|(_, solver)| Some((specificity(&solver)?, solver)));
        matching.max_by_key(|(specificity, _)| *specificity).map(|(_, solver)| solver)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Certificate {
    pub metadata: ObjectMeta,
    pub spec: CertificateSpec,
    pub status: CertificateStatus,
}
kind!(Certificate, "certificates", "cert-manager.io", Namespaced);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CertificateSpec {
    pub common_name: String,
    pub dns_names: Vec<String>,
    pub issuer_ref: IssuerRef,
    pub renewal: RenewalRules,
    pub secret_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RenewalRules {
    /// From cert-manager 1.21, "Disabled" turns renewal off.
    pub policy: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CertificateStatus {
    pub conditions: Conditions,
    /// Only a success removes it.
    pub last_failure_time: Option<Timestamp>,
    pub not_after: Option<Timestamp>,
    pub renewal_time: Option<Timestamp>,
}

impl Certificate {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.spec.dns_names.iter().chain([&self.spec.common_name]).filter(|name| !name.is_empty())
    }

    /// Such as "Issuer openshift-config/api".
    pub fn issuer_title(&self) -> String {
        let IssuerRef { name, kind, .. } = &self.spec.issuer_ref;
        sanitized(&match self.spec.issuer_ref.is_issuer() {
            true => format!("Issuer {}/{name}", self.namespace().unwrap_or_default()),
            false => format!("{kind} {name}"),
        })
    }

    /// Whether it is ready, with no issuance under way and none that has failed.
    pub fn is_settled(&self) -> bool {
        let ready = self.status.conditions.current("Ready", &self.metadata);
        ready.is_some_and(Condition::is_true) && !self.is_issuing() && self.failure().is_none()
    }

    pub fn is_issuing(&self) -> bool {
        self.status.conditions.is_true("Issuing")
    }

    /// The conditions that have cert-manager issue at once, as `cmctl renew` writes them.
    pub fn renewal(&self, now: Timestamp) -> Vec<Condition> {
        let mut conditions = self.status.conditions.0.clone();
        if !self.is_issuing() {
            conditions.retain(|condition| condition.type_ != "Issuing");
            conditions.push(Condition {
                type_: "Issuing".into(),
                status: "True".into(),
                reason: "ManuallyTriggered".into(),
                message: "proxy-operator asked for a new certificate".into(),
                last_transition_time: Some(now),
                observed_generation: self.metadata.generation,
            });
        }
        conditions
    }

    /// Whether it names one of these hosts, and not by a wildcard.
    pub fn is_for(&self, hosts: &[HostName]) -> bool {
        self.names().any(|name| hosts.iter().any(|host| is_host(name, host)))
    }

    /// Whether this is the certificate that it now has. The status tells only by its end.
    pub fn has(&self, chain: &Chain) -> bool {
        self.status.not_after == Some(chain.not_after())
    }

    /// Why the last issuance failed, while cert-manager waits 1 to 32 hours to try again.
    pub fn failure(&self) -> Option<&str> {
        let issuing = self.status.conditions.get("Issuing")?;
        // With server-side apply, cert-manager leaves the condition false after a success too.
        (!issuing.is_true() && issuing.reason != "Issued").then_some(&issuing.message)
    }
}
