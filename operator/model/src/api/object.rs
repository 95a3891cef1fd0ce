//! An `HTTP01Proxy` as the API returns it.

use k8s_openapi::NamespaceResourceScope;
use kube_core::ObjectMeta;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::{
    API_VERSION, CertificateReference, GROUP, IssuerName, KIND, PLURAL, Spec, Status, VERSION,
};

/// Reading one never fails on its content, so that the status can say what is wrong with it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProxyObject {
    pub metadata: ObjectMeta,
    /// The error says why the spec cannot be read.
    #[serde(default = "missing_spec", deserialize_with = "spec_or_error", serialize_with = "spec")]
    pub spec: Result<Spec, String>,
    #[serde(default, deserialize_with = "status_or_empty")]
    pub status: Status,
}

impl ProxyObject {
    pub fn new(spec: Spec) -> Self {
        Self { metadata: ObjectMeta::default(), spec: Ok(spec), status: Status::default() }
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

    pub fn forwards(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.account.is_none())
    }

    pub fn api_serves_certificate(&self) -> bool {
        self.spec.as_ref().is_ok_and(|spec| spec.api_serves_certificate)
    }
}

impl k8s_openapi::Resource for ProxyObject {
    const API_VERSION: &'static str = API_VERSION;
    const GROUP: &'static str = GROUP;
    const KIND: &'static str = KIND;
    const VERSION: &'static str = VERSION;
    const URL_PATH_SEGMENT: &'static str = PLURAL;
    type Scope = NamespaceResourceScope;
}

impl k8s_openapi::Metadata for ProxyObject {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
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
