//! The copier, the flag, and the cluster's own certificate.

use model::{
    ApiError, Handshake, SERVICE_NAME, Seen,
    decide::testing::{API_PEM, SHORT_LIVED_PEM, found, served},
};
use serde_json::{Value, json};

use super::{Case, Grade::*, object};
use crate::{ControlPlane, check::findings::connection};

const FLAG: &str = "/proc/self/root/../pki/http01-proxy/slot/../../apiserver.crt,\
                    /proc/self/root/../pki/http01-proxy/slot/../../apiserver.key:api.example.com";
const SLOT: &str = "/pki/http01-proxy/slot";
const SYSTEM: &str = "kube-system";

fn stored(flag: Option<&str>, volume: Option<&str>) -> Value {
    let arguments = flag.map(|value| [json!({"name": "tls-sni-cert-key", "value": value})]);
    let volumes = volume.map(|path| [json!({"hostPath": path})]);
    let section = json!({"extraArgs": arguments, "extraVolumes": volumes});
    let document = json!({"certificatesDir": "/pki", "apiServer": section}).to_string();
    json!([object(SYSTEM, "kubeadm-config", json!({"data": {"ClusterConfiguration": document}}))])
}

impl Case {
    /// One node, whose API server has our entry.
    fn kubeadm() -> Self {
        let address = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";
        let container = json!({"command": [format!("--tls-sni-cert-key={FLAG}")], "volumeMounts": [{"name": "a"}]});
        let api_server = json!({
            "metadata": {"annotations": {address: "192.0.2.11:6443"}, "labels": {"component": "kube-apiserver"}},
            "spec": {"nodeName": "one", "containers": [container], "volumes": [{"name": "a", "hostPath": {"path": SLOT}}]},
        });
        let labels = json!({"node-role.kubernetes.io/control-plane": ""});
        Self::kubernetes()
            .with("nodes", json!([{"metadata": {"name": "one", "labels": labels}}]))
            .with("pods", json!([object(SYSTEM, "api", api_server)]))
            .with("configMaps", stored(Some(FLAG), Some(SLOT)))
    }

    fn with_ready_copiers(mut self, ready: i32) -> Self {
        let settings =
            json!({"certificatesDir": "/pki", "secret": "a", "hosts": "api.example.com"});
        self.snapshot.infrastructure = Seen::KindNotServed;
        self.snapshot.copier_settings = found(json!({"data": settings}));
        let status =
            json!({"desiredNumberScheduled": 1, "updatedNumberScheduled": 1, "numberReady": ready});
        self.snapshot.copier = found(json!({"status": status}));
        self
    }

    pub(super) fn control_plane(&self) -> ControlPlane {
        let (nodes, pods, stored) =
            (self.list("nodes"), self.list("pods"), self.list("configMaps").first());
        let mut control_plane = ControlPlane::new(nodes.items(), stored.found(), pods.items(), &[]);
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
fn no_row_is_about_openshift() {
    let findings = Case::kubeadm().with_ready_copiers(1).findings();
    for check in
        ["alerts", "machine-configs", "solver-ingresses", "cluster-proxy", "named-certificates"]
    {
        assert!(findings.iter().all(|finding| finding.check != check), "{check}");
    }
}

#[test]
fn a_flag_that_a_node_or_the_stored_configuration_lacks_is_named() {
    let without_flag = Case::kubeadm().set("pods", "spec.containers", json!([{"name": "main"}]));
    without_flag.expect("api-server-flag", Warn, "The API server on one lacks");
    let direct = "/pki/http01-proxy/api.pem,/pki/http01-proxy/api.pem:api.example.com";
    for (flag, volume, grade, words) in [
        (None, None, Warn, "next upgrade removes it"),
        (Some(direct), None, Warn, "names our file directly"),
        (Some(FLAG), None, Fail, "without our volume"),
    ] {
        let case = Case::kubeadm().with("configMaps", stored(flag, volume));
        case.expect("api-server-flag", grade, words);
    }
}

#[test]
fn a_copier_that_is_not_kept_or_not_ready_is_named() {
    Case::kubeadm().with_ready_copiers(0).expect("copier", Fail, "0 of 1 copiers");
    let mut case = Case::kubeadm().with_ready_copiers(1);
    case.expect("copier", Pass, "1 of 1 copiers");
    case.snapshot.copier_settings = Seen::Absent;
    case.expect("copier", Warn, "keeps no copier");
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
        let mut reading = Case::kubernetes().with_own_certificate(own).reading();
        reading.workstation.connection_error =
            Some(ApiError { action: "list".into(), cause: cause.into(), code });
        let fix = connection::is_trusted(&reading).unwrap_err().fix;
        assert_eq!(fix.contains("kubeadm certs renew"), is_named, "{fix}");
    }
}
