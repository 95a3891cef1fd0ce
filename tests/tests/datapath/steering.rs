//! Every kind of caller reaches the agent, on a node that has conntrack and a NAT chain.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use proxy_lab::{
    Agent, Site, agent, http,
    lan::{self, API_VIPS, addresses},
    site::CLIENT,
    wait_for,
};

#[test]
fn another_host_a_pod_and_the_node_itself_are_steered_in_both_families() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    for caller in [&site.client, &lan::pod(&site.node)?, &site.node] {
        for vip in API_VIPS {
            http::validate(caller, vip, "token")?;
        }
    }
    assert_eq!(agent.count("challenges/answered")?, 6);
    assert_eq!(agent.status("/hooks/sk_lookup")?, true);
    Ok(())
}

#[test]
fn many_vips_are_steered() -> Result<()> {
    let vips: Vec<IpAddr> = (200..208).flat_map(addresses).collect();
    let (site, _agent, _solver) = Site::serving(&format!("--api-vip {}", agent::list(&vips)))?;
    for &vip in &vips {
        site.node.hold(vip)?;
        http::validate(&site.client, vip, "token")?;
    }
    Ok(())
}

#[test]
fn a_source_port_can_be_used_again_in_time_wait() -> Result<()> {
    let (site, _agent, _solver) = Site::serving("")?;
    for (from, vip) in addresses(CLIENT).into_iter().zip(API_VIPS) {
        let node_enters = |state| {
            wait_for(state, || {
                let sockets =
                    site.node.run(&format!("ss -Htn state {state} dst [{from}]:40000"))?;
                ensure!(!sockets.is_empty(), "the node has no such socket");
                Ok(())
            })
        };
        for _ in 0..5 {
            let stream = site
                .client
                .enter(|| http::connect(Some((from, 40_000).into()), (vip, 80).into()))?;
            http::pass_challenge(&stream, "token")?;
            // The node closes first, so it is the one to wait. Our FIN must come later still: some
            // kernels reset one that arrives while they swap the socket for its small stand-in.
            node_enters("fin-wait-2")?;
            drop(stream);
            node_enters("time-wait")?;
            wait_for("the client's port to be free", || {
                ensure!(site.client.run("ss -Htan")?.is_empty(), "it is in use");
                Ok(())
            })?;
        }
    }
    Ok(())
}

#[test]
fn syn_cookies_work_with_the_guard_on() -> Result<()> {
    let site = Site::new()?;
    site.node.sysctl("ipv4/tcp_syncookies", "2")?;
    let (_agent, _solver) = (Agent::start(&site.node, "")?, site.solver()?);
    for caller in [&site.client, &lan::pod(&site.node)?, &site.node] {
        for vip in API_VIPS.repeat(5) {
            http::validate(caller, vip, "token")?;
        }
    }
    assert_eq!(site.node.counter("TcpExtSyncookiesRecv")?, 30);
    Ok(())
}

#[test]
fn socket_steering_attaches_no_tc_and_says_what_that_leaves_unguarded() -> Result<()> {
    let (site, agent, _solver) = Site::serving("--steering socket")?;
    site.validate()?;
    assert_eq!(agent.status("/hooks/tc")?.to_string(), "[]");
    assert!(agent.status("/unguarded/0")?.to_string().contains("--steering socket"));
    Ok(())
}

#[test]
fn the_programs_log_only_at_debug_level() -> Result<()> {
    let (site, quiet, _solver) = Site::serving("")?;
    http::validate(&site.node, API_VIPS[0], "token")?;
    assert!(!quiet.daemon.log().contains("steered"));
    drop(quiet);
    let agent = Agent::start(&site.node, "--log-level debug")?;
    http::validate(&site.node, API_VIPS[0], "token")?;
    agent.daemon.wait_for_log("sk_lookup steered")
}
