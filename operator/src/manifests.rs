//! The objects that a plan comes to, as pure functions of it.

use proxy_common::settings::{ADMIN_SOCKET_VARIABLE, DEFAULT_ADMIN_PORT, DEFAULT_PORT, flag};
use serde_json::{Value, json};

use crate::{
    cli::{AgentOptions, SecurityProfile},
    cluster::{MANAGER, Query, kind},
    plan::Plan,
    text,
};

/// Upstream's name, so that two proxies cannot be deployed side by side unnoticed.
pub const DAEMON_SET: &str = "cert-manager-http01-proxy";
/// Names the ServiceAccount, and labels the pods.
pub const AGENT: &str = "http01-proxy-agent";
pub const NAME_LABEL: &str = "app.kubernetes.io/name";

const CONTROL_PLANE_ROLES: [&str; 2] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
const SOCKET_DIRECTORY: &str = "/run/http01-proxy";

/// An object that the operator owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owned {
    ServiceAccount,
    DenyAll,
    Allow,
    DaemonSet,
}

/// What the manifests depend on.
pub struct Inputs<'a> {
    pub plan: &'a Plan,
    pub agent: &'a AgentOptions,
    pub owner: &'a Value,
    pub is_openshift: bool,
}

impl Owned {
    /// In the order of creation: pods need their account.
    pub const ALL: [Self; 4] = [Self::ServiceAccount, Self::DenyAll, Self::Allow, Self::DaemonSet];

    pub fn query(self, namespace: &str) -> Query {
        let query = match self {
            Self::ServiceAccount => kind::SERVICE_ACCOUNT.named(AGENT),
            Self::DenyAll => kind::NETWORK_POLICY.named("http01-proxy-agent-deny-all"),
            Self::Allow => kind::NETWORK_POLICY.named("http01-proxy-agent-allow"),
            Self::DaemonSet => kind::DAEMON_SET.named(DAEMON_SET),
        };
        query.within(namespace)
    }

    /// The part that is ours alone, where whatever others add is drift.
    pub fn exclusive_part(self) -> Option<&'static str> {
        match self {
            Self::ServiceAccount => None,
            Self::DenyAll | Self::Allow => Some("/spec"),
            Self::DaemonSet => Some("/spec/template/spec"),
        }
    }

    pub fn manifest(self, inputs: &Inputs) -> Value {
        let (field, body) = match self {
            Self::ServiceAccount => ("automountServiceAccountToken", json!(false)),
            Self::DenyAll => ("spec", deny_all()),
            Self::Allow => ("spec", allow(inputs.plan)),
            Self::DaemonSet => ("spec", daemon_set(inputs)),
        };
        let (Query { kind, name, .. }, owner) = (self.query(""), inputs.owner);
        json!({
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "metadata": {
                "name": name,
                "labels": labels(),
                "ownerReferences": [{
                    "apiVersion": owner["apiVersion"],
                    "kind": owner["kind"],
                    "name": owner["metadata"]["name"],
                    "uid": owner["metadata"]["uid"],
                    "controller": true,
                }],
            },
            field: body,
        })
    }
}

pub fn selector() -> Value {
    json!({"matchLabels": {NAME_LABEL: AGENT}})
}

fn labels() -> Value {
    json!({
        NAME_LABEL: AGENT,
        "app.kubernetes.io/part-of": "http01-proxy",
        "app.kubernetes.io/managed-by": MANAGER,
    })
}

fn deny_all() -> Value {
    json!({"podSelector": selector(), "policyTypes": ["Ingress", "Egress"]})
}

fn allow(plan: &Plan) -> Value {
    let tcp = |port: u16| json!({"protocol": "TCP", "port": port});
    let ingress_vips = plan.ingress_vips.iter().map(|vip| {
        json!({"ipBlock": {"cidr": format!("{vip}/{}", if vip.is_ipv4() { 32 } else { 128 })}})
    });
    let mut policy = deny_all();
    policy["ingress"] = json!([{"ports": [tcp(80), tcp(DEFAULT_ADMIN_PORT)]}]);
    policy["egress"] =
        json!([{"to": Value::from_iter(ingress_vips), "ports": [tcp(plan.spec.ingress_port)]}]);
    policy
}

fn daemon_set(inputs: &Inputs) -> Value {
    json!({
        "selector": selector(),
        // An old agent goes only once its successor on the same node has proved itself.
        "updateStrategy": {
            "type": "RollingUpdate",
            "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0},
        },
        "minReadySeconds": 2,
        "revisionHistoryLimit": 3,
        "template": {"metadata": {"labels": labels()}, "spec": pod(inputs)},
    })
}

fn pod(inputs: &Inputs) -> Value {
    let spec = &inputs.plan.spec;
    let roles = CONTROL_PLANE_ROLES.map(|role| json!({"key": role, "operator": "Exists"}));
    let tolerations = roles.iter().cloned().chain(spec.tolerations.iter().map(|own| json!(own)));
    let mut pod = json!({
        "hostNetwork": true,
        "serviceAccountName": AGENT,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "priorityClassName": "system-cluster-critical",
        "terminationGracePeriodSeconds": 15,
        "tolerations": Value::from_iter(tolerations),
        "containers": [container(inputs)],
        "volumes": [{"name": "admin", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}],
    });
    if spec.node_selector.is_empty() {
        let either_role = roles.map(|role| json!({"matchExpressions": [role]}));
        pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
            json!({"nodeSelectorTerms": either_role});
    } else {
        pod["nodeSelector"] = json!(spec.node_selector);
    }
    let secrets = &inputs.agent.pull_secrets;
    if !secrets.is_empty() {
        pod["imagePullSecrets"] = secrets.iter().map(|name| json!({"name": name})).collect();
    }
    pod
}

/// It declares no ports, which would keep a surging pod off its node. Its probes ask a socket in
/// the pod's own volume, because the old pod would answer on any port of the host.
fn container(inputs: &Inputs) -> Value {
    let probe = |period: u32, failures: u32| {
        json!({
            "exec": {"command": ["proxy-agent", "status"]},
            "periodSeconds": period,
            "failureThreshold": failures,
            "timeoutSeconds": 5,
        })
    };
    let resources = inputs.plan.spec.resources.as_ref().map(|own| json!(own));
    json!({
        "name": "agent",
        "image": inputs.agent.image,
        "imagePullPolicy": inputs.agent.pull_policy,
        "command": ["proxy-agent", "run"],
        "args": arguments(inputs.plan),
        "env": [
            {"name": "NODE_IP", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "status.hostIP"}}},
            {"name": ADMIN_SOCKET_VARIABLE, "value": format!("{SOCKET_DIRECTORY}/admin.sock")},
        ],
        "volumeMounts": [{"name": "admin", "mountPath": SOCKET_DIRECTORY}],
        "startupProbe": probe(1, 60),
        "readinessProbe": probe(10, 3),
        "livenessProbe": probe(60, 3),
        "resources": resources.unwrap_or_else(|| json!({
            "requests": {"cpu": "5m", "memory": "16Mi"},
            "limits": {"cpu": "500m", "memory": "64Mi"},
        })),
        "securityContext": security_context(inputs),
        // So that the reason for a crash can be shown in the status.
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

fn security_context(inputs: &Inputs) -> Value {
    let seccomp = match inputs.agent.security_profile {
        SecurityProfile::Default => "RuntimeDefault",
        SecurityProfile::SeccompUnconfined => "Unconfined",
        SecurityProfile::Privileged => {
            return json!({"privileged": true, "runAsUser": 0, "readOnlyRootFilesystem": true});
        }
    };
    let mut context = json!({
        "runAsNonRoot": true,
        "runAsUser": 65532,
        "runAsGroup": 65532,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"], "add": ["BPF", "NET_ADMIN", "PERFMON"]},
        "seccompProfile": {"type": seccomp},
    });
    if inputs.is_openshift {
        // SELinux denies bpf() to container_t.
        context["seLinuxOptions"] = json!({"type": "spc_t"});
    }
    context
}

fn arguments(plan: &Plan) -> Vec<String> {
    let spec = &plan.spec;
    let port = spec.custom_deployment.as_ref().map_or(DEFAULT_PORT, |custom| custom.internal_port);
    let guard = spec.flood_guard.clone().unwrap_or_default();
    let word = |variant: Value| crate::cluster::string(&variant).to_lowercase();
    let settings = [
        (flag::API_VIP, text::strings(&plan.api_vips).join(",")),
        (flag::INGRESS_VIP, text::strings(&plan.ingress_vips).join(",")),
        (flag::HOST, text::strings(&plan.hosts).join(",")),
        (flag::PORT, port.to_string()),
        (flag::INGRESS_PORT, spec.ingress_port.to_string()),
        (flag::STEERING, word(json!(spec.steering))),
        (flag::ADMIN_ADDRESS, format!("[$(NODE_IP)]:{DEFAULT_ADMIN_PORT}")),
        (flag::LOG_LEVEL, word(json!(spec.log_level))),
        (flag::FLOOD_GUARD, if guard.enabled { "on" } else { "off" }.to_owned()),
        (flag::SOURCE_RATE, guard.source_rate.to_string()),
        (flag::SOURCE_BURST, guard.source_burst.to_string()),
        (flag::TOTAL_RATE, guard.total_rate.to_string()),
        (flag::TOTAL_BURST, guard.total_burst.to_string()),
    ];
    let xdp = guard.xdp_interfaces.iter().map(|name| (flag::XDP_INTERFACE, name.trim().to_owned()));
    let valued = settings.into_iter().chain(xdp).map(|(flag, value)| format!("--{flag}={value}"));
    let switch = spec.ingress_proxy_protocol.then(|| format!("--{}", flag::INGRESS_PROXY_PROTOCOL));
    valued.chain(switch).collect()
}
