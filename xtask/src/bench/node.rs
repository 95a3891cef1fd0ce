//! What following a busy node costs the agent.

use std::{
    fmt::Write,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use proxy_lab::{Agent, Site, lan::addresses, site::ROUTER};

use super::{contender::AGENT, results::Results};

pub const CHURN: &str =
    "With 100,000 routes, 250 pods and five new ones a second: CPU, % of a core";

const ROUTES: u32 = 100_000;
const PODS: u32 = 250;
const NEW_PODS: u32 = 25;
const INTERVAL: Duration = Duration::from_millis(200);

pub fn measure(results: &mut Results) -> Result<()> {
    eprintln!("A busy node");
    let (site, mut script) = (Site::new()?, String::new());
    for n in 0..ROUTES {
        writeln!(
            script,
            "route add 2001:db8:a{:03x}:{:x}::/64 via {}",
            n >> 16,
            n & 0xffff,
            addresses(ROUTER)[1]
        )?;
    }
    script.extend((0..PODS).map(pod));
    site.node.feed("ip -batch -", &script)?;

    let agent = Agent::start(&site.node, "")?;
    let (before, start) = (agent.daemon.cpu_time()?, Instant::now());
    for n in 1..=NEW_PODS {
        site.node.feed("ip -batch -", &pod(PODS + n))?;
        thread::sleep((INTERVAL * n).saturating_sub(start.elapsed()));
    }
    let spent = agent.daemon.cpu_time()? - before;
    results.add(CHURN, AGENT, 100.0 * spent.div_duration_f64(start.elapsed()));
    Ok(())
}

/// What a network plugin does for a pod.
fn pod(n: u32) -> String {
    format!(
        "link add pod{n} up type veth peer in{n}\nlink set in{n} up\nroute add 2001:db8:b::{n:x} dev pod{n}\n"
    )
}
