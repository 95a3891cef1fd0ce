//! Snapshot literals for tests.
#![allow(clippy::unwrap_used, reason = "other crates' tests use it too")]

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    Decision, decide,
    manifests::{self, AgentOptions, SecurityProfile},
};
use crate::{Chain, Handshake, ProxyObject, Seen, Snapshot};

/// The time in every snapshot here.
pub const NOW: &str = "2030-01-01T12:00:00Z";

// Each file begins with its name and dates.
pub const API_PEM: &str = include_str!("testdata/api.pem");
pub const SHORT_LIVED_PEM: &str = include_str!("testdata/short-lived.pem");

/// The API serves this certificate.
pub fn served(pem: &str) -> Handshake {
    Handshake {
        host: "api.example.com".to_owned(),
        result: Ok(Chain::from_pem(pem.as_bytes()).unwrap()),
    }
}

/// An object of any kind, from its JSON.
pub fn from_json<T: DeserializeOwned>(object: Value) -> T {
    serde_json::from_value(object).unwrap()
}

pub fn found<T: DeserializeOwned>(object: Value) -> Seen<T> {
    Seen::Found(from_json(object))
}

/// The `HTTP01Proxy` with these fields in its spec, and no status.
pub fn proxy(spec: Value) -> ProxyObject {
    from_json(json!({
        "metadata": {"name": "default", "namespace": "proxy", "uid": "1234", "generation": 1},
        "spec": spec,
    }))
}

pub fn agent_options() -> AgentOptions {
    AgentOptions {
        image: "registry.example.com/http01-proxy:1".to_owned(),
        pull_policy: "IfNotPresent".to_owned(),
        pull_secrets: Vec::new(),
        security_profile: SecurityProfile::Default,
    }
}

/// A bare-metal cluster with an `HTTP01Proxy` of this spec, before anything is deployed.
pub fn undeployed(spec: Value) -> Snapshot {
    Snapshot {
        now: NOW.parse().unwrap(),
        proxy: Seen::Found(proxy(spec)),
        infrastructure: found(json!({"status": {
            "apiServerURL": "https://api.example.com:6443",
            "apiServerInternalURI": "https://api-int.example.com:6443",
            "platformStatus": {"type": "BareMetal", "baremetal": {
                "apiServerInternalIPs": ["192.0.2.1"],
                "ingressIPs": ["192.0.2.2", "2001:db8::2"],
            }},
        }})),
        cluster_proxy: Seen::Absent,
        scc_kind: Seen::Found(()),
        service_account: Seen::Absent,
        daemon_set: Seen::Absent,
        allow_policy: Seen::Absent,
        deny_policy: Seen::Absent,
        pods: Seen::Found(Vec::new()),
        pod_refusals: Seen::Found(Vec::new()),
        ..Snapshot::default()
    }
}

/// The same with three agents that have been ready for an hour.
pub fn deployed(spec: Value) -> Snapshot {
    let snapshot = undeployed(spec);
    let Decision::Deploy(plan) = decide(&snapshot) else { panic!("{:?}", decide(&snapshot)) };
    let owner = snapshot.proxy.found().unwrap();
    let mut daemon_set = manifests::daemon_set(&plan, &agent_options(), owner, &snapshot);
    daemon_set.metadata.namespace = Some("proxy".to_owned());
    daemon_set.metadata.generation = Some(1);
    daemon_set.status = Some(from_json(json!({
        "observedGeneration": 1,
        "desiredNumberScheduled": 3,
        "updatedNumberScheduled": 3,
        "numberReady": 3,
    })));
    let pods = (1..=3).map(|n| pod(n, "True", "11:00:05")).collect();
    Snapshot { daemon_set: Seen::Found(daemon_set), pods: found(pods), ..snapshot }
}

pub fn healthy() -> Snapshot {
    deployed(json!({}))
}

/// A pod that started at 11:00, whose `Ready` condition has had this status since that time of day.
pub fn pod(number: u8, ready: &str, since: &str) -> Value {
    let (started, since) = ("2030-01-01T11:00:00Z", format!("2030-01-01T{since}Z"));
    json!({
        "metadata": {"name": format!("agent-{number}"), "namespace": "proxy", "creationTimestamp": started},
        "status": {
            "hostIP": format!("192.0.2.1{number}"),
            "startTime": started,
            "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": since}],
        },
    })
}
