//! cert-manager's Issuers and Certificates.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::ResourceRequirements, jiff::Timestamp};
use kube::{ResourceExt, api::ObjectMeta};
use proxy_common::settings::HostName;
use serde::Deserialize;

use super::{cert_manager::IssuerRef, condition::Conditions, is_host};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Issuer {
    pub metadata: ObjectMeta,
    pub spec: IssuerSpec,
    pub status: IssuerStatus,
}
kind!(Issuer, "cert-manager.io", "v1", "Issuer", "issuers", Namespaced);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterIssuer {
    pub metadata: ObjectMeta,
    pub spec: IssuerSpec,
    pub status: IssuerStatus,
}
kind!(ClusterIssuer, "cert-manager.io", "v1", "ClusterIssuer", "clusterissuers", Cluster);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct IssuerSpec {
    pub acme: Option<Acme>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Acme {
    /// The URL of the CA's directory.
    pub server: String,
    pub solvers: Vec<Solver>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Solver {
    pub selector: SolverSelector,
    pub http01: Option<Http01Solver>,
}

/// Each part that is not empty must match.
#[derive(Clone, Debug, Default, Deserialize)]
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
    /// An existing Ingress to add the path to, in place of a new one.
    pub name: String,
    /// Empty means `NodePort`.
    pub service_type: String,
    pub pod_template: SolverPod,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SolverPod {
    pub metadata: ObjectMeta,
    pub spec: SolverPodSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SolverPodSpec {
    pub service_account_name: String,
    pub resources: ResourceRequirements,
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

impl IngressSolver {
    pub fn class_name(&self) -> Option<&str> {
        self.ingress_class_name.as_deref().or(self.class.as_deref())
    }
}

impl IssuerSpec {
    /// The solver that cert-manager chooses: the first of those with the most specific selector.
    pub fn solver(&self, certificate: &Certificate, host: &HostName) -> Option<&Solver> {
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
        let solvers = self.acme.as_ref()?.solvers.iter().rev();
        solvers.filter(|it| specificity(it).is_some()).max_by_key(|it| specificity(it))
    }

    /// The class of each HTTP-01 solver that names one.
    pub fn ingress_classes(&self) -> impl Iterator<Item = &str> {
        let solvers = self.acme.iter().flat_map(|acme| &acme.solvers);
        let ingresses = solvers.filter_map(|solver| solver.http01.as_ref()?.ingress.as_ref());
        ingresses.filter_map(IngressSolver::class_name)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Certificate {
    pub metadata: ObjectMeta,
    pub spec: CertificateSpec,
    pub status: CertificateStatus,
}
kind!(Certificate, "cert-manager.io", "v1", "Certificate", "certificates", Namespaced);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CertificateSpec {
    pub common_name: String,
    pub dns_names: Vec<String>,
    pub issuer_ref: IssuerRef,
    pub secret_name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CertificateStatus {
    pub conditions: Conditions,
    pub not_after: Option<Timestamp>,
    pub renewal_time: Option<Timestamp>,
}

impl Certificate {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.spec.dns_names.iter().chain([&self.spec.common_name]).filter(|name| !name.is_empty())
    }

    /// Whether it is ready, with no issuance under way and none that has failed.
    pub fn is_settled(&self) -> bool {
        let conditions = &self.status.conditions;
        conditions.get("Ready").is_some_and(|it| it.is_true())
            && conditions.get("Issuing").is_none()
    }

    pub fn is_issuing(&self) -> bool {
        self.status.conditions.get("Issuing").is_some_and(|issuing| issuing.is_true())
    }

    /// Why the last issuance failed, while cert-manager waits 1 to 32 hours to try again.
    pub fn failure(&self) -> Option<&str> {
        let issuing = self.status.conditions.get("Issuing")?;
        (!issuing.is_true()).then_some(&issuing.message)
    }
}
