//! What others do to the operator's objects.

use std::net::TcpListener;

use anyhow::{Context, Result, ensure};
use proxy_lab::{
    cluster::{DAEMON_SET, fixtures},
    wait_for,
};
use serde_json::json;

use crate::{Lab, OWNED};

#[test]
fn drift_is_repaired_injections_are_kept_and_rest_is_silent() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    kubectl.define(&[fixtures::INFRASTRUCTURE, fixtures::PROXY])?;
    let operator = lab.operator("--path-check-interval 1")?;

    kubectl.apply(&fixtures::unrelated_daemon_set("cert-manager-http01-proxy"))?;
    let foreign = kubectl.get(DAEMON_SET)?;
    kubectl.apply(&fixtures::explicit_object())?;
    for state in ["Removed", "Managed"] {
        kubectl.set(json!({"managementState": state}))?;
        lab.degraded("ForeignDaemonSet", "left alone")?;
        assert_eq!(kubectl.get(DAEMON_SET)?, foreign);
    }
    kubectl.run(&format!("delete {DAEMON_SET}"))?;
    kubectl.wait_for("Progressing", "True", "RollingOut")?;

    let add = |path: &str, value| json!([{"op": "add", "path": path, "value": value}]);
    let in_pod = |path: &str, value| add(&format!("/spec/template/spec/{path}"), value);
    for (object, edit) in [
        (DAEMON_SET, in_pod("hostPID", json!(true))),
        (DAEMON_SET, in_pod("containers/-", json!({"name": "sidecar", "image": "other:1"}))),
        (DAEMON_SET, in_pod("containers/0/image", json!("other:1"))),
        (DAEMON_SET, in_pod("volumes/0", json!({"name": "root", "hostPath": {"path": "/"}}))),
        (DAEMON_SET, in_pod("containers/0/readinessProbe", json!({"tcpSocket": {"port": 80}}))),
        (DAEMON_SET, add("/spec/updateStrategy", json!({"type": "OnDelete"}))),
        (DAEMON_SET, add("/metadata", json!({"name": "cert-manager-http01-proxy"}))),
        (OWNED[1], add("/automountServiceAccountToken", json!(true))),
        (OWNED[2], add("/spec/ingress", json!([{}]))),
    ] {
        let before = kubectl.get(object)?;
        kubectl.patch(object, &edit)?;
        kubectl.wait_until(object, |now| {
            [
                "/spec",
                "/metadata/labels",
                "/metadata/ownerReferences",
                "/automountServiceAccountToken",
            ]
            .iter()
            .all(|part| now.pointer(part) == before.pointer(part))
        })?;
    }
    for object in OWNED {
        kubectl.run(&format!("delete {object} --wait=false"))?;
        kubectl.wait_until(object, |_| true)?;
    }

    kubectl.run(&format!("rollout restart {DAEMON_SET}"))?;
    let injected = json!({"metadata": {"labels": {"team": "a"}, "annotations": {"note": "b"}}});
    kubectl.patch(DAEMON_SET, &injected)?;
    kubectl.patch(DAEMON_SET, &json!({"spec": {"template": injected}}))?;
    kubectl.patch(OWNED[1], &json!({"imagePullSecrets": [{"name": "registry"}]}))?;
    kubectl.set(json!({"logLevel": "Debug"}))?;
    lab.wait_for_arguments(&["--log-level=debug"])?;
    let daemon_set = kubectl.get(DAEMON_SET)?;
    let template = &daemon_set["spec"]["template"]["metadata"];
    for metadata in [&daemon_set["metadata"], template] {
        assert_eq!([&metadata["labels"]["team"], &metadata["annotations"]["note"]], ["a", "b"]);
    }
    assert!(template["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
    assert_eq!(kubectl.get(OWNED[1])?["imagePullSecrets"][0]["name"], "registry");

    // The API VIP refuses each of the probes that follow, so their result does not change.
    kubectl.report_agents_ready()?;
    kubectl.wait_for("Ready", "False", "NothingListens")?;
    let passes = || operator.metric("reconciles_total{result=\"success\"}");
    let one_more_pass = |note: &str| {
        let before = passes()?;
        kubectl.apply(&fixtures::cluster_proxy("", note))?;
        wait_for("a pass that has nothing to do", || {
            ensure!(passes()? > before);
            Ok(())
        })
    };
    one_more_pass("settle")?;
    let start = lab.control_plane.audit()?.len();
    one_more_pass("rest")?;
    let calls = wait_for("the lease's next renewal", || {
        let calls = lab.control_plane.audit()?.split_off(start);
        ensure!(calls.contains(&"update leases".to_owned()));
        Ok(calls)
    })?;
    let is_read =
        |call: &&String| ["list ", "watch ", "get "].iter().any(|it| call.starts_with(it));
    let writes: Vec<_> = calls.iter().filter(|call| !is_read(call)).collect();
    assert_eq!(writes, ["update leases"]);
    Ok(())
}

#[test]
fn an_edit_that_lands_in_the_middle_of_a_repair_is_repaired_too() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    // A repair is two writes. A webhook that never answers holds each back for two seconds.
    let silent = lab.host.enter(|| TcpListener::bind("192.0.2.40:9443"))?;
    kubectl.apply(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "slow"},
        "webhooks": [{
            "name": "slow.cluster.example",
            "clientConfig": {"url": format!("https://{}", silent.local_addr()?)},
            "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["daemonsets"], "operations": ["UPDATE"]}],
            "matchConditions": [{"name": "ours", "expression": "request.userInfo.username.endsWith('-operator')"}],
            "timeoutSeconds": 2,
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }],
    }))?;
    let _operator = lab.operator("")?;
    kubectl.apply(&fixtures::explicit_object())?;
    kubectl.wait_for("Progressing", "True", "RollingOut")?;

    for edit in ["first", "second"] {
        kubectl.patch(DAEMON_SET, &json!({"spec": {"template": {"spec": {"hostPID": true}}}}))?;
        kubectl
            .wait_until(DAEMON_SET, |now| now["spec"]["template"]["spec"]["hostPID"] != true)
            .with_context(|| format!("the {edit} edit stayed"))?;
    }
    silent.set_nonblocking(true)?;
    silent.accept().map(drop).context("no write was held back")
}
