//! The manual's commands for installing and uninstalling, run as they are typed there.

use anyhow::Result;
use proxy_lab::{
    Lan,
    cluster::{ControlPlane, DAEMON_SET, NAMESPACE, OBJECT, Operator, fixtures},
    manual, wait_for,
};

#[test]
fn one_command_installs_and_one_line_leaves_nothing_that_runs() -> Result<()> {
    let lan = Lan::new()?;
    let control_plane = ControlPlane::start(&lan)?;
    let (kubectl, typed) = (&control_plane.kubectl, |line: &str| manual::run(&control_plane, line));
    let install = manual::command("README.md", "helm upgrade")?;
    let manual = |start| manual::command("docs/install.md", start);
    for page in ["docs/openshift.md", "docs/kubeadm.md"] {
        assert_eq!(install, manual::command(page, "helm upgrade")?);
    }

    // Plain Kubernetes, where the namespace is new.
    typed(&install.replace(NAMESPACE, "new"))?;
    kubectl.get("deployment/http01-proxy-operator -n new")?;
    let uninstall =
        manual("proxy-operator certificate withdraw --purge")?.replace("--purge", "--purge --yes");
    typed(&uninstall.replace(NAMESPACE, "new"))?;
    typed(&manual("kubectl delete crd")?)?;

    // OpenShift, where the namespace exists. Repeating the command does no harm.
    kubectl.define(&[fixtures::API_SERVER, fixtures::SCC])?;
    typed(&install)?;
    typed(&install)?;
    wait_for("the CRD", || kubectl.apply(&fixtures::explicit_object()))?;
    // No garbage collector runs here, as none knows of a CRD in its first minute.
    let mut operator = Operator::start(&control_plane.host, &control_plane, "", &[])?;
    kubectl.wait_until(OBJECT, |object| object["status"].is_object())?;
    operator.daemon.stop()?;
    kubectl.get(DAEMON_SET)?;
    typed(&uninstall)?;
    assert!(kubectl.list("http01proxies,deployments,daemonsets,networkpolicies -A")?.is_empty());
    typed(&manual("kubectl -n cert-manager-operator delete lease")?)?;
    typed(&manual("kubectl delete crd")?)?;
    let left =
        "deployments,clusterroles,roles,securitycontextconstraints,validatingadmissionpolicies";
    assert!(!kubectl.run(&format!("get {left} -A"))?.contains("http01"));
    Ok(())
}
