//! cert-manager's Issuers and Certificates.

use kube::api::ObjectMeta;
use serde::Deserialize;

use super::{cert_manager::IssuerRef, condition::Conditions};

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
    pub http01: Option<Http01Solver>,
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

impl IssuerSpec {
    /// The class of each HTTP-01 solver that names one.
    pub fn ingress_classes(&self) -> impl Iterator<Item = &str> {
        let solvers = self.acme.iter().flat_map(|acme| &acme.solvers);
        let ingresses = solvers.filter_map(|solver| solver.http01.as_ref()?.ingress.as_ref());
        ingresses.filter_map(|it| it.ingress_class_name.as_deref().or(it.class.as_deref()))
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
#[serde(default)]
pub struct CertificateStatus {
    pub conditions: Conditions,
}

impl Certificate {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.spec.dns_names.iter().chain([&self.spec.common_name]).filter(|name| !name.is_empty())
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
