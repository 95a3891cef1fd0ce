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
const FLOOD: Flood = Flood { vip: API_VIPS[1], shape: Shape::BadChecksum, rate: 10_000 };

/// Validates until a call has come in by cookie. Every call must pass.
pub fn validate_by_cookie(site: &Site, agent: &Agent, vip: IpAddr) -> Result<()> {
    let before = agent.count("packets/cookie_redeemed")?;
    wait_for("a cookie to be redeemed", || {
        http::validate(&site.client, vip, "token").unwrap();
        ensure!(agent.count("packets/cookie_redeemed")? > before, "none was");
        Ok(())
    })
}

#[test]
fn with_cookies_turned_off_the_reserve_serves_and_the_status_says_so() -> Result<()> {
    let guarded = Guarded::by("xdp")?;
    let Guarded { site, agent, flooder, .. } = &guarded;
    assert_eq!(agent.status("/warnings")?, json!([]));
    site.node.sysctl("ipv4/tcp_syncookies", "0")?;
    FLOOD.during(flooder, || guarded.wait_for("dropped_total").and_then(|()| site.validate()))?;
    assert!(agent.count("packets/reserve_drawn")? > 0);
    assert_eq!(agent.count("packets/xdp_cookie_sent")?, 0);
    assert!(agent.describe()?.contains("no SYN cookies: net.ipv4.tcp_syncookies is 0"));
    assert_eq!(site.node.enter(|| fs::read_to_string("/proc/sys/net/ipv4/tcp_syncookies"))?, "0\n");
    Ok(())
}

mod with_tcx {
    use super::*;

    fn validate_under_flood(Guarded { site, flooder, .. }: &Guarded, agent: &Agent) -> Result<()> {
        let validate = |vip| validate_by_cookie(site, agent, vip);
        FLOOD.during(flooder, || API_VIPS.into_iter().try_for_each(validate)).map(drop)
    }

    #[test]
    fn a_cookie_has_the_right_checksum_when_its_syn_left_that_to_the_hardware() -> Result<()> {
        let guarded = Guarded::by("tc")?;
        // The node now finishes such checksums itself, and so the client verifies them.
        guarded.site.node.run("ethtool -K eth0 tx off")?;
        validate_under_flood(&guarded, &guarded.agent)?;
        let errors = guarded.site.client.run("nstat -asz TcpInCsumErrors")?;
        assert_eq!(errors.split_whitespace().nth(2), Some("0"), "{errors}");
        Ok(())
    }

    #[test]
    fn a_newer_agents_cookies_are_accepted_during_an_upgrade() -> Result<()> {
        let older = Guarded::by("tc")?;
        let newer = Agent::start(&older.site.node, "")?;
        // The older agent sees only what the newer one admits, so it has no use for cookies.
        validate_under_flood(&older, &newer)
    }
}
