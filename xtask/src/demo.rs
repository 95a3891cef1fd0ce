//! `cargo xtask demo`: a real certificate through the API VIP in each mode, in a closed network.

use anyhow::{Result, bail, ensure};
use proxy_lab::{
    bare_metal::BareMetal,
    http,
    lan::{API_NAME, API_VIPS},
    wait::interrupted,
};
use xshell::Shell;

use crate::{build, tools};

pub fn run(sh: &Shell) -> Result<()> {
    tools::need_root("demo")?;
    tools::install(sh, &[tools::NETWORK, tools::ACME])?;
    build::release(sh, &["proxy-agent"])?;
    let shown = show();
    println!("\nThe network and everything that ran in it are gone.");
    ensure!(!interrupted(), "interrupted");
    shown
}

fn show() -> Result<()> {
    let vip = API_VIPS[0];
    step("Building a closed network: three nodes with keepalived, an haproxy ingress and a CA");
    let mut cluster = BareMetal::start(&[vip])?;
    detail(&format!("{API_NAME} resolves to the API VIP {vip}, which node1 holds."));

    step("Ordering a certificate without the agent");
    let verdict = refusal(cluster.order(), "connection")?;
    detail(&format!("It fails, as nothing answers on port 80:\n{verdict}"));

    step("Starting an agent on each node, and ordering again");
    let agents = cluster.start_agents()?;
    let certificate = cluster.order()?;
    detail("It succeeds.");

    step("Asking the API VIP for something that is not a challenge");
    let reply = http::send(&cluster.outside, (vip, 80), &http::request(API_NAME, "/admin"))?;
    ensure!(reply.status == 403, "got {reply:?}");
    detail(&format!("GET /admin: {} {}", reply.status, reply.body));

    step("Running `proxy-agent status` on node1");
    detail(&agents[0].describe()?);

    step("The certificate");
    detail(&certificate);
    drop(agents);
    show_account_mode(&mut cluster)
}

fn show_account_mode(cluster: &mut BareMetal) -> Result<()> {
    let (owner, other) = (cluster.ca.account()?, cluster.ca.account()?);
    step("Restarting the agents in account mode, in which they answer for one ACME account");
    detail(&format!("proxy-agent run --account {}", owner.thumbprint));
    let _agents = cluster.start_agents_for(&owner)?;

    step("Ordering with another account, whose solver is at the working ingress");
    let verdict = refusal(cluster.order_as(&other), "unauthorized")?;
    detail(&format!("It fails, as the ingress is never asked:\n{verdict}"));

    step("Stopping the ingress, and ordering with the agents' account");
    cluster.stop_ingress();
    detail(&format!("It succeeds.\n{}", cluster.order_as(&owner)?));
    Ok(())
}

/// The line in which the CA gives an error of this ACME type.
fn refusal(order: Result<String>, kind: &str) -> Result<String> {
    let Err(error) = order else { bail!("an order passed that should have failed") };
    let (said, urn) = (error.to_string(), format!("urn:ietf:params:acme:error:{kind}"));
    said.lines().find(|line| line.contains(&urn)).map(str::to_owned).ok_or(error)
}

pub fn step(title: &str) {
    println!("\n==> {title}");
}

fn detail(text: &str) {
    text.lines().for_each(|line| println!("    {line}"));
}
