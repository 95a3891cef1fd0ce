//! `cargo xtask demo`: a real certificate through the API VIP, in a closed network.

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
    let cluster = BareMetal::start(&[vip])?;
    detail(&format!("{API_NAME} resolves to the API VIP {vip}, which node1 holds."));

    step("Ordering a certificate without the agent");
    let Err(error) = cluster.order() else { bail!("the order passed without the agent") };
    let said = error.to_string();
    let Some(verdict) =
        said.lines().find(|line| line.contains("urn:ietf:params:acme:error:connection"))
    else {
        return Err(error);
    };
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
    Ok(())
}

fn step(title: &str) {
    println!("\n==> {title}");
}

fn detail(text: &str) {
    text.lines().for_each(|line| println!("    {line}"));
}
