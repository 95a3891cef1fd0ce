//! The `HTTP01Proxy` API. Its doc comments become `kubectl explain` and the API reference.

mod spec;
mod status;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use spec::{HTTP01Proxy, ManagementState, Spec};
pub use status::{Outcome, Reason, Status, Truth, Type};

pub const DEFAULT_GROUP: &str = "operator.openshift.io";
pub const KIND: &str = "HTTP01Proxy";
pub const PLURAL: &str = "http01proxies";
pub const VERSION: &str = "v1alpha1";

/// The definition, in a group of the administrator's choice.
pub fn definition(group: &str) -> CustomResourceDefinition {
    let mut definition = HTTP01Proxy::crd();
    definition.metadata.name = Some(format!("{PLURAL}.{group}"));
    definition.spec.group = group.to_owned();
    definition
}
