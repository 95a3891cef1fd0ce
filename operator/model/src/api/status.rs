//! What the operator reports. Scripts and alerts match on these names, so they never change.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::AccountStatus;

/// What the operator last observed.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// `Ready`, `Degraded`, `Progressing`, `PathVerified`, `ClusterProxyVerified` and
    /// `CertificateCurrent`. With `spec.certificate`, also `RenewalHealthy` and `CertificateServed`.
    /// After `certificate serve` on kubeadm, also `CopierReady`.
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

    /// The ACME account that the agents answer for. It is absent while they forward.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<AccountStatus>,

    /// When forwarding, the account of each Issuer that has had a Challenge for one of the hosts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub learned_accounts: Vec<AccountStatus>,

    /// The root that the API's clients must trust. It is absent unless `apiServesCertificate` is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate_root: Option<CertificateRoot>,
}

#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CertificateRoot {
    /// Who issued the top of the chain that the API serves.
    pub issuer: String,

    /// The issuer before the last change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,

    /// When the operator last saw the issuer change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_time: Option<Time>,
}

impl Status {
    pub fn thumbprint(&self) -> Option<&str> {
        self.account.as_ref()?.thumbprint.as_deref()
    }

    /// What is known of accounts, in either mode.
    pub fn accounts(&self) -> impl Iterator<Item = &AccountStatus> {
        self.account.iter().chain(&self.learned_accounts)
    }

    pub fn condition(&self, type_: ConditionType) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_.parse() == Ok(type_))
    }

    /// `None` if the condition is absent, or has a reason that this version does not know.
    pub fn state(&self, type_: ConditionType) -> Option<(Truth, Reason)> {
        let condition = self.condition(type_)?;
        Some((condition.status.parse().ok()?, condition.reason.parse().ok()?))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString)]
pub enum ConditionType {
    Ready,
    Degraded,
    Progressing,
    PathVerified,
    ClusterProxyVerified,
    CertificateCurrent,
    RenewalHealthy,
    CertificateServed,
    CopierReady,
}

impl ConditionType {
    /// The condition's status for a verdict's truth, or the reverse. Two are true when not all is well.
    pub fn translate(self, truth: Truth) -> Truth {
        match (self, truth) {
            (Self::Degraded | Self::Progressing, Truth::True) => Truth::False,
            (Self::Degraded | Self::Progressing, Truth::False) => Truth::True,
            _ => truth,
        }
    }
}

/// A condition's `status`.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString)]
pub enum Truth {
    True,
    False,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString)]
pub enum Reason {
    AsExpected,
    Unmanaged,
    Removed,
    // Why the spec cannot be put into effect.
    InvalidSpec,
    MalformedInfrastructure,
    UnsupportedPlatform,
    UserManagedLoadBalancer,
    MissingVIPs,
    MissingHosts,
    OverlappingVIPs,
    ForeignDaemonSet,
    MigrationPending,
    APIError,
    ConflictingManager,
    // Why the account of an Issuer is not known.
    WaitingForChallenge,
    ChallengesForbidden,
    CertManagerMissing,
    ClusterIssuerUsed,
    // The state of the agents.
    RollingOut,
    RolloutStuck,
    NoMatchingNodes,
    PodsRefused,
    ImageUnavailable,
    AgentsCrashing,
    AgentsNotReady,
    // The result of a request to the API VIPs.
    NotChecked,
    ChallengePasses,
    FamilyNotRoutable,
    AgentBusy,
    VIPNotHeld,
    PacketsDropped,
    NothingListens,
    WrongResponder,
    HostNotServed,
    IngressDown,
    // The result of a request through the cluster-wide proxy.
    NoClusterProxy,
    ClusterProxyBypassed,
    ClusterProxyBlocks,
    // The certificate that the API serves.
    CertificateValid,
    RenewalOverdue,
    CertificateExpired,
    HandshakeFailed,
    // A renewal that is under way.
    ChallengeFailed,
    ChallengeStuck,
    // What cert-manager says of the Certificate.
    RenewalScheduled,
    Issuing,
    CertificatesForbidden,
    CertificateMissing,
    IssuerMissing,
    IssuerNotReady,
    OrderFailed,
    IssuanceStuck,
    RenewalNotStarted,
    RenewalDisabled,
    // What has changed since `certificate order`.
    SecretMissing,
    IssuerChanged,
    AccountChanged,
    // Whether the API servers have the Certificate's current certificate.
    ServedEverywhere,
    AwaitingReload,
    OtherCertificateServed,
    // The state of the copier on kubeadm.
    CopierNotReady,
    CopierNotKept,
    // The rest are the commands' own, and appear in no status.
    /// A command will not go on, or a check has failed.
    Failed,
    /// Renewal works today, but something could stop it or hide that it has stopped.
    AtRisk,
    /// The user lacks a right.
    Forbidden,
    /// It may pass by itself, as when an API server restarts.
    APIUnavailable,
    /// The API's certificates cannot be seen from this machine.
    OutOfReach,
}
