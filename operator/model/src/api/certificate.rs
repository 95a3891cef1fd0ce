//! The part of the spec that names cert-manager's Certificate.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Deserialize, Serialize)]
pub struct CertificateReference {
    /// The Certificate's namespace.
    #[schemars(regex(pattern = r"^\s*[A-Za-z0-9-]+\s*$"))]
    pub namespace: String,

    /// The Certificate's name.
    #[schemars(regex(pattern = r"^\s*[A-Za-z0-9.-]+\s*$"))]
    pub name: String,

    /// The URL of its CA's ACME directory. While the API serves the certificate, an Issuer with
    /// another is reported. `certificate order` also knows the CA by it once the Issuer is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,

    /// The URI of the ACME account whose CAA record `certificate order` has shown. An Issuer with
    /// another account is reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
}

impl CertificateReference {
    /// As Kubernetes spells names.
    pub fn normalized(&self) -> Self {
        let [namespace, name] =
            [&self.namespace, &self.name].map(|text| text.trim().to_ascii_lowercase());
        Self { namespace, name, ..self.clone() }
    }
}
