//! Validations get through floods, and the agent stays small.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use proxy_lab::{
    Site,
    flood::{Flooder, HalfSent, conntrack_entries},
    lan::API_VIPS,
    load::challenges_during,
    packet::stranger,
    wait_for,
};

/// Budgets that let all 10,000 through, so that only the agent's own caps hold them.
const WIDE_OPEN: &str = "--source-burst 20000 --total-burst 20000";
/// On a busy machine the listener's queue overflows, and a few connections are lost or very late.
const NEARLY_ALL: usize = 9000;

/// One host tries 10,000 half-sent requests, of which at least `sent` get as far as the agent.
fn under_half_sent_requests(
    flags: &str,
    from: fn(u32) -> IpAddr,
    sent: usize,
    cap: u64,
) -> Result<()> {
    let (site, agent, _solver) = Site::serving(flags)?;
    let flooder = Flooder::new(&site)?;
    site.validate()?;
    let mut most = 0;
    let passed = challenges_during(&site.client, &API_VIPS, || {
        let mut held = HalfSent::open(&flooder.host, 10_000, from, (API_VIPS[1], 80).into())?;
        wait_for("the requests to be sent and to time out", || {
            most = most.max(agent.status("/connections")?.as_u64().unwrap());
            ensure!(held.send() >= sent && agent.count("refusals/head_too_slow")? > 0, "not yet");
            Ok(())
        })
    })?;
    let peak = agent.daemon.proc_number("status", "VmHWM")?;
    println!("{passed} rounds passed; at most {most} connections and {peak} kB");
    // The validator's own connections are among them.
    assert!((cap - 2..=cap + 2).contains(&most), "{most} connections");
    assert!(peak * 1024 < 24_000_000, "{peak} kB");
    Ok(())
}

#[test]
fn half_sent_requests_from_one_source() -> Result<()> {
    under_half_sent_requests("", |_| stranger(0), 256, 256)
}

#[test]
fn half_sent_requests_from_one_source_within_its_budget() -> Result<()> {
    under_half_sent_requests(WIDE_OPEN, |_| stranger(0), NEARLY_ALL, 256)
}

#[test]
fn half_sent_requests_with_the_guard_off() -> Result<()> {
    under_half_sent_requests("--flood-guard off", |_| stranger(0), NEARLY_ALL, 512)
}

#[test]
fn half_sent_requests_from_a_thousand_sources() -> Result<()> {
    under_half_sent_requests("", |n| stranger(n % 1000), 2000, 512)
}

#[test]
fn half_sent_requests_from_a_thousand_sources_with_the_guard_off() -> Result<()> {
    under_half_sent_requests("--flood-guard off", |n| stranger(n % 1000), NEARLY_ALL, 512)
}

#[test]
fn without_the_guard_each_syn_leaves_a_conntrack_entry() -> Result<()> {
    let (site, _agent, _solver) = Site::serving("--flood-guard off")?;
    Flooder::new(&site)?.deaf()?.syns(5000, 50_000)?;
    assert!(conntrack_entries(&site.node)? > 4500);
    Ok(())
}
