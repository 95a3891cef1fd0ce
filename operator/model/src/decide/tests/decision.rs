//! Which input deploys the agents, which removes them, and which leaves them running.

use serde_json::{Value, json};

use super::api_error;
use crate::{
    Decision, Problem, Seen, Snapshot,
    decide::{
        decide,
        testing::{found, healthy, undeployed},
    },
    list,
};

/// As in "Remove OverlappingVIPs", or "Deploy" with the hosts and the API VIPs.
fn outcome(snapshot: &Snapshot) -> String {
    match decide(snapshot) {
        Decision::Deploy(plan) => {
            format!("Deploy {} {}", list(plan.settings.hosts), list(plan.settings.api_vips))
        }
        Decision::Remove(problem) => format!("Remove {}", problem.reason),
        Decision::LeaveRunning(problem) => format!("LeaveRunning {}", problem.reason),
    }
}

fn problem(spec: Value) -> Problem {
    match decide(&undeployed(spec)) {
        Decision::LeaveRunning(problem) => problem,
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_spec_has_its_decision() {
    let account = json!({"thumbprint": "a".repeat(43)});
    for (spec, expected) in [
        (json!({}), "Deploy api.example.com 192.0.2.1"),
        (
            json!({"hosts": [" K8s.Example.com.", "k8s.example.com"]}),
            "Deploy k8s.example.com 192.0.2.1",
        ),
        (
            json!({"apiVIPs": ["[2001:DB8::1]", "2001:db8:0::1"]}),
            "Deploy api.example.com 2001:db8::1",
        ),
        (json!({"apiVIPs": ["2001:0DB8:0::2"]}), "Remove OverlappingVIPs"),
        (json!({"apiVIPs": ["::ffff:192.0.2.2"]}), "Remove OverlappingVIPs"),
        (json!({"apiVIPs": ["192.0.2.2"], "account": account}), "Remove OverlappingVIPs"),
        (json!({"apiVIPs": ["192.0.2.2"], "hosts": ["*"]}), "LeaveRunning InvalidSpec"),
        (json!({"mode": "FromANewerRelease"}), "LeaveRunning InvalidSpec"),
        (json!({"managementState": "Removed", "hosts": ["*"]}), "Remove Removed"),
        (json!({"managementState": "Unmanaged"}), "LeaveRunning Unmanaged"),
    ] {
        assert_eq!(outcome(&undeployed(spec.clone())), expected, "{spec}");
    }
}

#[test]
fn a_typing_mistake_names_its_field_and_says_what_to_type() {
    let xdp = |name: &str| json!({"floodGuard": {"xdpInterfaces": [name]}});
    for (spec, fix) in [
        (
            json!({"hosts": ["https://API.example.com:6443"]}),
            "spec.hosts: write \"api.example.com\" in",
        ),
        (json!({"hosts": ["api.example.com:6443"]}), "spec.hosts: write \"api.example.com\" in"),
        (json!({"ingressVIPs": ["192.0.2.2/24"]}), "leave out the prefix length"),
        (xdp("eth\u{7}0"), "xdpInterfaces: \"eth\\u{7}0\" is not an interface's name"),
        (xdp("ééééééééé"), "1 to 15 bytes"),
        (json!({"account": {"thumbprint": "pending"}}), "spec.account.thumbprint: this is not"),
        (json!({"account": {"issuer": {"namespace": "a/b", "name": "c"}}}), "spec.account.issuer"),
        (json!({"account": {}}), "exactly one of"),
    ] {
        let problem = problem(spec);
        assert!(problem.fix.contains(fix), "{problem:?}");
    }
}

#[test]
fn only_a_platform_that_rules_the_agents_out_removes_them() {
    let vsphere = |block: Value| {
        json!({
            "apiServerURL": "https://api.example.com",
            "platformStatus": {"type": "VSphere", "vsphere": block, "baremetal": "is not read"},
        })
    };
    let both = json!({"apiServerInternalIPs": ["2001:DB8::1"], "apiServerInternalIP": "192.0.2.9", "ingressIP": "192.0.2.2"});
    let single = json!({"apiServerInternalIPs": [], "apiServerInternalIP": "192.0.2.9", "ingressIP": "192.0.2.2"});
    let mut nameless = vsphere(single.clone());
    nameless["apiServerURL"] = Value::Null;
    let malformed = "LeaveRunning MalformedInfrastructure";
    for (status, expected) in [
        (vsphere(both), "Deploy api.example.com 2001:db8::1"),
        (vsphere(single), "Deploy api.example.com 192.0.2.9"),
        (vsphere(json!(null)), "Remove MissingVIPs"),
        (vsphere(json!({"apiServerInternalIP": ""})), "Remove MissingVIPs"),
        (
            vsphere(json!({"loadBalancer": {"type": "UserManaged"}})),
            "Remove UserManagedLoadBalancer",
        ),
        (json!({"platform": "AWS"}), "Remove UnsupportedPlatform"),
        (nameless, "LeaveRunning MissingHosts"),
        (vsphere(json!("text")), malformed),
        (vsphere(json!({"apiServerInternalIPs": "192.0.2.1"})), malformed),
        (vsphere(json!({"apiServerInternalIPs": ["192.0.2"]})), malformed),
        (vsphere(json!({"apiServerInternalIP": 7})), malformed),
        (json!(null), malformed),
    ] {
        let snapshot = Snapshot { infrastructure: found(json!({"status": status})), ..healthy() };
        assert_eq!(outcome(&snapshot), expected, "{status}");
    }
}

#[test]
fn what_cannot_be_read_removes_nothing() {
    for (infrastructure, reason) in [
        (Seen::Absent, "MissingVIPs"),
        (Seen::KindNotServed, "MissingVIPs"),
        (Seen::Forbidden(api_error(403)), "APIError"),
        (Seen::Failed(api_error(500)), "APIError"),
    ] {
        assert_eq!(
            outcome(&Snapshot { infrastructure, ..healthy() }),
            format!("LeaveRunning {reason}")
        );
    }
}

#[test]
fn a_daemon_set_of_someone_elses_is_never_removed() {
    let daemon_set = found(json!({"spec": {"selector": {"matchLabels": {"app": "other"}}}}));
    let snapshot = Snapshot { daemon_set, ..undeployed(json!({"managementState": "Removed"})) };
    assert_eq!(outcome(&snapshot), "LeaveRunning ForeignDaemonSet");
}

#[test]
fn account_mode_needs_no_ingress() {
    let spec = json!({"apiVIPs": ["192.0.2.1"], "hosts": ["a.example"], "account": {"thumbprint": "a".repeat(43)}});
    let snapshot = Snapshot { infrastructure: Seen::KindNotServed, ..undeployed(spec) };
    assert_eq!(outcome(&snapshot), "Deploy a.example 192.0.2.1");
}
