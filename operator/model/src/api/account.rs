//! Account mode's part of the spec and of the status.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube_derive::KubeSchema;
use proxy_common::settings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, KubeSchema, Deserialize, Serialize)]
#[x_kube(crates(kube_core = "kube_core"), validation = Rule::new(
    "has(self.thumbprint) != has(self.issuer)"
).message("give exactly one of thumbprint and issuer"))]
pub struct Account {
    /// The thumbprint of the account's public key (RFC 7638): 43 base64url characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thumbprint: Option<String>,

    /// A cert-manager Issuer. The operator learns the thumbprint from its newest HTTP-01
    /// Challenge, and reads no Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<IssuerReference>,
}

// People name a ClusterIssuer by `kind`, or by leaving out the namespace. The schema admits both
// so that this rule can tell them why that is refused.
#[derive(Clone, Debug, Default, PartialEq, KubeSchema, Deserialize, Serialize)]
#[x_kube(crates(kube_core = "kube_core"), validation = Rule::new(
    "has(self.__namespace__) && size(self.__namespace__) > 0 && (!has(self.kind) || self.kind == 'Issuer')"
).message("name an Issuer and its namespace: a ClusterIssuer cannot be used, because every namespace can order certificates with its account"))]
pub struct IssuerReference {
    /// The Issuer's namespace, which must be given.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,

    /// The Issuer's name.
    pub name: String,

    /// Only `Issuer`. With a ClusterIssuer, every namespace could get the API's certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AccountStatus {
    /// The account's thumbprint. It is absent until the Issuer's first Challenge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thumbprint: Option<String>,

    /// The Issuer that the thumbprint is learnt from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<IssuerName>,

    /// When the newest Challenge that has been seen was created. Older ones are ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub challenge_time: Option<Time>,

    /// The Challenges that have been seen with that time, which is in whole seconds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub challenges: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Deserialize, Serialize)]
pub struct IssuerName {
    /// The Issuer's namespace.
    pub namespace: String,
    /// The Issuer's name.
    pub name: String,
}

impl AccountStatus {
    /// The account as agents are given it.
    pub fn account(&self) -> settings::Account {
        let thumbprint = self.thumbprint.as_ref().and_then(|text| text.parse().ok());
        thumbprint.map_or(settings::Account::Pending, settings::Account::Known)
    }
}

impl IssuerReference {
    /// The Issuer as Kubernetes spells it, or why no Issuer can have this name.
    pub fn parse(&self) -> Result<IssuerName, String> {
        let clean = |text: &str, punctuation: &str| {
            let name = text.trim().to_ascii_lowercase();
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
            if name.is_empty() || !name.chars().all(is_allowed) {
                return Err(format!("{text:?} is not a name that Kubernetes allows"));
            }
            Ok(name)
        };
        Ok(IssuerName { namespace: clean(&self.namespace, "-")?, name: clean(&self.name, "-.")? })
    }
}

impl fmt::Display for IssuerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
