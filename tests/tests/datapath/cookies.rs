//! What SYN cookies depend on, and what happens without them.

use std::{fs, net::IpAddr};

use anyhow::{Result, ensure};
use proxy_lab::{
    Agent, Site,
    forged::{Flood, Shape},
    http,
    lan::API_VIPS,
    wait_for,
};
use serde_json::json;

use crate::floods::Guarded;

/// It spends the total, and never fills a listener's queue.
pub const FLOOD: Flood = Flood { vip: API_VIPS[1], shape: Shape::BadChecksum, rate: 1000 };
/// Flags for a total budget that the flood keeps empty. At the default rate several tokens come back
/// between two of its batches, and a validator would nearly always find one.
pub const SMALL_TOTAL: &str = "--total-rate 1 --total-burst 64";

/// Validates until `counter` rises, as a lucky call finds a token in the total. All must pass.
pub fn validate_until(site: &Site, agent: &Agent, vip: IpAddr, counter: &str) -> Result<()> {
    let count = || agent.count(&format!("packets/{counter}"));
    let before = count()?;
    wait_for(counter, || {
        http::validate(&site.client, vip, "token").unwrap();
        ensure!(count()? > before, "it has not risen");
        Ok(())
    })
}

#[test]
fn with_cookies_turned_off_the_reserve_serves_and_the_status_says_so() -> Result<()> {
    let Guarded { site, agent, flooder, .. } = &Guarded::by("xdp", SMALL_TOTAL)?;
    assert_eq!(agent.status("/warnings")?, json!([]));
    site.node.sysctl("ipv4/tcp_syncookies", "0")?;
    FLOOD.during(flooder, || validate_until(site, agent, API_VIPS[0], "reserve_drawn"))?;
    assert_eq!(agent.count("packets/xdp_cookie_sent")?, 0);
    assert!(agent.describe()?.contains("no SYN cookies: net.ipv4.tcp_syncookies is 0"));
    assert_eq!(site.node.enter(|| fs::read_to_string("/proc/sys/net/ipv4/tcp_syncookies"))?, "0\n");
    Ok(())
}

mod with_tcx {
    use super::*;

    fn validate_under_flood(Guarded { site, flooder, .. }: &Guarded, agent: &Agent) -> Result<()> {
        let validate = |vip| validate_until(site, agent, vip, "cookie_redeemed");
        FLOOD.during(flooder, || API_VIPS.into_iter().try_for_each(validate)).map(drop)
    }

    #[test]
    fn a_cookie_has_the_right_checksum_when_its_syn_left_that_to_the_hardware() -> Result<()> {
        let guarded = Guarded::by("tc", SMALL_TOTAL)?;
        // The node now finishes such checksums itself, and so the client verifies them.
        guarded.site.node.run("ethtool -K eth0 tx off")?;
        validate_under_flood(&guarded, &guarded.agent)?;
        assert_eq!(guarded.site.client.counter("TcpInCsumErrors")?, 0);
        Ok(())
    }

    #[test]
    fn a_newer_agents_cookies_are_accepted_during_an_upgrade() -> Result<()> {
        let older = Guarded::by("tc", "")?;
        let newer = Agent::start(&older.site.node, SMALL_TOTAL)?;
        // The older agent sees only what the newer one admits, so it has no use for cookies.
        validate_under_flood(&older, &newer)
    }
}
