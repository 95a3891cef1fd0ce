//! An `HTTP01Proxy` as the API returns it, in whichever group it was installed.

use k8s_openapi::api::core::v1::ObjectReference;
use kube_core::{ApiResource, GroupVersionKind, ObjectMeta};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{CertificateReference, IssuerName, KIND, PLURAL, Spec, Status, VERSION};

/// Reading one never fails on its content, which an older or a newer CRD may have admitted.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyObject {
    pub api_version: String,
    pub metadata: ObjectMeta,
    /// The error says why the spec cannot be read.
    #[serde(default = "missing_spec", deserialize_with = "spec_or_error", serialize_with = "spec")]
    pub spec: Result<Spec, String>,
    #[serde(default, deserialize_with = "status_or_empty")]
    pub status: Status,
}

impl ProxyObject {
    /// One that is not stored yet, and so has no group.
    pub fn new(spec: Spec) -> Self {
        let (api_version, metadata, status) = Default::default();
        Self { api_version, metadata, spec: Ok(spec), status }
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// The Issuer that the spec names, if it names a valid one.
    pub fn issuer(&self) -> Option<IssuerName> {
        self.spec.as_ref().ok()?.account.as_ref()?.issuer.as_ref()?.parse().ok()
    }

    /// The Certificate that the spec names, if it names one.
    pub fn certificate(&self) -> Option<CertificateReference> {
        Some(self.spec.as_ref().ok()?.certificate.as_ref()?.normalized())
    }

    pub fn api_serves_certificate(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.api_serves_certificate)
    }

    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some(self.api_version.clone()),
            kind: Some(KIND.to_owned()),
            namespace: self.metadata.namespace.clone(),
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
            ..ObjectReference::default()
        }
    }
}

/// Where the API serves the kind.
pub fn resource(group: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, VERSION, KIND), PLURAL)
}

fn missing_spec() -> Result<Spec, String> {
    Err("it is missing".to_owned())
}

fn spec_or_error<'de, D: Deserializer<'de>>(input: D) -> Result<Result<Spec, String>, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(input)?).map_err(|error| error.to_string()))
}

fn spec<S: Serializer>(spec: &Result<Spec, String>, output: S) -> Result<S::Ok, S::Error> {
    spec.as_ref().ok().serialize(output)
}

fn status_or_empty<'de, D: Deserializer<'de>>(input: D) -> Result<Status, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(input)?).unwrap_or_default())
}

crate::dynamic_kind!(ProxyObject, metadata_only: false);
