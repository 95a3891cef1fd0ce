//! What needs tcx, which came with Linux 6.6.

use anyhow::{Context, Result};
use aya::programs::{LinkOrder, TcAttachType, tc::TcAttachOptions};
use proxy_common::datapath::Budgets;
use proxy_lab::{
    Agent, Site,
    bpf::{self, Programs},
    http,
    lan::{self, API_VIPS},
};
use serde_json::json;

#[test]
fn tc_alone_steers_an_outside_caller() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    let links = bpf::held_by(agent.daemon.pid(), "link")?;
    let (id, _) =
        links.iter().find(|(_, info)| info.contains("netns")).context("no sk_lookup link")?;
    site.node.run(&format!("bpftool link detach id {id}"))?;
    assert!(http::validate(&site.node, API_VIPS[0], "token").is_err(), "sk_lookup still steers");
    site.validate()
}

#[test]
fn tc_is_attached_only_while_the_interface_holds_a_vip() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    let links = || bpf::held_by(agent.daemon.pid(), "link").unwrap().len();
    assert_eq!(
        (agent.status("/hooks/tc")?, links()),
        (json!(["eth0"]), 3),
        "sk_lookup, and tc in each direction"
    );
    API_VIPS.into_iter().try_for_each(|vip| site.node.release(vip))?;
    agent.wait_for_status("/hooks/tc", json!([]))?;
    assert_eq!(links(), 1);
    site.node.hold(API_VIPS[0])?;
    agent.wait_for_status("/hooks/tc", json!(["eth0"]))?;
    http::validate(&site.client, API_VIPS[0], "token")?;
    assert_eq!(agent.count("packets/tc_steered")?, 1);
    Ok(())
}

#[test]
fn a_program_that_was_there_first_still_runs() -> Result<()> {
    let site = Site::new()?;
    // With no listener it steers nothing, and counts each SYN as failed.
    let mut other = Programs::load(Budgets::OFF, &API_VIPS.map(|vip| (vip, true)))?;
    site.node.enter(|| anyhow::Ok(other.tc()?.attach("eth0", TcAttachType::Ingress)?))?;
    let (_agent, _solver) = (Agent::start(&site.node, "")?, site.solver()?);
    site.validate()?;
    let counts = other.take_counts()?;
    assert!(counts.contains(&("tc_failed", 2)), "{counts:?}");
    Ok(())
}

#[test]
fn a_program_ahead_that_ends_the_chain_is_reported_and_challenges_pass() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    for caller in [&site.node, &lan::pod(&site.node)?] {
        API_VIPS.into_iter().try_for_each(|vip| http::validate(caller, vip, "token"))?;
    }
    assert_eq!(agent.status("/unguarded")?, json!([]), "callers on the node are no sign of it");

    let (mut accept_all, first) =
        (bpf::constant_tc(0)?, TcAttachOptions::TcxOrder(LinkOrder::first()));
    let link =
        site.node.enter(|| accept_all.attach_with_options("eth0", TcAttachType::Ingress, first))?;
    site.validate()?;
    assert!(agent.status("/unguarded/0")?.to_string().contains("ahead of ours"));

    accept_all.detach(link)?;
    site.validate()?;
    assert_eq!(agent.status("/unguarded")?, json!([]));
    Ok(())
}

#[test]
fn tc_keeps_a_flood_from_one_host_out_of_conntrack() -> Result<()> {
    crate::xdp::flood_from_one_host("", "tc")
}
