//! The copier, the flag, and the cluster's own certificate.

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{ConfigMap, Node, Pod},
};
use model::{
    ApiError, Handshake, SERVICE_NAME,
    decide::testing::{API_PEM, SHORT_LIVED_PEM, served},
};
use serde_json::{Value, json};

use super::{Case, Grade::*, object};
use crate::{ControlPlane, Objects, check::findings::connection};

const FLAG: &str = "/pki/http01-proxy/api.pem,/pki/http01-proxy/api.pem:api.example.com";
const SYSTEM: &str = "kube-system";

fn with_image(namespace: &str, name: &str, image: &str) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": image}]});
    json!([object(namespace, name, json!({"spec": {"template": {"spec": pod}}}))])
}

fn stored(arguments: Value) -> Value {
    let document =
        json!({"certificatesDir": "/pki", "apiServer": {"extraArgs": arguments}}).to_string();
    json!([object(SYSTEM, "kubeadm-config", json!({"data": {"ClusterConfiguration": document}}))])
}

impl Case {
    /// One node, whose API server is the first pod and whose copier is the second.
    fn kubeadm() -> Self {
        let address = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";
        let api_server = json!({
            "metadata": {"annotations": {address: "192.0.2.11:6443"}},
            "spec": {"nodeName": "one", "containers": [{"command": [format!("--tls-sni-cert-key={FLAG}")]}]},
        });
        let copier = json!({
            "metadata": {"labels": {"app.kubernetes.io/name": "http01-proxy-copier"}},
            "spec": {"nodeName": "one", "containers": [{"image": "proxy:1"}]},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        });
        let labels = json!({"node-role.kubernetes.io/control-plane": ""});
        Self::kubernetes()
            .with("nodes", json!([{"metadata": {"name": "one", "labels": labels}}]))
            .with(
                "pods",
                json!([object(SYSTEM, "api", api_server), object(SYSTEM, "copier", copier)]),
            )
            .with("configMaps", stored(json!([{"name": "tls-sni-cert-key", "value": FLAG}])))
            .with("daemonSets", with_image(SYSTEM, "http01-proxy-copier", "proxy:1"))
            .with("deployments", with_image("proxy", "http01-proxy-operator", "proxy:1"))
    }

    pub(super) fn control_plane(&self) -> ControlPlane {
        let mut objects = Objects::default();
        self.add::<ConfigMap>(&mut objects, "configMaps");
        self.add::<DaemonSet>(&mut objects, "daemonSets");
        self.add::<Deployment>(&mut objects, "deployments");
        self.add::<Node>(&mut objects, "nodes");
        self.add::<Pod>(&mut objects, "pods");
        let mut control_plane = ControlPlane::new(objects, SYSTEM);
        let own = self.probes.own_certificate.clone().ok_or(String::new());
        for server in &mut control_plane.api_servers {
            server.handshakes = vec![Handshake { host: SERVICE_NAME.into(), result: own.clone() }];
        }
        control_plane
    }

    /// In the middle of January, when only the short-lived certificate has expired.
    fn with_own_certificate(mut self, pem: &str) -> Self {
        self.probes.own_certificate = served(pem).result.ok();
        self.snapshot.now = "2030-01-15T00:00:00Z".parse().unwrap();
        self
    }
}

#[test]
fn a_healthy_kubeadm_cluster_passes() {
    assert_eq!(Case::kubeadm().with_own_certificate(API_PEM).others(), [("host-claim", Skip)]);
}

#[test]
fn a_flag_that_a_node_or_the_stored_configuration_lacks_is_named() {
    let without_flag = Case::kubeadm().set("pods", "spec.containers", json!([{"name": "main"}]));
    without_flag.expect("api-server-flag", Warn, "The API server on one lacks");
    let stem = "/etc/kubernetes/pki/api-acme";
    let by_hand =
        json!([{"command": [format!("--tls-sni-cert-key={stem}.crt,{stem}.key:api.example.com")]}]);
    Case::kubeadm().set("pods", "spec.containers", by_hand).expect(
        "api-server-flag",
        Warn,
        "lacks",
    );
    let unstored = Case::kubeadm().with("configMaps", stored(json!([])));
    unstored.expect("api-server-flag", Warn, "next upgrade removes it");
}

#[test]
fn a_copier_that_is_missing_or_behind_the_operator_is_a_warning() {
    Case::kubeadm().with("daemonSets", json!([])).expect("copier", Warn, "No copier runs");
    let newer = with_image("proxy", "http01-proxy-operator", "proxy:2");
    Case::kubeadm().with("deployments", newer).expect(
        "copier",
        Warn,
        "the operator now has proxy:2",
    );
    let newer = with_image(SYSTEM, "http01-proxy-copier", "proxy:2");
    Case::kubeadm().with("daemonSets", newer).expect("copier", Warn, "Node one has no copier");
}

#[test]
fn an_expired_certificate_of_the_clusters_own_is_kubeadms_to_renew() {
    let mut case = Case::kubeadm().with_own_certificate(SHORT_LIVED_PEM);
    case.expect("cluster-certificate", Fail, "expired on one. As root, run `kubeadm certs renew");
    case.expect("certificate", Pass, "is valid");
    case.probes.certificates = Some(vec![served(SHORT_LIVED_PEM)]);
    case.expect("certificate", Fail, "kubeadm certs renew");

    let expired = "invalid peer certificate: certificate expired";
    for (own, cause, code, is_named) in [
        (SHORT_LIVED_PEM, expired, None, true),
        (SHORT_LIVED_PEM, "Unauthorized", Some(401), true),
        (API_PEM, expired, None, false),
    ] {
        let mut survey = Case::kubernetes().with_own_certificate(own).survey();
        survey.connection_error =
            Some(ApiError { action: "list".into(), cause: cause.into(), code });
        let fix = connection::is_trusted(&survey).unwrap_err().fix.unwrap();
        assert_eq!(fix.contains("kubeadm certs renew"), is_named, "{fix}");
    }
}
