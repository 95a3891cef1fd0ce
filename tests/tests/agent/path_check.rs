//! The path check tells the truth about the ingress, and names the usual mistakes.

use std::iter::repeat_n;

use anyhow::{Result, ensure};
use proxy_common::probe::{self, HINT_HEADER, Hint, PathCheck};
use proxy_lab::{
    Agent, Host, Site,
    crowd::busy_during,
    http,
    ingress::Ingress,
    lan::{API_NAME, API_VIPS, INGRESS_VIPS, addresses},
    site::CLIENT,
    solver::Server,
};

use crate::ingress::replying;

pub fn ask(site: &Site) -> Result<Option<PathCheck>> {
    let reply = site.send(&http::challenge_request(probe::TOKEN))?;
    Ok(PathCheck::from_response(reply.status, reply.header(HINT_HEADER), reply.body.as_bytes()))
}

fn status_and_log_name(agent: &Agent, hint: Hint) -> Result<()> {
    assert_eq!(agent.status("/ingress/hint")?, hint.explanation());
    assert!(agent.describe()?.contains(hint.explanation()));
    agent.daemon.wait_for_log(hint.explanation())
}

/// `translator` sends what comes for the ingress VIP back to the API VIP.
fn a_loop_is_cut_and_named(
    site: &Site,
    translator: &Host,
    hook: &str,
    flags: &str,
    refusal: &str,
) -> Result<()> {
    let rules = format!(
        "table ip back {{
            chain there {{ type nat hook {hook} priority -100; ip daddr {} dnat to {}; }}
            chain back {{ type nat hook postrouting priority 100; ct status dnat masquerade; }}
        }}",
        INGRESS_VIPS[0], API_VIPS[0]
    );
    translator.feed("nft -f -", &rules)?;
    let agent = Agent::start(&site.node, &format!("--ingress-vip {} {flags}", INGRESS_VIPS[0]))?;
    assert_eq!(ask(site)?, Some(PathCheck::IngressDown(Some(Hint::Loop))));
    let reply = site.send(&http::challenge_request("token"))?;
    assert!(reply.status == 502 && reply.body.contains("loop"), "{reply:?}");
    assert_eq!((agent.count(refusal)?, agent.count("challenges/loop")?), (2, 1));
    status_and_log_name(&agent, Hint::Loop)
}

#[test]
fn a_loop_on_the_node_is_cut_at_the_first_hop() -> Result<()> {
    let site = Site::new()?;
    a_loop_is_cut_and_named(&site, &site.node, "output", "", "refusals/loop")
}

#[test]
fn a_loop_through_another_host_is_cut_at_the_first_hop() -> Result<()> {
    let site = Site::new()?;
    site.router.sysctl("ipv4/ip_forward", "1")?;
    a_loop_is_cut_and_named(&site, &site.router, "prerouting", "", "refusals/loop")
}

#[test]
fn a_loop_is_not_taken_for_a_proxy_protocol_mismatch() -> Result<()> {
    let (site, flags) = (Site::new()?, "--ingress-proxy-protocol");
    a_loop_is_cut_and_named(&site, &site.node, "output", flags, "refusals/malformed")
}

#[test]
fn a_proxy_protocol_mismatch_is_named_either_way() -> Result<()> {
    for (haproxy, flags, hint) in [
        ("accept-proxy", "", Hint::ProxyProtocolMissing),
        ("", "--ingress-proxy-protocol", Hint::ProxyProtocolUnexpected),
    ] {
        let site = Site::new()?;
        let _ingress = Ingress::with_options(&site.router, &INGRESS_VIPS, 80, haproxy)?;
        let agent = Agent::start(&site.node, flags)?;
        assert_eq!(ask(&site)?, Some(PathCheck::IngressDown(Some(hint))));
        status_and_log_name(&agent, hint)?;
    }
    Ok(())
}

#[test]
fn a_redirect_to_https_is_a_warning_that_ends_with_its_cause() -> Result<()> {
    let site = Site::new()?;
    let agent = Agent::start(&site.node, "")?;
    let redirect =
        format!("HTTP/1.1 302 Found\r\nLocation: https://{API_NAME}/\r\nContent-Length: 0\r\n\r\n");
    let ingress = replying(&site, redirect)?;
    assert_eq!(ask(&site)?, Some(PathCheck::Passed(Some(Hint::RedirectsToHttps))));
    status_and_log_name(&agent, Hint::RedirectsToHttps)?;
    drop(ingress);
    let _solver = site.solver()?;
    assert_eq!(ask(&site)?, Some(PathCheck::Passed(None)));
    agent.wait_for_status("/ingress/hint", ())
}

#[test]
fn a_busy_agent_says_so_and_does_not_blame_the_ingress() -> Result<()> {
    let site = Site::new()?;
    let ingress = Server::start(&site.router, "[::]:80", |_, _| Ok(()))?;
    let agent = Agent::start(&site.node, &format!("--ingress-vip {}", INGRESS_VIPS[0]))?;
    // Only a caller from the path check's own address can keep it waiting.
    busy_during(&site.client, repeat_n(addresses(CLIENT)[0], 64), API_VIPS[0], || {
        agent.daemon.wait_until(|| {
            ensure!(ingress.seen().len() == 64, "not yet");
            Ok(())
        })?;
        assert_eq!(ask(&site)?, Some(PathCheck::Busy));
        assert_eq!(agent.count("path_checks/busy")?, 1);
        Ok(())
    })
}
