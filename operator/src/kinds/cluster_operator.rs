//! How one of OpenShift's own operators reports on its work.

use kube::api::ObjectMeta;
use serde::Deserialize;

use super::condition::Conditions;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterOperator {
    pub metadata: ObjectMeta,
    pub status: ClusterOperatorStatus,
}
kind!(ClusterOperator, "config.openshift.io", "v1", "ClusterOperator", "clusteroperators", Cluster);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClusterOperatorStatus {
    pub conditions: Conditions,
}
