//! What cert-manager makes for each issuance: a CertificateRequest, and from that an Order.

use kube_core::{ObjectMeta, ResourceExt};
use serde::Deserialize;

use super::{Certificate, Conditions};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CertificateRequest {
    pub metadata: ObjectMeta,
    pub status: RequestStatus,
}
kind!(CertificateRequest, "certificaterequests", "cert-manager.io", Namespaced);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct RequestStatus {
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AcmeOrder {
    pub metadata: ObjectMeta,
    pub status: OrderStatus,
}
kind!(AcmeOrder as "Order", "orders", "acme.cert-manager.io", Namespaced);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct OrderStatus {
    pub authorizations: Vec<Authorization>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Authorization {
    /// The name that it is for.
    pub identifier: String,
    /// "valid" if the CA reused an earlier validation, and so asked for no challenge.
    pub initial_state: String,
}

impl CertificateRequest {
    pub fn awaits_approval(&self) -> bool {
        ["Approved", "Denied"].iter().all(|type_| self.status.conditions.get(type_).is_none())
    }
}

impl Certificate {
    /// Of these CertificateRequests or Orders, the newest that was made for this Certificate.
    pub fn newest<'a, K: ResourceExt>(&self, objects: &'a [K]) -> Option<&'a K> {
        let annotated = |object: &K, key: &str| object.annotations().get(key).cloned();
        let is_ours = |object: &&K| {
            object.namespace() == self.namespace()
                && annotated(object, "cert-manager.io/certificate-name") == self.metadata.name
        };
        // Times are in whole seconds, so the revision decides between two of the same second.
        let age = |object: &&K| {
            let revision = annotated(object, "cert-manager.io/certificate-revision");
            (object.creation_timestamp(), revision.and_then(|number| number.parse::<u64>().ok()))
        };
        objects.iter().filter(is_ours).max_by_key(age)
    }
}
