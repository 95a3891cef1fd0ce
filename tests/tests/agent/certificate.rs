//! The main job: a real CA issues a certificate for the API's name.

use anyhow::Result;
use proxy_lab::{
    bare_metal::BareMetal,
    lan::{API_NAME, API_VIPS, addresses},
    site::CLIENT,
};

fn issued_before_and_after_a_failover(family: usize) -> Result<()> {
    let mut cluster = BareMetal::start(&[API_VIPS[family]])?;
    let agents = cluster.start_agents()?;
    for (holder, agent) in agents[..2].iter().enumerate() {
        if holder > 0 {
            cluster.fail_over()?;
        }
        assert_eq!(agent.count("challenges/answered")?, 0);
        assert!(cluster.order()?.contains(&format!("DNS:{API_NAME}")));
        assert_eq!(
            agent.status("/recent_challenges/0/client")?,
            addresses(CLIENT)[family].to_string()
        );
        assert!(agent.count("packets/tc_steered")? > 0);
    }
    assert_eq!(agents[0].status("/hooks/tc")?.to_string(), "[]");
    Ok(())
}

#[test]
fn pebble_issues_over_ipv4_before_and_after_a_failover() -> Result<()> {
    issued_before_and_after_a_failover(0)
}

#[test]
fn pebble_issues_over_ipv6_before_and_after_a_failover() -> Result<()> {
    issued_before_and_after_a_failover(1)
}
