//! The second half of `cargo xtask demo --cluster`: a kubeadm cluster whose API renews by itself.

use anyhow::{Result, bail};
use proxy_lab::{
    cluster::kubeadm::{KubeadmJourney, commands},
    lan::API_NAME,
};

use crate::demo::step;

pub fn run() -> Result<()> {
    step("Making a second cluster with kubeadm: two control-plane nodes and a worker");
    println!("The CA is pebble, and a stand-in plays cert-manager.");
    let journey = &mut KubeadmJourney::start()?;
    print!("\n$ kubectl get nodes\n{}", journey.administrator.kubectl("get nodes")?);
    show_served(journey)?;

    step("Ordering a certificate for a second name of the API VIP");
    certificate(journey, &journey.order(API_NAME))?;

    step("Starting the copier");
    let steps = certificate(journey, "serve --roots root.pem --yes")?;
    let [store, regenerate] = commands(&steps)[..] else { bail!("expected two commands") };

    step("Running the commands of steps 1 and 2, as they are printed");
    print!("{}", journey.on_workstation(store)?);
    journey.on_each_node(regenerate)?;
    let steps = certificate(journey, "serve --roots root.pem")?;
    let [add_context] = commands(&steps)[..] else { bail!("expected one command") };
    print!("\n{}", journey.on_workstation(add_context)?);
    show_served(journey)?;

    step("Renewing it, which needs no command on a node and restarts nothing");
    println!("Both API servers followed within {:.0?}.", journey.renew("kube-system")?);
    show_served(journey)
}

/// Gives the steps that it printed.
fn certificate(journey: &mut KubeadmJourney, arguments: &str) -> Result<String> {
    println!("\n$ proxy-operator certificate {arguments}");
    let transcript = journey.run(arguments)?.success("")?;
    print!("{}{}", transcript.stderr, transcript.stdout);
    Ok(transcript.stdout)
}

fn show_served(journey: &KubeadmJourney) -> Result<()> {
    for node in &journey.cluster.control_plane {
        print!("\nThe certificate of {API_NAME} on {}:\n{}", node.host.name, journey.served(node)?);
    }
    Ok(())
}
