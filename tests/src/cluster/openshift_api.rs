//! What OpenShift puts around its API servers: a load balancer on the API VIP, and a stand-in for
//! the operator that gives them the named certificates of `APIServer/cluster`.

use std::{fs, net::IpAddr};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    ControlPlane,
    fixtures::{self, API_SERVER, Kind},
};
use crate::{
    Daemon, Host,
    json::{items, text},
};

pub const CLUSTER_OPERATOR: Kind =
    fixtures::global("config.openshift.io", "ClusterOperator", "clusteroperators");
/// The namespace of the named certificates' Secrets.
pub const CONFIG_NAMESPACE: &str = "openshift-config";

/// Passes port 6443 of `vip`, which `host` must hold, to the API server.
pub fn load_balancer(host: &Host, vip: IpAddr, control_plane: &ControlPlane) -> Result<Daemon> {
    let config = control_plane.path("load-balancer.cfg");
    let text = format!(
        "global
            maxconn 100
            nbthread 1
        listen api
            timeout connect 2s
            timeout client 10m
            timeout server 10m
            retries 0
            bind {vip}:6443
            server api {}:443\n",
        ControlPlane::ADDRESS
    );
    fs::write(&config, text)?;
    let daemon = Daemon::start("haproxy", host.command("haproxy").args(["-db", "-f"]).arg(config))?;
    daemon.wait_until(|| host.listens_on(6443))?;
    Ok(daemon)
}

/// Creates the objects that the operator works with, and no named certificate.
pub fn install(control_plane: &ControlPlane) -> Result<()> {
    let kubectl = &control_plane.kubectl;
    kubectl.define(&[API_SERVER, CLUSTER_OPERATOR])?;
    kubectl.run(&format!("create namespace {CONFIG_NAMESPACE}"))?;
    kubectl
        .apply(&API_SERVER.object("cluster", json!({"spec": {"audit": {"profile": "Default"}}})))?;
    report_progressing(control_plane, false)
}

/// One pass of the operator. As on OpenShift, a changed list restarts the API server, a changed
/// Secret is reloaded, and a missing Secret is an error.
pub fn step(control_plane: &mut ControlPlane) -> Result<()> {
    let config = control_plane.kubectl.get("apiserver/cluster")?;
    let mut flags = Vec::new();
    for entry in items(&config["spec"]["servingCerts"]["namedCertificates"]) {
        let name = text(&entry["servingCertificate"]["name"]);
        let secret = control_plane.kubectl.get(&format!("secret/{name} -n {CONFIG_NAMESPACE}"))?;
        let part = |key| BASE64_STANDARD.decode(text(&secret["data"][key]));
        let (pem, name) =
            ([part("tls.crt")?, part("tls.key")?].concat(), format!("named-{name}.pem"));
        let file = control_plane.path(&name);
        if fs::read(&file).ok().as_ref() != Some(&pem) {
            control_plane.replace(&name, &pem)?;
        }
        let names = Vec::from_iter(items(&entry["names"]).map(text));
        let colon = if names.is_empty() { "" } else { ":" };
        flags.push(format!(
            "--tls-sni-cert-key {0},{0}{colon}{1}",
            file.display(),
            names.join(",")
        ));
    }
    if control_plane.further_flags == flags.join(" ") {
        return report_progressing(control_plane, false);
    }
    report_progressing(control_plane, true)?;
    control_plane.further_flags = flags.join(" ");
    control_plane.stop_api_server();
    control_plane.start_api_server()
}

fn report_progressing(control_plane: &ControlPlane, is_progressing: bool) -> Result<()> {
    let (status, message) = match is_progressing {
        true => ("True", "NodeInstallerProgressing: 1 node is at an older revision"),
        false => ("False", "NodeInstallerProgressing: 1 node is at the latest revision"),
    };
    let conditions: [Value; 2] = [
        json!({"type": "Available", "status": "True"}),
        json!({"type": "Progressing", "status": status, "message": message}),
    ];
    let operator =
        CLUSTER_OPERATOR.object("kube-apiserver", json!({"status": {"conditions": conditions}}));
    control_plane.kubectl.apply(&operator)
}
