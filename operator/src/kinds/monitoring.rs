//! The Prometheus Operator's kinds.

use kube::api::ObjectMeta;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct PrometheusRule {
    pub metadata: ObjectMeta,
}
kind!(
    PrometheusRule,
    "monitoring.coreos.com",
    "v1",
    "PrometheusRule",
    "prometheusrules",
    Namespaced
);
