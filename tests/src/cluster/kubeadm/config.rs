//! What kubeadm is told, and the little of a distribution that it expects on a node.

use std::net::IpAddr;

use serde_json::json;

use crate::{
    cluster::{image::KUBERNETES_REPOSITORY, node::kubelet_config},
    lan::{API_NAME, API_VIPS, ENDPOINT_NAME},
};

const TOKEN: &str = "labtok.0123456789abcdef";
/// Encrypts the cluster's CAs on their way to a node that joins the control plane.
const CERTIFICATE_KEY: &str = "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff";
const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";

/// kubeadm starts and restarts kubelet by this name. The node's own loop starts it again.
const SYSTEMCTL: &str = r#"#!/bin/sh
case $1 in
    stop) rm -f /run/kubelet.wanted ;;
    start | restart) touch /run/kubelet.wanted ;;
    is-active) echo active ;;
esac
case $1 in stop | restart) kill "$(cat /run/kubelet.pid)" || true ;; esac"#;

const KUBELET_LOOP: &str = r#"while sleep 0.2; do
    [ -e /run/kubelet.wanted ] || continue
    . /var/lib/kubelet/kubeadm-flags.env
    kubelet --config /var/lib/kubelet/config.yaml --kubeconfig /etc/kubernetes/kubelet.conf \
        --bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS &
    echo $! > /run/kubelet.pid
    wait $! || true
    rm /run/kubelet.pid
done"#;

/// The script of a node that waits for kubeadm. `gateway` forwards nothing.
pub fn boot_script(gateway: IpAddr, imports: &[String]) -> Vec<String> {
    // kubeadm writes to these, and kubelet creates the folders that its pods ask for.
    let overlay = |folder| {
        let layers = format!("/run/layers/{folder}");
        format!(
            "mkdir -p {layers}/upper {layers}/work; mount -t overlay overlay /{folder} \
             -o lowerdir=/{folder},upperdir={layers}/upper,workdir={layers}/work"
        )
    };
    let mut script = Vec::from(["etc", "usr"].map(overlay));
    script.extend([
        "export NO_PROXY='*'; rm -rf /etc/kubernetes /etc/hosts".into(),
        format!(
            "echo '127.0.0.1 localhost\n{} {ENDPOINT_NAME} {API_NAME}' > /etc/hosts",
            API_VIPS[0]
        ),
        format!("ip route add default via {gateway}"),
        format!("rm -f /usr/bin/systemctl; cat > /usr/bin/systemctl << 'END'\n{SYSTEMCTL}\nEND"),
        "chmod +x /usr/bin/systemctl".into(),
    ]);
    script.extend_from_slice(imports);
    script.extend(["touch /run/booted".into(), KUBELET_LOOP.into()]);
    script
}

/// The file for `kubeadm init` on the node with this address.
pub fn init(address: IpAddr, etcd: &str, version: &str) -> String {
    let cluster = json!({
        "apiVersion": API_VERSION,
        "kind": "ClusterConfiguration",
        "kubernetesVersion": version,
        "imageRepository": KUBERNETES_REPOSITORY,
        "controlPlaneEndpoint": format!("{ENDPOINT_NAME}:6443"),
        "networking": {"serviceSubnet": "203.0.113.0/24"},
        "etcd": {"external": {"endpoints": [etcd]}},
        "encryptionAlgorithm": "ECDSA-P256",
        // Without it, an API server that is told to stop waits half a minute for its watches.
        "apiServer": {"extraArgs": [{"name": "shutdown-send-retry-after", "value": "true"}]},
    });
    init_with(address, &cluster.to_string())
}

/// The same with this `ClusterConfiguration`.
pub fn init_with(address: IpAddr, cluster: &str) -> String {
    let init = json!({
        "apiVersion": API_VERSION,
        "kind": "InitConfiguration",
        "bootstrapTokens": [{"token": TOKEN}],
        "certificateKey": CERTIFICATE_KEY,
        "localAPIEndpoint": {"advertiseAddress": address},
        "nodeRegistration": registration(address),
        "skipPhases": ["preflight", "addon/coredns"],
    });
    // With these, kube-proxy writes none of the machine's sysctls.
    let proxy = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "mode": "nftables",
        "oomScoreAdj": 0,
        "conntrack": {
            "maxPerCore": 0, "min": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s",
        },
    });
    format!("{init}\n---\n{cluster}\n---\n{}\n---\n{proxy}", kubelet_config())
}

/// The file for `kubeadm join`.
pub fn join(address: IpAddr, is_control_plane: bool) -> String {
    let control_plane = json!({
        "certificateKey": CERTIFICATE_KEY,
        "localAPIEndpoint": {"advertiseAddress": address},
    });
    let join = json!({
        "apiVersion": API_VERSION,
        "kind": "JoinConfiguration",
        "discovery": {"bootstrapToken": {
            "apiServerEndpoint": format!("{ENDPOINT_NAME}:6443"),
            "token": TOKEN,
            "unsafeSkipCAVerification": true,
        }},
        "controlPlane": is_control_plane.then_some(control_plane),
        "nodeRegistration": registration(address),
        "skipPhases": ["preflight"],
    });
    join.to_string()
}

fn registration(address: IpAddr) -> serde_json::Value {
    json!({
        "criSocket": "unix:///run/containerd/containerd.sock",
        "imagePullPolicy": "Never",
        "kubeletExtraArgs": [{"name": "node-ip", "value": address}],
    })
}
