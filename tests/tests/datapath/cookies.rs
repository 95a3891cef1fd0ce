//! What SYN cookies depend on, and what happens without them.

use std::{fs, net::IpAddr};

use anyhow::{Result, ensure};
use proxy_lab::{
    Agent, Site,
    caller::Caller,
    flood::OWN_ADDRESSES,
    forged::{Flood, Shape},
    http,
    lan::API_VIPS,
    remote::Remote,
    wait_for,
};
use serde_json::json;

use crate::guarded::{Guarded, modes};

/// It spends the total, and never fills a listener's queue.
pub const FLOOD: Flood = Flood { vip: API_VIPS[1], shape: Shape::BadChecksum, rate: 1000 };
/// Flags for a total budget that the flood keeps empty. At the default rate several tokens come back
/// between two of its batches, and a validator would nearly always find one.
pub const SMALL_TOTAL: &str = "--total-rate 1 --total-burst 64";
/// Flags under which a few SYNs spend the total, and which leave room for every caller's cookie.
pub const BY_COOKIE: &str = "--total-rate 1 --total-burst 250";

/// Sends enough SYNs, which the kernel discards, to spend the total.
pub fn spend_total(guarded: &Guarded) -> Result<()> {
    let (send, mut round) = (FLOOD.sender(&guarded.flooder)?, 0);
    wait_for("cookies", || {
        send(round)?;
        round += 1;
        ensure!(guarded.count("cookie_sent")? > 0, "none was sent");
        Ok(())
    })
}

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
    assert!(agent.get("/metrics")?.contains(r#"http01_proxy_warnings{kind="no_syn_cookies"} 1"#));
    assert_eq!(site.node.enter(|| fs::read_to_string("/proc/sys/net/ipv4/tcp_syncookies"))?, "0\n");
    Ok(())
}

#[test]
fn strict_conntrack_is_named_and_validations_pass_without_cookies() -> Result<()> {
    let guarded = Guarded::by("xdp", "")?;
    guarded.site.node.sysctl("netfilter/nf_conntrack_tcp_loose", "0")?;
    let rules = "table inet strict { chain in { type filter hook input priority 0; ct state invalid drop; }; }";
    guarded.site.node.feed("nft -f -", rules)?;
    let warning = guarded.agent.status("/warnings/0")?.to_string();
    assert!(
        ["nf_conntrack_tcp_loose", "--no-syn-cookies"].iter().all(|word| warning.contains(word)),
        "{warning}"
    );
    let metrics = guarded.agent.get("/metrics")?;
    assert!(metrics.contains(r#"http01_proxy_warnings{kind="strict_conntrack"} 1"#), "{metrics}");
    assert!(metrics.contains(r#"http01_proxy_warnings{kind="dnat"} 0"#), "{metrics}");

    let flags =
        "--steering socket --xdp-interface eth0 --total-rate 1 --total-burst 400 --no-syn-cookies";
    let guarded = guarded.restart("xdp", flags)?;
    assert_eq!(guarded.agent.status("/warnings")?, json!([]));
    let remote = Remote::new(&guarded.site)?;
    FLOOD.during(&guarded.flooder, || {
        guarded.wait_for("dropped_total", 0)?;
        assert_eq!(remote.failed_validations(API_VIPS[0]), [""; 0]);
        Ok(())
    })?;
    assert_eq!(guarded.count("cookie_sent")?, 0);
    Ok(())
}

/// The callers are so far away that their ACKs come after the older agent has gone.
fn an_older_agents_cookies_outlive_it(hook: &'static str, newer_flags: &str) -> Result<()> {
    for mode in modes() {
        let mut older = Guarded::by(hook, &format!("{SMALL_TOTAL} {mode}"))?;
        let (mut callers, mut newer) = (Vec::new(), None);
        FLOOD.during(&older.flooder, || {
            older.wait_for("cookie_sent", 0)?;
            for (from, vip) in OWN_ADDRESSES.into_iter().zip(API_VIPS) {
                callers
                    .push_mut(Caller::new(&older.flooder, (from, 100).into(), vip)?)
                    .open_by_cookie()?;
            }
            // Its budget is so large that it has no cause of its own to accept cookies.
            let flags =
                format!("{newer_flags} {mode} --total-burst 1000000 --source-burst 1000000");
            newer = Some(Agent::start(&older.site.node, &flags)?);
            let sent = older.count("cookie_sent")?;
            older.wait_for("cookie_sent", sent + 100)
        })?;
        assert!(older.agent.daemon.stop()?.success());
        callers.iter_mut().try_for_each(Caller::pass_challenge)?;
    }
    Ok(())
}

#[test]
fn a_cookie_from_xdp_is_accepted_after_an_upgrade() -> Result<()> {
    an_older_agents_cookies_outlive_it("xdp", "--steering socket --xdp-interface eth0")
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
    fn a_cookie_from_tc_is_accepted_after_an_upgrade() -> Result<()> {
        an_older_agents_cookies_outlive_it("tc", "")
    }

    #[test]
    fn a_newer_agents_cookies_are_accepted_during_an_upgrade() -> Result<()> {
        let older = Guarded::by("tc", "")?;
        let newer = Agent::start(&older.site.node, SMALL_TOTAL)?;
        // The older agent sees only what the newer one admits, so it has no use for cookies.
        validate_under_flood(&older, &newer)
    }
}
