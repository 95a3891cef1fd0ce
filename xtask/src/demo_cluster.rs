//! `cargo xtask demo --cluster`: the whole product on three real Kubernetes nodes.

use anyhow::{Result, ensure};
use proxy_lab::{
    acme::Ca,
    cluster::{Cluster, OBJECT, fixtures},
    lan::{API_NAME, API_VIPS, addresses},
};
use serde_json::json;
use xshell::Shell;

use crate::{build, tools};

pub fn run(sh: &Shell) -> Result<()> {
    tools::need_root("demo --cluster")?;
    tools::install(sh, &[tools::NETWORK, tools::ACME, tools::IMAGE, tools::KUBERNETES])?;
    build::release(sh, &build::PACKAGES)?;

    println!("\n1. Starting three Kubernetes nodes in a closed network, and installing the chart");
    let cluster = Cluster::start("")?;
    let kubectl = &cluster.kubectl;
    let show = |line: &str| -> Result<()> {
        println!("\n$ kubectl {line}\n{}", kubectl.run(line)?.trim_end());
        Ok(())
    };
    cluster.wait_for_pods("operator", 1)?;
    show("get nodes")?;

    println!("\n2. Ordering a certificate for {API_NAME}, with no proxy");
    let ca = Ca::start(&cluster.client, addresses(30)[0], &API_VIPS[..1])?;
    ensure!(ca.order(&cluster.router).is_err(), "something already serves port 80 of the VIP");
    println!("It fails: nothing answers the CA on port 80 of {}.", API_VIPS[0]);

    println!("\n3. Creating the HTTP01Proxy, with only `mode: DefaultDeployment`");
    kubectl.apply(&fixtures::object(json!({})))?;
    kubectl.wait_for("Ready", "True", "ChallengePasses")?;
    show("get http01proxy")?;
    show("get pods -o custom-columns=POD:.metadata.name,NODE:.spec.nodeName,STATE:.status.phase")?;

    println!("\n4. Ordering again\n\n{}", ca.order(&cluster.router)?.trim_end());

    println!("\n5. Deleting the HTTP01Proxy");
    kubectl.run(&format!("delete {OBJECT}"))?;
    cluster.wait_for_pods("agent", 0)?;
    show("get pods")
}
