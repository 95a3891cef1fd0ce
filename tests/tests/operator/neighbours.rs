//! Admission policies, other controllers and other namespaces.

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{DAEMON_SET, Kubectl, OBJECT, fixtures},
    wait_for,
};
use serde_json::{Value, json};

use crate::{Lab, OWNED};

/// Has admission refuse to create or update this resource, and waits until it does.
fn refuse(kubectl: &Kubectl, group: &str, resource: &str, sample: &Value) -> Result<()> {
    let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": ["CREATE", "UPDATE"]});
    let validation = json!({"expression": "false", "message": "not in this cluster"});
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}),
        ),
        (
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": "refuse", "validationActions": ["Deny"]}),
        ),
    ] {
        let version = "admissionregistration.k8s.io/v1";
        kubectl.apply(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": "refuse"}, "spec": spec}))?;
    }
    wait_for("the admission policy", || {
        let refusal = kubectl.feed("create --dry-run=server -f -", &sample.to_string()).err();
        ensure!(refusal.is_some_and(|it| it.to_string().contains("not in this cluster")));
        Ok(())
    })
}

#[test]
fn whatever_admission_refuses_agents_run_and_no_policy_cuts_them_off() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    let policy = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "sample"}, "spec": {}});
    let refuse_policies = || refuse(kubectl, "networking.k8s.io", "networkpolicies", &policy);
    let allowed = || -> Result<Value> {
        Ok(kubectl.get(OWNED[3])?["spec"]["egress"][0]["to"][0]["ipBlock"]["cidr"].take())
    };

    refuse_policies()?;
    let _operator = lab.operator("")?;
    kubectl.apply(&fixtures::explicit_object())?;
    lab.degraded("APIError", "not in this cluster")?;
    kubectl.get(DAEMON_SET)?;

    refuse(kubectl, "apps", "daemonsets", &fixtures::unrelated_daemon_set("sample"))?;
    kubectl.set(json!({"ingressVIPs": ["192.0.2.102"]}))?;
    lab.degraded("APIError", "DaemonSet/cert-manager-http01-proxy")?;
    assert_eq!(allowed()?, "192.0.2.101/32");
    assert_eq!(kubectl.get(OBJECT)?["status"]["ingressVIPs"], json!(["192.0.2.101"]));

    // The agents can now move to the new ingress VIP, and the policies cannot follow.
    refuse_policies()?;
    lab.wait_for_arguments(&["--ingress-vip=192.0.2.102"])?;
    lab.degraded("APIError", "NetworkPolicy/http01-proxy-agent-allow")?;
    assert!(kubectl.list("networkpolicies")?.is_empty());

    kubectl.run("delete validatingadmissionpolicybinding refuse")?;
    kubectl.wait_for("Degraded", "False", "AsExpected")?;
    assert_eq!(allowed()?, "192.0.2.102/32");
    kubectl.get(OWNED[2]).map(drop)
}

#[test]
fn a_controller_that_puts_its_change_back_is_named_and_backed_off_from() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    let _operator = lab.operator("")?;
    kubectl.apply(&fixtures::explicit_object())?;
    kubectl.wait_for("Progressing", "True", "RollingOut")?;
    let inject =
        || kubectl.run(&format!("set env {DAEMON_SET} INJECTED=1 --field-manager injector"));
    wait_for("the dispute", || {
        inject()?;
        let conditions = kubectl.get(OBJECT)?["status"]["conditions"].to_string();
        ensure!(conditions.contains("ConflictingManager"), "{conditions}");
        Ok(())
    })?;
    lab.degraded("ConflictingManager", "Field manager injector keeps changing /spec/template")?;
    // Its creation, four changes and three repairs.
    assert_eq!(kubectl.get(DAEMON_SET)?["metadata"]["generation"], 8);

    kubectl.set(json!({"logLevel": "Warn"}))?;
    lab.wait_for_arguments(&["--log-level=warn"]).map(drop)
}
