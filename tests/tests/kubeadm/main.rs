//! `proxy-operator certificate` on a cluster that kubeadm has made, with each printed command run
//! as it is printed.

mod by_hand;
mod faults;
mod lifecycle;
mod renewal;

use std::path::PathBuf;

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

/// Runs `serve` and what it prints, and gives the command for before a join.
fn serve(journey: &mut KubeadmJourney) -> Result<String> {
    let served = journey.run(&format!("{SERVE} --yes"))?.success("node has the file")?;
    let [store, regenerate, before_a_join] = exactly(&served.stdout)?;
    journey.on_workstation(&store)?;
    journey.on_each_node(&regenerate)?;
    Ok(before_a_join)
}

fn each_node_is_trusted(journey: &KubeadmJourney) -> Result<()> {
    journey
        .cluster
        .control_plane
        .iter()
        .try_for_each(|node| journey.call_with_public_root(node).map(drop))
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
