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

/// Passes port 6443 of `vip`, which `host` must hold, to the API servers in turn.
pub fn load_balancer(host: &Host, vip: IpAddr, control_plane: &ControlPlane) -> Result<Daemon> {
    let config = control_plane.path("load-balancer.cfg");
    let address = ControlPlane::ADDRESS;
    let ports = control_plane.api_servers.iter().map(|server| server.port);
    let servers = Vec::from_iter(ports.map(|port| format!("server {port} {address}:{port}\n")));
    let text = format!(
        "global
            maxconn 100
            nbthread 1
        listen api
            timeout connect 2s
            timeout client 10m
            timeout server 10m
            balance roundrobin
            option redispatch 1
            retries {}
            bind {vip}:6443
            {}",
        servers.len() - 1,
        servers.concat()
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
    // OpenShift creates it, so it has no record of a `kubectl apply`.
    let config = API_SERVER.object("cluster", json!({"spec": {"audit": {"profile": "Default"}}}));
    kubectl.feed("create -f -", &config.to_string())?;
    report_progressing(control_plane, 0)
}

/// One pass of the operator. As on OpenShift, each Secret goes at once to a file that is named by
/// its place in the list, and a missing Secret is an error. Then one API server that was started
/// with another list is restarted.
pub fn step(control_plane: &mut ControlPlane) -> Result<()> {
    let config = control_plane.kubectl.get("apiserver/cluster")?;
    let file_name = |place: usize| format!("user-serving-cert-{place:03}");
    let mut flags = Vec::new();
    for (place, entry) in items(&config["spec"]["servingCerts"]["namedCertificates"]).enumerate() {
        let name = text(&entry["servingCertificate"]["name"]);
        let secret = control_plane.kubectl.get(&format!("secret/{name} -n {CONFIG_NAMESPACE}"))?;
        let part = |key| BASE64_STANDARD.decode(text(&secret["data"][key]));
        let pem = [part("tls.crt")?, part("tls.key")?].concat();
        let file = control_plane.path(&file_name(place));
        if fs::read(&file).ok().as_ref() != Some(&pem) {
            control_plane.replace(&file_name(place), &pem)?;
        }
        let names = Vec::from_iter(items(&entry["names"]).map(text)).join(",");
        let colon = if names.is_empty() { "" } else { ":" };
        flags.push(format!("--tls-sni-cert-key {0},{0}{colon}{names}", file.display()));
    }
    let unused = (flags.len()..).map(|place| control_plane.path(&file_name(place)));
    unused.take_while(|file| file.exists()).try_for_each(fs::remove_file)?;

    let (flags, servers) = (flags.join(" "), &control_plane.api_servers);
    let behind =
        Vec::from_iter((0..servers.len()).filter(|it| servers[*it].further_flags != flags));
    report_progressing(control_plane, behind.len())?;
    let Some(&next) = behind.first() else { return Ok(()) };
    control_plane.api_servers[next].further_flags = flags;
    control_plane.restart(next)
}

fn report_progressing(control_plane: &ControlPlane, behind: usize) -> Result<()> {
    let (status, message) = match behind {
        0 => ("False", "NodeInstallerProgressing: all nodes are at the latest revision".into()),
        _ => ("True", format!("NodeInstallerProgressing: {behind} nodes are at an older revision")),
    };
    let conditions: [Value; 2] = [
        json!({"type": "Available", "status": "True"}),
        json!({"type": "Progressing", "status": status, "message": message}),
    ];
    let operator =
        CLUSTER_OPERATOR.object("kube-apiserver", json!({"status": {"conditions": conditions}}));
    control_plane.kubectl.apply(&operator)
}
