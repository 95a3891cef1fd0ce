//! Why agents do not start, as the real DaemonSet controller shows it.

use anyhow::Result;
use proxy_lab::cluster::{DAEMON_SET, NAMESPACE, OBJECT, fixtures};
use serde_json::json;

use crate::{Lab, OWNED};

#[test]
fn missing_nodes_and_refused_pods_are_reported_with_their_fix() -> Result<()> {
    let mut lab = Lab::new()?;
    lab.control_plane.start_controllers()?;
    let kubectl = &lab.kubectl;
    let _operator = lab.operator("")?;
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "worker"}}))?;
    kubectl.apply(&fixtures::explicit_object())?;
    lab.degraded("NoMatchingNodes", "spec.nodeSelector")?;
    kubectl.wait_for("Ready", "False", "NoMatchingNodes")?;

    let enforce = "pod-security.kubernetes.io/enforce";
    kubectl.run(&format!("label --overwrite namespace {NAMESPACE} {enforce}=baseline"))?;
    kubectl.run("label node worker node-role.kubernetes.io/master=")?;
    let message = kubectl.wait_for("Ready", "False", "PodsRefused")?;
    let fix = message.split('`').nth(1).and_then(|it| it.strip_prefix("kubectl ")).unwrap();
    kubectl.run(fix)?;
    kubectl.wait_for("Degraded", "False", "AsExpected")?;
    // The node has no kubelet, so its pod never starts.
    assert_eq!(kubectl.wait_for("Ready", "False", "RollingOut")?, "0 of 1 agents are ready.");

    assert_eq!(kubectl.get(OBJECT)?["metadata"]["finalizers"], json!(null));
    assert_eq!(kubectl.get(DAEMON_SET)?["metadata"]["ownerReferences"][0]["kind"], "HTTP01Proxy");
    kubectl.run(&format!("delete {OBJECT}"))?;
    kubectl.wait_until_gone(&OWNED.join(" "))
}
