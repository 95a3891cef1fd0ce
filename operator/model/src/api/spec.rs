//! What an administrator asks for.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{ResourceRequirements, Toleration};
use kube_derive::{CustomResource, KubeSchema};
use proxy_common::settings::{
    DEFAULT_INGRESS_PORT, DEFAULT_PORT, DEFAULT_SOURCE_BURST, DEFAULT_SOURCE_RATE,
    DEFAULT_TOTAL_BURST, DEFAULT_TOTAL_RATE, MAX_BUDGET, MAX_VIPS,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Account, CertificateReference, Status};

/// What the proxy should do. On OpenShift it can be empty.
#[rustfmt::skip::attributes(kube)]
#[expect(clippy::duplicated_attributes, reason = "several columns are of one type")]
#[derive(Clone, Debug, PartialEq, CustomResource, KubeSchema, Deserialize, Serialize)]
#[kube(
    crates(kube_core = "kube_core"),
    group = "http01-proxy.io",
    version = "v1alpha1",
    kind = "HTTP01Proxy",
    plural = "http01proxies",
    doc = "Serves ACME HTTP-01 challenges on port 80 of the API VIPs. There is one, named `default`, in the operator's namespace.",
    namespaced,
    status = "Status",
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "Certificate", type_ = "string", json_path = ".status.conditions[?(@.type=='CertificateCurrent')].status"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].message"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(crates(kube_core = "kube_core"), validation = Rule::new(
    "(self.mode == 'CustomDeployment') == has(self.customDeployment)"
).message("mode CustomDeployment needs customDeployment, and no other mode takes it"))]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// `CustomDeployment` takes the agent's port from `customDeployment`. Every other field
    /// works in both modes.
    #[serde(default)]
    pub mode: DeploymentMode,

    /// Required in mode `CustomDeployment`, and forbidden otherwise.
    pub custom_deployment: Option<CustomDeployment>,

    /// `Unmanaged` leaves the agents as they are, for an administrator who has taken over.
    /// `Removed` deletes them and keeps this object.
    #[serde(default)]
    pub management_state: ManagementState,

    /// The addresses whose port 80 is served. If empty, those of `Infrastructure/cluster`.
    #[serde(default, rename = "apiVIPs", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_VIPS), inner(length(max = 64)))]
    pub api_vips: Vec<String>,

    /// The API's port on those addresses, from which the operator fetches its certificate. If
    /// unset, the port in the `apiServerURL` of `Infrastructure/cluster`, or else 6443.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 1, max = 65535))]
    pub api_port: Option<u16>,

    /// Where challenges are sent. If empty, the ingress VIPs of `Infrastructure/cluster`.
    /// Account mode needs none.
    #[serde(default, rename = "ingressVIPs", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_VIPS), inner(length(max = 64)))]
    pub ingress_vips: Vec<String>,

    /// The names whose challenges are served. If empty, the name in the `apiServerURL` of
    /// `Infrastructure/cluster`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 256)))]
    pub hosts: Vec<String>,

    /// Turns on account mode: agents answer challenges themselves, for this one ACME account, and
    /// forward nothing. It takes exactly one of `thumbprint` and `issuer`.
    pub account: Option<Account>,

    /// When forwarding, the thumbprints of ACME accounts whose answers are passed on, besides those
    /// that the operator learns from Issuers in the Certificate's namespace. `any` relays every
    /// reply, so that whoever holds the name at the ingress can get its certificate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32), inner(length(max = 64)))]
    pub allowed_accounts: Vec<String>,

    /// The cert-manager Certificate of the API, whose renewal the operator then watches.
    /// `certificate order` sets it.
    pub certificate: Option<CertificateReference>,

    /// Whether the API should be serving our certificate. `certificate serve` sets it and `withdraw`
    /// removes it. While it is set, the operator warns when an API server serves another, and when
    /// a renewal changes the root.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub api_serves_certificate: bool,

    /// The ingress's plain HTTP port.
    #[serde(default = "port::<DEFAULT_INGRESS_PORT>")]
    #[schemars(with = "i32", range(min = 1, max = 65535))]
    pub ingress_port: u16,

    /// Opens each connection to the ingress with a PROXY protocol header.
    #[serde(default)]
    pub ingress_proxy_protocol: bool,

    /// `TC` uses the tc and sk_lookup hooks. `Socket` uses sk_lookup alone, for nodes where
    /// something else rewrites port 80; the flood guard then needs XDP.
    #[serde(default)]
    pub steering: Steering,

    /// Budgets of new connections, spent before the node's conntrack table sees them.
    pub flood_guard: Option<FloodGuard>,

    /// How much the agents log.
    #[serde(default)]
    pub log_level: LogLevel,

    /// Labels of the nodes that can hold an API VIP. If empty, nodes with the `control-plane`
    /// or the `master` role.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,

    /// Taints to tolerate besides those of the two control-plane roles.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,

    /// Replaces the agent's requests (5m, 16Mi) and limits (500m, 64Mi).
    pub resources: Option<ResourceRequirements>,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            mode: DeploymentMode::default(),
            custom_deployment: None,
            management_state: ManagementState::default(),
            api_vips: Vec::new(),
            api_port: None,
            ingress_vips: Vec::new(),
            hosts: Vec::new(),
            account: None,
            allowed_accounts: Vec::new(),
            certificate: None,
            api_serves_certificate: false,
            ingress_port: DEFAULT_INGRESS_PORT,
            ingress_proxy_protocol: false,
            steering: Steering::default(),
            flood_guard: None,
            log_level: LogLevel::default(),
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            resources: None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, JsonSchema, Deserialize, Serialize)]
pub enum DeploymentMode {
    #[default]
    DefaultDeployment,
    CustomDeployment,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CustomDeployment {
    /// The loopback port that the agent listens on. If it is taken, the agent picks a free one.
    #[serde(default = "port::<DEFAULT_PORT>")]
    #[schemars(with = "i32", range(min = 1024, max = 65535))]
    pub internal_port: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, JsonSchema, Deserialize, Serialize)]
pub enum ManagementState {
    #[default]
    Managed,
    Unmanaged,
    Removed,
}

// This and `LogLevel` also take the spelling of the agent's flags, which people copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, JsonSchema, Deserialize, Serialize)]
#[schemars(extend("enum" = ["TC", "Socket", "tc", "socket"]))]
pub enum Steering {
    #[default]
    #[serde(rename = "TC", alias = "tc")]
    Tc,
    #[serde(alias = "socket")]
    Socket,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, JsonSchema, Deserialize, Serialize)]
#[schemars(extend("enum" = ["Error", "Warn", "Info", "Debug", "Trace", "error", "warn", "info", "debug", "trace"]))]
pub enum LogLevel {
    #[serde(alias = "error")]
    Error,
    #[serde(alias = "warn")]
    Warn,
    #[default]
    #[serde(alias = "info")]
    Info,
    #[serde(alias = "debug")]
    Debug,
    #[serde(alias = "trace")]
    Trace,
}

#[derive(Clone, Debug, PartialEq, JsonSchema, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FloodGuard {
    /// `false` lifts these budgets and the agent's cap on connections from one source.
    pub enabled: bool,

    /// New connections a second from one source: an IPv4 address or an IPv6 /64.
    #[schemars(with = "i32", range(min = 1, max = MAX_BUDGET))]
    pub source_rate: u32,

    /// New connections at once from one source.
    #[schemars(with = "i32", range(min = 1, max = MAX_BUDGET))]
    pub source_burst: u32,

    /// New connections a second from all sources together.
    #[schemars(with = "i32", range(min = 1, max = MAX_BUDGET))]
    pub total_rate: u32,

    /// New connections at once from all sources together.
    #[schemars(with = "i32", range(min = 1, max = MAX_BUDGET))]
    pub total_burst: u32,

    /// `false` drops SYNs past a budget, where the guard would answer them with SYN cookies. It is
    /// for nodes whose firewall refuses a connection that began with a cookie.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub syn_cookies: Option<bool>,

    /// Interfaces whose driver also runs the guard, by native XDP. Many NICs reset their queues
    /// at each attach, which interrupts all their traffic whenever an agent starts or stops.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(regex(pattern = r"^\s*[^\s/:,$]{1,15}\s*$")))]
    pub xdp_interfaces: Vec<String>,
}

impl Default for FloodGuard {
    fn default() -> Self {
        Self {
            enabled: true,
            source_rate: DEFAULT_SOURCE_RATE,
            source_burst: DEFAULT_SOURCE_BURST,
            total_rate: DEFAULT_TOTAL_RATE,
            total_burst: DEFAULT_TOTAL_BURST,
            syn_cookies: None,
            xdp_interfaces: Vec::new(),
        }
    }
}

fn port<const PORT: u16>() -> u16 {
    PORT
}
