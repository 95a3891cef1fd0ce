//! `proxy-operator certificate` on a cluster that kubeadm has made, with each printed command run
//! as it is printed.

mod faults;
mod lifecycle;
mod migration;
mod renewal;

use std::{fs, path::PathBuf};

use anyhow::{Result, bail, ensure};
use proxy_lab::{
    cluster::{
        CLUSTER_TIMEOUT, Node,
        kubeadm::{KubeadmJourney, commands},
    },
    lan::API_NAME,
    wait::wait_within,
};

const SERVE: &str = "serve --roots root.pem";
const FOLDER: &str = "/etc/kubernetes/pki/http01-proxy";
const COPIER: &str = "daemonset/http01-proxy-copier -n kube-system";

/// A cluster with a certificate in the Secret.
fn ordered() -> Result<KubeadmJourney> {
    let mut journey = KubeadmJourney::start()?;
    journey.run(&journey.order(API_NAME))?.success("is from CN=Pebble Intermediate CA")?;
    Ok(journey)
}

/// The commands in printed steps, of which there must be this many.
fn exactly<const N: usize>(steps: &str) -> Result<[String; N]> {
    match Vec::from_iter(commands(steps).into_iter().map(str::to_owned)).try_into() {
        Ok(commands) => Ok(commands),
        Err(_) => bail!("expected {N} commands in:\n{steps}"),
    }
}

/// Runs `serve` and what it prints.
fn serve(journey: &mut KubeadmJourney) -> Result<()> {
    let served = journey.run(&format!("{SERVE} --yes"))?.success("node has the file")?;
    let [store, regenerate] = exactly(&served.stdout)?;
    journey.on_workstation(&store)?;
    journey.on_each_node(&regenerate)
}

fn each_node_is_trusted(journey: &KubeadmJourney) -> Result<()> {
    journey
        .cluster
        .control_plane
        .iter()
        .try_for_each(|node| journey.call_with_public_root(node).map(drop))
}

fn wait_until_trusted(journey: &KubeadmJourney) -> Result<()> {
    wait_within(CLUSTER_TIMEOUT, "our certificate on each node", || each_node_is_trusted(journey))
}

fn serves_its_own(journey: &KubeadmJourney, node: &Node) -> Result<()> {
    let served = journey.served(node)?;
    ensure!(served.starts_with("issuer=CN = kubernetes\n"), "{served}");
    Ok(())
}

/// The process of each API server, which a restart would replace.
fn api_servers(journey: &KubeadmJourney) -> Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for node in &journey.cluster.control_plane {
        all.extend(node.processes("kube-apiserver")?);
    }
    ensure!(all.len() == journey.cluster.control_plane.len(), "{all:?}");
    Ok(all)
}

fn copiers(node: &Node) -> Result<Vec<PathBuf>> {
    let mut copiers = node.processes("proxy-operator")?;
    copiers.retain(|process| {
        fs::read_to_string(process.join("cmdline")).is_ok_and(|line| line.contains("copier\0run"))
    });
    Ok(copiers)
}

/// Sends a signal to the node's one process among these.
fn signal(node: &Node, name: &str, processes: &[PathBuf]) -> Result<()> {
    let [process] = processes else { bail!("expected one process in {processes:?}") };
    let pid = process.file_name().unwrap_or_default().display();
    node.shell(&format!("kill -{name} {pid}")).map(drop)
}

/// As after a crash, so kubelet starts a new container in the same pod.
fn restart_api_server(journey: &KubeadmJourney, node: &Node) -> Result<()> {
    let before = node.processes("kube-apiserver")?;
    signal(node, "KILL", &before)?;
    wait_within(CLUSTER_TIMEOUT, "the API server to stop", || {
        ensure!(node.processes("kube-apiserver")? != before);
        Ok(())
    })?;
    journey.wait_until_ready(node)
}

fn file(node: &Node) -> PathBuf {
    node.path(&format!("{FOLDER}/api.pem"))
}

/// Waits until `check` has a line with this grade and name, and these words.
fn expect_finding(journey: &KubeadmJourney, start: &str, words: &str) -> Result<()> {
    wait_within(CLUSTER_TIMEOUT, &format!("{start}: {words}"), || {
        let findings = journey.workstation().findings("")?;
        let is_expected =
            |line: &String| line.starts_with(&format!("{start}: ")) && line.contains(words);
        ensure!(findings.iter().any(is_expected), "check found {findings:#?}");
        Ok(())
    })
}
