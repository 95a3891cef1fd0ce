//! A caller that asks for all that it can gets its share, and keeps no validator out.

use std::{io::Write, iter::repeat_n, thread, time::Duration};

use anyhow::{Result, bail, ensure};
use proxy_common::probe::PathCheck;
use proxy_lab::{
    Agent, Site, agent,
    crowd::{busy_during, failed_validations},
    flood::{Flooder, conntrack_entries},
    http,
    lan::{API_VIPS, INGRESS_VIPS, addresses},
    packet::stranger,
    site::CLIENT,
    solver::{self, Server},
    wait_for,
};
use serde_json::Value;

use crate::path_check::ask;

const VIP: std::net::IpAddr = API_VIPS[1];

/// An ingress that takes `delay` for each reply, and knows every token but `junk`.
fn ingress(site: &Site, delay: Duration) -> Result<Server> {
    Server::start(&site.router, "[::]:80", move |head, mut stream| {
        thread::sleep(delay);
        let reply = match solver::token(head) {
            "junk" => "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n".to_owned(),
            token => solver::ok(&solver::answer(token)),
        };
        Ok(stream.write_all(reply.as_bytes())?)
    })
}

fn wait_for_connections(agent: &Agent, count: usize) -> Result<()> {
    agent.daemon.wait_until(|| {
        ensure!(agent.status("/connections")?.as_u64() >= Some(count as u64), "too few so far");
        Ok(())
    })
}

/// While `callers` sources keep `each` connections busy, 50 validators behind one NAT address pass,
/// and so do 50 with addresses of their own. Gives the most connections to the ingress that it saw.
fn validators_pass(site: &Site, flags: &str, callers: u32, each: usize) -> Result<usize> {
    // A caller whose connections are closed must be able to open them again.
    let agent = Agent::start(&site.node, &format!("--source-rate 100 --total-rate 500 {flags}"))?;
    let outside = Flooder::new(site)?.host;
    let crowd = (0..callers).flat_map(|n| repeat_n(stranger(n), each));
    busy_during(&outside, crowd, VIP, || {
        wait_for_connections(&agent, each * 3 / 4)?;
        let behind_nat = repeat_n(addresses(CLIENT)[1], 50);
        assert_eq!(failed_validations(&site.client, behind_nat, VIP), [""; 0]);
        assert_eq!(failed_validations(&outside, (100..150).map(stranger), VIP), [""; 0]);
        assert_eq!(ask(site)?, Some(PathCheck::Passed(None)));
        Ok(site.node.run("ss -Htn dport = :80")?.lines().count())
    })
}

#[test]
fn one_caller_keeps_256_connections_busy_at_a_slow_ingress() -> Result<()> {
    let site = Site::new()?;
    let _ingress = ingress(&site, Duration::from_secs(1))?;
    validators_pass(&site, "", 1, 256).map(drop)
}

#[test]
fn one_caller_keeps_100_connections_busy_and_one_ingress_vip_drops_packets() -> Result<()> {
    let site = Site::new()?;
    let (_ingress, silent) = (ingress(&site, Duration::from_millis(100))?, addresses(102)[1]);
    site.router.hold(silent)?;
    let rule = format!("ip6 daddr {silent} tcp dport 80 drop");
    let table =
        format!("table inet t {{ chain c {{ type filter hook input priority 0; {rule}; }}; }}");
    site.router.feed("nft -f -", &table)?;
    let flags = format!("--ingress-vip {}", agent::list(&[silent, INGRESS_VIPS[1]]));
    validators_pass(&site, &flags, 1, 100).map(drop)
}

#[test]
fn three_callers_pipeline_on_200_connections_each() -> Result<()> {
    let site = Site::new()?;
    let _ingress = ingress(&site, Duration::from_millis(300))?;
    let to_ingress = validators_pass(&site, "", 3, 200)?;
    assert!((1..=128).contains(&to_ingress), "{to_ingress} connections to the ingress");
    Ok(())
}

#[test]
fn an_ingress_that_hangs_on_junk_delays_no_validator_and_gets_at_most_128_connections() -> Result<()>
{
    let site = Site::new()?;
    let ingress =
        Server::start(&site.router, "[::]:80", |head, mut stream| match solver::token(head) {
            "junk" => Ok(()),
            token => Ok(stream.write_all(solver::ok(&solver::answer(token)).as_bytes())?),
        })?;
    let vips = [102, 103, 104].map(|n| addresses(n)[1]);
    vips.into_iter().try_for_each(|vip| site.router.hold(vip))?;
    let _agent = Agent::start(&site.node, &format!("--ingress-vip {}", agent::list(&vips)))?;
    let outside = Flooder::new(&site)?.host;
    busy_during(&outside, repeat_n(stranger(0), 100), VIP, || {
        wait_for("a second attempt for each request", || {
            ensure!(ingress.seen().len() >= 128, "not yet");
            Ok(())
        })?;
        assert_eq!(failed_validations(&outside, (100..150).map(stranger), VIP), [""; 0]);
        assert!(site.node.run("ss -Htn dport = :80")?.lines().count() <= 128);
        Ok(())
    })
}

#[test]
fn an_ingress_that_closes_after_each_reply_uses_up_neither_conntrack_nor_ports() -> Result<()> {
    let site = Site::new()?;
    let ingress = Server::start(&site.router, "[::]:80", |_, mut stream| {
        stream.write_all(
            b"HTTP/1.1 404 Not Found\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
        )?;
        bail!("that is all")
    })?;
    let agent = Agent::start(&site.node, "")?;
    busy_during(&site.client, repeat_n(addresses(CLIENT)[1], 8), VIP, || {
        wait_for("the caller to spend its budget", || {
            let is_spent = agent.count("packets/tc_dropped_source")? > 50;
            ensure!(is_spent || ingress.seen().len() > 5000, "not yet");
            Ok(())
        })
    })?;
    let entries = conntrack_entries(&site.node)?;
    assert!(ingress.seen().len() >= 256 && entries <= 2500, "{entries} conntrack entries");
    assert_eq!(site.node.run("ss -Htn state time-wait dport = :80")?, "");
    Ok(())
}

#[test]
fn answered_challenges_stay_in_the_log_and_the_status_beside_junk() -> Result<()> {
    let site = Site::new()?;
    let _ingress = ingress(&site, Duration::ZERO)?;
    let agent = Agent::start(&site.node, "--flood-guard off")?;
    let tokens = ["one", "two", "three", "four", "five"];
    // The junk comes from the validator's own address, as it would behind one NAT.
    let junk = || (0..40).try_for_each(|_| site.send(&http::challenge_request("junk")).map(drop));
    for token in tokens {
        junk()?;
        http::validate(&site.client, API_VIPS[0], token)?;
    }
    junk()?;
    let recent = agent.status("/recent_challenges")?;
    let listed = Vec::from_iter(recent.as_array().unwrap().iter().map(|one| &one["token"]));
    for token in tokens {
        assert!(listed.contains(&&Value::from(token)), "{token} is not in {listed:?}");
        agent.daemon.wait_for_log(&format!("token=\"{token}\" status=200"))?;
    }
    Ok(())
}
