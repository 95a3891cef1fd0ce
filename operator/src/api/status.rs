//! What the operator reports. Scripts and alerts match on these names, so they never change.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// `Ready`, `Degraded`, `Progressing`, `PathVerified` and `ClusterProxyVerified`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,

    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// The image that the agents are to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy_image: Option<String>,

    /// The API VIPs in use.
    #[serde(rename = "apiVIPs", skip_serializing_if = "Vec::is_empty")]
    pub api_vips: Vec<String>,

    /// The ingress VIPs in use.
    #[serde(rename = "ingressVIPs", skip_serializing_if = "Vec::is_empty")]
    pub ingress_vips: Vec<String>,

    /// The host names in use.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
}

impl Status {
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    /// A condition as we wrote it. `None` if it is absent or another operator's.
    pub fn outcome(&self, type_: Type) -> Option<Outcome> {
        let condition = self.condition(&type_.to_string())?;
        Some(Outcome {
            truth: serde_json::from_value(condition.status.as_str().into()).ok()?,
            reason: serde_json::from_value(condition.reason.as_str().into()).ok()?,
            message: condition.message.clone(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Ready,
    Degraded,
    Progressing,
    PathVerified,
    ClusterProxyVerified,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Truth {
    True,
    False,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Reason {
    AsExpected,
    Unmanaged,
    Removed,
    // Why the agents cannot be deployed.
    WrongNamespace,
    InvalidSpec,
    MalformedInfrastructure,
    UnsupportedPlatform,
    UserManagedLoadBalancer,
    MissingVIPs,
    MissingHosts,
    OverlappingVIPs,
    ForeignDaemonSet,
    APIError,
    // How the agents are.
    RollingOut,
    NoMatchingNodes,
    PodsRefused,
    ImageUnavailable,
    AgentsCrashing,
    AgentsNotReady,
    // What a request to the API VIPs met.
    NotChecked,
    ChallengePasses,
    FamilyNotRoutable,
    VIPNotHeld,
    PacketsDropped,
    NothingListens,
    WrongResponder,
    HostNotServed,
    IngressDown,
    // What a request by the cluster-wide proxy met.
    NoClusterProxy,
    ClusterProxyBypassed,
    ClusterProxyBlocks,
}

/// A condition, less its type and times.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub truth: Truth,
    pub reason: Reason,
    pub message: String,
}

impl Reason {
    pub fn outcome(self, truth: Truth, message: impl Into<String>) -> Outcome {
        Outcome { truth, reason: self, message: message.into() }
    }

    pub fn failure(self, message: impl Into<String>) -> Outcome {
        self.outcome(Truth::False, message)
    }
}

impl Outcome {
    /// The same reason and message, for another condition.
    pub fn with(&self, truth: Truth) -> Self {
        Self { truth, ..self.clone() }
    }
}

macro_rules! display_as_variant {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(self, f)
            }
        }
    )*};
}
display_as_variant!(Type, Truth, Reason);
