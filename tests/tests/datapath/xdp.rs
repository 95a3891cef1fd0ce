//! The guard in the driver.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use aya::programs::XdpMode;
use proxy_common::datapath::Budgets;
use proxy_lab::{
    Agent, Site,
    bpf::Programs,
    flood::{Flooder, conntrack_entries},
    http,
    lan::API_VIPS,
    load::repeat_during,
    solver::Server,
};
use serde_json::json;

/// Sends 50,000 SYNs, and demands that `hook` turns nearly all of them away while others are served.
pub fn flood_from_one_host(flags: &str, hook: &str) -> Result<()> {
    let (site, agent, _solver) = Site::serving(flags)?;
    let (flooder, _api) =
        (Flooder::new(&site)?.deaf()?, Server::named(&site.node, "[::]:6443", "api")?);
    let others = |_| {
        ensure!(
            http::send(&site.client, (API_VIPS[0], 6443), &http::request("api", "/"))?.body
                == "api"
        );
        site.validate()
    };
    let count = |counter| agent.count(&format!("packets/{hook}_{counter}"));
    let turned_away = || anyhow::Ok(count("cookie_sent")? + count("dropped_source")?);
    // On a slow machine the veth's ring overflows, and what it loses is sent again.
    let flood = || {
        for _ in 0..10 {
            flooder.syns(50_000, 50_000)?;
            if turned_away()? > 49_000 {
                return Ok(());
            }
        }
        bail!("only {} were turned away", turned_away()?)
    };
    let rounds = repeat_during(Duration::from_millis(100), others, flood)?;
    // Each round made three of its own.
    let entries = conntrack_entries(&site.node)? - 3 * rounds;
    println!("{entries} conntrack entries, and {rounds} rounds of other requests passed");
    assert!((200..=2500).contains(&entries), "{entries} conntrack entries");
    Ok(())
}

#[test]
fn xdp_keeps_a_flood_from_one_host_out_of_conntrack() -> Result<()> {
    flood_from_one_host("--xdp-interface eth0", "xdp")
}

#[test]
fn xdp_is_native_and_stays_when_the_vip_leaves() -> Result<()> {
    let (site, agent, _solver) = Site::serving("--xdp-interface eth0 --steering socket")?;
    assert_eq!(agent.status("/unguarded")?, json!([]));
    API_VIPS.into_iter().try_for_each(|vip| site.node.release(vip))?;
    agent.wait_for_status("/vips/1/held", false)?;
    let link = site.node.run("ip link show eth0")?;
    assert!(link.contains(" xdp ") && !link.contains("generic"), "{link}");
    Ok(())
}

#[test]
fn a_busy_unsupported_or_absent_hook_is_reported_and_tried_again() -> Result<()> {
    let site = Site::new()?;
    let mut other = Programs::load(Budgets::OFF, &[])?;
    site.node.enter(|| anyhow::Ok(other.xdp()?.attach("eth0", XdpMode::Driver)?))?;
    let (agent, _solver) =
        (Agent::start(&site.node, "--xdp-interface eth0,lo,late0")?, site.solver()?);
    site.validate()?;
    assert_eq!(agent.status("/hooks/xdp/0/error")?, "another program has the hook");
    assert_eq!(agent.status("/hooks/xdp/1/error")?, "the driver has no native support");
    assert_eq!(agent.status("/hooks/xdp/2/error")?, "there is no such interface");

    drop(other);
    agent.wait_for_status("/hooks/xdp/0/attached", true)?;
    site.node.run("ip link add late0 type veth peer late1")?;
    agent.wait_for_status("/hooks/xdp/2/attached", true)?;
    assert!(!site.node.run("ip link show lo")?.contains("xdp"));
    Ok(())
}
