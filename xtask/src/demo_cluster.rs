//! `cargo xtask demo --cluster`: the whole product on three real Kubernetes nodes, first with
//! stand-ins for OpenShift and then on kubeadm.

use anyhow::Result;
use proxy_lab::{cluster::Journey, lan::API_NAME};
use xshell::Shell;

use crate::{demo::step, demo_kubeadm, lab, tools};

pub fn run(sh: &Shell) -> Result<()> {
    tools::need_root("demo --cluster")?;
    lab::prepare_clusters(sh)?;
    as_on_openshift()?;
    demo_kubeadm::run()
}

fn as_on_openshift() -> Result<()> {
    step("Starting three Kubernetes nodes in a closed network, and installing the chart");
    println!("The CA is pebble. Stand-ins play cert-manager and OpenShift's API server operator.");
    let journey = &mut Journey::start()?;
    journey.cluster.wait_for_pods("operator", 1)?;
    kubectl(journey, "get nodes")?;
    show_served(journey)?;

    step("Ordering a certificate, with no ingress running");
    let server = journey.ca.directory.clone();
    certificate(journey, &format!("order --server {server} --ca-bundle pebble.pem"))?;
    kubectl(journey, "get http01proxies.http01-proxy.io --all-namespaces")?;

    step("Serving it");
    certificate(journey, "serve --update-kubeconfig --roots root.pem --yes")?;
    show_served(journey)?;

    step("Renewing it, which restarts nothing");
    journey.renew()?;
    show_served(journey)?;

    step("Going back to the cluster's own certificate");
    certificate(journey, "withdraw --purge --yes")?;
    show_served(journey)?;
    println!("\nkubectl trusted the API after every step.");
    Ok(())
}

fn certificate(journey: &mut Journey, arguments: &str) -> Result<()> {
    println!("\n$ proxy-operator certificate {arguments}");
    let transcript = journey.run(arguments)?.success("")?;
    print!("{}{}", transcript.stderr, transcript.stdout);
    Ok(())
}

fn kubectl(journey: &Journey, line: &str) -> Result<()> {
    print!("\n$ kubectl {line}\n{}", journey.administrator.kubectl(line)?);
    Ok(())
}

fn show_served(journey: &Journey) -> Result<()> {
    print!("\nThe certificate of {API_NAME}:\n{}", journey.administrator.served()?);
    Ok(())
}
