//! The agent serves without privilege, and leaves nothing behind.

use std::fs;

use anyhow::{Result, ensure};
use proxy_lab::{Agent, Site, bpf, lan::API_VIPS, wait_for};
use rustix::process::Signal;

#[test]
fn after_sigkill_no_program_map_link_qdisc_or_rule_remains() -> Result<()> {
    let site = Site::new()?;
    let state = || {
        ["tc qdisc show", "nft list ruleset", "ip rule", "ss -Hltn"]
            .map(|line| site.node.run(line).unwrap())
    };
    let (before, _solver) = (state(), site.solver()?);
    let mut agent = Agent::start(&site.node, "--xdp-interface eth0")?;
    site.validate()?;
    let mut queries = Vec::new();
    for kind in ["prog", "map", "link"] {
        let held = bpf::held_by(agent.daemon.pid(), kind)?;
        assert!(held.len() >= 2, "{kind}: {held:?}");
        queries.extend(held.iter().map(|(id, _)| format!("bpftool {kind} show id {id}")));
    }
    queries.iter().try_for_each(|query| site.node.run(query).map(drop))?;

    agent.daemon.signal(Signal::KILL)?;
    agent.daemon.wait()?;
    for query in &queries {
        wait_for(query, || {
            ensure!(site.node.run(query).is_err(), "it is still there");
            Ok(())
        })?;
    }
    assert_eq!(state(), before);
    assert!(site.validate().is_err());
    Ok(())
}

#[test]
fn no_thread_holds_a_capability_and_the_vip_is_still_followed() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    for task in fs::read_dir(format!("/proc/{}/task", agent.daemon.pid()))? {
        let status = fs::read_to_string(task?.path().join("status"))?;
        for set in ["CapInh", "CapPrm", "CapEff", "CapAmb"] {
            assert!(status.contains(&format!("{set}:\t0000000000000000")), "{status}");
        }
        assert!(status.contains("NoNewPrivs:\t1"), "{status}");
    }
    assert_eq!(agent.status("/landlock")?, true, "this test needs a kernel with Landlock");

    API_VIPS.into_iter().try_for_each(|vip| site.node.release(vip))?;
    agent.wait_for_status("/vips/1/held", false)?;
    API_VIPS.into_iter().try_for_each(|vip| site.node.hold(vip))?;
    agent.wait_for_status("/vips/1/held", true)?;
    site.validate()
}
