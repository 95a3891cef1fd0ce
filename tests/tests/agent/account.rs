//! In account mode the agent answers for one ACME account, and the ingress has no say.

use anyhow::Result;
use proxy_common::probe::PathCheck;
use proxy_lab::{
    Agent, Site, agent,
    bare_metal::BareMetal,
    binary, http,
    lan::{API_NAME, API_VIPS, addresses},
    site::CLIENT,
};

use crate::path_check::ask;

const THUMBPRINT: &str = "-_0123456789abcdefghijklmnopqrstuvwxyzABCDE";

fn only_the_owner_is_issued_to_before_and_after_a_failover(family: usize) -> Result<()> {
    let mut cluster = BareMetal::start(&[API_VIPS[family]])?;
    let (owner, other) = (cluster.ca.account()?, cluster.ca.account()?);
    let agents = cluster.start_agents_for(&owner)?;

    let refusal = cluster.order_as(&other).unwrap_err().to_string();
    assert!(refusal.contains("acme:error:unauthorized"), "{refusal}");
    assert!(!cluster.ingress_log().contains("acme-challenge"), "nothing may be forwarded");

    cluster.stop_ingress();
    for (holder, agent) in agents[..2].iter().enumerate() {
        if holder > 0 {
            cluster.fail_over()?;
        }
        assert!(cluster.order_as(&owner)?.contains(&format!("DNS:{API_NAME}")));
        assert!(agent.count("challenges/self_answered")? > 0);
        let caller = agent.status("/recent_challenges/0/client")?;
        assert_eq!(caller, addresses(CLIENT)[family].to_string());
    }
    Ok(())
}

#[test]
fn pebble_issues_only_to_the_owner_over_ipv4() -> Result<()> {
    only_the_owner_is_issued_to_before_and_after_a_failover(0)
}

#[test]
fn pebble_issues_only_to_the_owner_over_ipv6() -> Result<()> {
    only_the_owner_is_issued_to_before_and_after_a_failover(1)
}

#[test]
fn only_a_checked_token_is_echoed_and_nothing_is_forwarded() -> Result<()> {
    let (site, agent, solver) = Site::serving(&format!("--account {THUMBPRINT}"))?;
    let request = http::challenge_request;
    let reply = site.send(&request("token?query"))?;
    assert_eq!((reply.status, reply.header("content-type")), (200, Some("text/plain")));
    assert_eq!(reply.body, format!("token.{THUMBPRINT}"));
    let head = site.send(&request("token").replace("GET", "HEAD"))?;
    assert_eq!((head.header("content-length"), head.body.as_str()), (Some("49"), ""));
    for refused in [request("%3Cscript%3E"), request("token").replace(API_NAME, "other.example")] {
        assert_eq!(site.send(&refused)?.status, 403);
    }
    assert_eq!(ask(&site)?, Some(PathCheck::Account(THUMBPRINT.parse()?)));
    assert!(solver.seen().is_empty());
    assert_eq!(
        (agent.count("challenges/self_answered")?, agent.count("challenges/answered")?),
        (2, 0)
    );
    assert_eq!(agent.status("/account")?, THUMBPRINT);
    Ok(())
}

#[test]
fn until_the_account_is_known_a_challenge_gets_503_and_is_not_forwarded() -> Result<()> {
    let (site, agent, solver) = Site::serving("--account pending")?;
    assert_eq!(site.send(&http::challenge_request("token"))?.status, 503);
    assert_eq!(ask(&site)?, Some(PathCheck::AccountPending));
    assert_eq!((agent.count("challenges/account_pending")?, solver.seen().len()), (1, 0));
    Ok(())
}

#[test]
fn a_source_that_asks_for_junk_hides_no_other_sources_challenge() -> Result<()> {
    let site = Site::new()?;
    let mut command = agent::command(&site.node, &binary("proxy-agent")?, "");
    command.env_remove("HTTP01_PROXY_INGRESS_VIP").env("HTTP01_PROXY_ACCOUNT", THUMBPRINT);
    let agent = Agent::launch(command)?;
    let junk = || (0..100).try_for_each(|_| site.send(&http::challenge_request("junk")).map(drop));
    junk()?;
    http::send(&site.client, (API_VIPS[1], 80), &http::challenge_request("real"))?;
    junk()?;
    assert_eq!(agent.status("/recent_challenges/15/token")?, "real");
    agent.daemon.wait_for_log("token=\"real\" status=200")
}
