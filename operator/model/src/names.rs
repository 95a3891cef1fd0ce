//! The names and labels of our objects. The chart's RBAC grants rights by these names.

/// Our name as a field manager and as the source of Events.
pub const FIELD_MANAGER: &str = "proxy-operator";
/// The operator's Deployment, ServiceAccount, ClusterRole and its binding, Lease and PrometheusRule.
pub const OPERATOR: &str = "http01-proxy-operator";
/// The Role and RoleBinding that let the operator read Challenges, Certificates and Issuers in the
/// Certificate's namespace. In the usual one, the chart has a Role of its own.
pub const READER_ROLE: &str = "http01-proxy-operator-challenges";
/// The Certificate that `certificate order` makes, and its Issuer.
pub const CERTIFICATE_NAME: &str = "api";

/// The admission policy, and its binding, that protect what the API serves.
pub const SAFEGUARD: &str = "http01-proxy-in-use";

pub const DAEMON_SET: &str = "cert-manager-http01-proxy";
/// The agents' ServiceAccount, and the value of their pods' [`NAME_LABEL`].
pub const AGENT: &str = "http01-proxy-agent";
pub const ALLOW_POLICY: &str = "http01-proxy-agent-allow";
pub const DENY_POLICY: &str = "http01-proxy-agent-deny-all";

pub const NAME_LABEL: &str = "app.kubernetes.io/name";
/// A cluster's own certificates include this name, unless they were made by hand.
pub const SERVICE_NAME: &str = "kubernetes.default.svc";

/// The Certificate's namespace, unless the `HTTP01Proxy` names another.
pub const fn usual_certificate_namespace(is_openshift: bool) -> &'static str {
    if is_openshift { crate::CONFIG_NAMESPACE } else { "kube-system" }
}
