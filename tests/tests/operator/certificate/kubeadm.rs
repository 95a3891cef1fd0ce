//! The commands and the operator beside static pods that the real kubeadm wrote, with no kubelet.

use std::fs;

use anyhow::Result;
use proxy_lab::{
    cluster::{ControlPlane, NAMESPACE, OBJECT, Transcript, fixtures},
    lan::{API_NAME, API_VIPS},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ORDER, SECRET, Setup, VALID};

/// The lab's API server has the usual name in its own certificate.
const SECOND_NAME: &str = "public.cluster.example";
const COPIER: &str = "daemonset/http01-proxy-copier -n kube-system";
const SERVE: &str = "serve --yes --timeout 0";

#[test]
fn the_operator_keeps_the_copier_that_serve_allows_and_no_other_daemon_set() -> Result<()> {
    let setup = Setup::kubernetes()?;
    let kubectl = &setup.lab.kubectl;
    setup.cert_manager()?;
    setup.lab.control_plane.serve_behind(&setup.lab.site.node, 8443)?;
    pose_as_kubeadm(&setup)?;
    let mut operator = setup.lab.operator("")?;

    let taken = format!("{} by kubeadm's controlPlaneEndpoint", API_VIPS[0]);
    order(&setup, API_NAME)?.success(&taken)?.success("will refuse this certificate")?;
    setup.run(SERVE)?.failure(&format!("own certificate covers {API_NAME}"))?;
    order(&setup, SECOND_NAME)?.success("")?;
    assert_eq!(kubectl.get(OBJECT)?["spec"]["apiPort"], 8443);
    kubectl.wait_for("CertificateCurrent", "True", "CertificateValid")?;

    // None of kubeadm's own flags and volumes is taken for an edit by hand.
    let steps = setup.run(SERVE)?.success("")?.stdout;
    assert!(steps.contains("kubeadm upgrade node"), "{steps}");
    let pod = |copier: &Value| copier["spec"]["template"]["spec"].clone();
    let first = kubectl.wait_until(COPIER, |_| true)?;
    kubectl.wait_for("CopierReady", "Unknown", "RollingOut")?;
    kubectl.run(&format!("delete {COPIER}"))?;
    kubectl.wait_until(COPIER, |copier| pod(copier) == pod(&first))?;

    operator.daemon.stop()?;
    kubectl.set(json!({"hosts": ["shop.example"], "certificate": {"name": "shop"}}))?;
    let _operator = setup.lab.operator("--agent-image newer")?;
    let newer =
        kubectl.wait_until(COPIER, |copier| pod(copier)["containers"][0]["image"] == "newer")?;
    assert_eq!(pod(&newer)["volumes"], pod(&first)["volumes"]);

    let account = format!("--as system:serviceaccount:{NAMESPACE}:http01-proxy-operator");
    let may =
        |request| kubectl.run(&format!("auth can-i {request} -n kube-system {account}")).is_ok();
    assert!(may("patch daemonsets/http01-proxy-copier"));
    for request in
        ["create daemonsets", "patch daemonsets/kube-proxy", "patch configmaps/http01-proxy-copier"]
    {
        assert!(!may(request), "{request}");
    }
    kubectl.run("delete rolebinding/http01-proxy-copier -n kube-system")?;
    kubectl.set(json!({"hosts": [SECOND_NAME], "certificate": {"name": "api"}}))?;
    kubectl.wait_for("CopierReady", "False", "CopierNotKept").map(drop)
}

/// Orders for this name, and fills the Secret.
fn order(setup: &Setup, host: &str) -> Result<Transcript> {
    let (certificate, key) =
        setup.lab.control_plane.issue("accounts", &format!("DNS:{host}"), VALID)?;
    let transcript =
        setup.run(&format!("{ORDER} --host {host} --skip-dns-check --yes --timeout 0"))?;
    setup.lab.kubectl.apply(&fixtures::tls_secret("kube-system", SECRET, &certificate, &key))?;
    Ok(transcript)
}

/// One node with stacked etcd and a pod network, behind a load balancer on port 8443.
fn pose_as_kubeadm(setup: &Setup) -> Result<()> {
    let (kubectl, host, root) =
        (&setup.lab.kubectl, &setup.lab.host, TempDir::with_prefix("http01-lab-")?);
    let version = "kubeadm.k8s.io/v1beta4";
    let cluster = json!({
        "apiVersion": version,
        "kind": "ClusterConfiguration",
        "kubernetesVersion": host.run("kubeadm version --output short")?.trim(),
        "controlPlaneEndpoint": format!("{}:8443", API_VIPS[0]),
        "networking": {"podSubnet": "198.51.100.0/24"},
    });
    let init = json!({
        "apiVersion": version,
        "kind": "InitConfiguration",
        "localAPIEndpoint": {"advertiseAddress": ControlPlane::ADDRESS, "bindPort": 443},
        "nodeRegistration": {"name": "one", "criSocket": "unix:///none"},
    });
    fs::write(root.path().join("kubeadm.yaml"), format!("---\n{init}\n---\n{cluster}"))?;
    for authorities in ["etc/pki/ca-trust", "etc/pki/tls/certs", "usr/share/ca-certificates"] {
        fs::create_dir_all(root.path().join(authorities))?;
    }
    let path = root.path().display();
    host.run(&format!(
        "kubeadm init phase control-plane all --rootfs {path} --config /kubeadm.yaml"
    ))?;

    for file in fs::read_dir(root.path().join("etc/kubernetes/manifests"))? {
        let read = format!("create --dry-run=client -o json -f {}", file?.path().display());
        let mut pod: Value = serde_json::from_str(&kubectl.run(&read)?)?;
        pod["metadata"]["annotations"]["kubernetes.io/config.mirror"] = "1".into();
        pod["spec"]["nodeName"] = "one".into();
        kubectl.apply(&pod)?;
    }
    let labels = json!({"node-role.kubernetes.io/control-plane": ""});
    kubectl.apply(
        &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one", "labels": labels}}),
    )?;
    kubectl.apply(&json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": "kube-system", "name": "kubeadm-config"},
        "data": {"ClusterConfiguration": cluster.to_string()},
    }))
}
