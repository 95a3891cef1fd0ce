//! A CustomResourceDefinition, of which we need to know only whose it is.

use kube_core::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Definition {
    pub metadata: ObjectMeta,
    spec: Value,
}
kind!(
    Definition as "CustomResourceDefinition",
    "customresourcedefinitions",
    "apiextensions.k8s.io",
    Cluster
);

impl Definition {
    /// Labels and annotations depend on how it was installed, so this goes by a field that each of
    /// our releases has. The chart asks the same.
    pub fn is_ours(&self) -> bool {
        const FIELD: &str = "/schema/openAPIV3Schema/properties/spec/properties/floodGuard";
        let mut versions = self.spec["versions"].as_array().into_iter().flatten();
        versions.any(|version| version.pointer(FIELD).is_some())
    }
}
