//! Traffic that is not ours is not disturbed.

use anyhow::Result;
use proxy_lab::{
    Agent, Site, http,
    lan::{API_VIPS, addresses},
    load::repeat_during,
    site::NODE,
    solver::Server,
};

fn neighbours(site: &Site) -> Result<[Server; 3]> {
    Ok([
        Server::named(&site.node, "[::]:6443", "api")?,
        Server::named(&site.node, "0.0.0.0:80", "router")?,
        Server::named(&site.node, &format!("[{}]:80", addresses(NODE)[1]), "router")?,
    ])
}

fn each_reaches_its_own(site: &Site) -> Result<()> {
    for (vip, node) in API_VIPS.into_iter().zip(addresses(NODE)) {
        let request = http::challenge_request("token");
        assert_eq!(http::send(&site.client, (vip, 6443), &request)?.body, "api");
        assert_eq!(http::send(&site.client, (node, 80), &request)?.body, "router");
    }
    Ok(())
}

#[test]
fn servers_that_started_first_are_undisturbed() -> Result<()> {
    let site = Site::new()?;
    let _servers = (neighbours(&site)?, site.solver()?, Agent::start(&site.node, "")?);
    site.validate()?;
    each_reaches_its_own(&site)
}

#[test]
fn servers_can_start_while_a_steered_connection_is_open() -> Result<()> {
    let (site, _agent, _solver) = Site::serving("")?;
    let open = site.client.enter(|| http::connect(None, (API_VIPS[0], 80).into()))?;
    http::exchange(&open, "GET / HTTP/1.1\r\nHost: kept\r\n\r\n")?;
    let _servers = neighbours(&site)?;
    each_reaches_its_own(&site)?;
    site.validate()
}

#[test]
fn the_api_port_is_untouched_while_agents_come_and_go() -> Result<()> {
    let site = Site::new()?;
    let _servers = neighbours(&site)?;
    let restarts = || (0..5).try_for_each(|_| Agent::start(&site.node, "").map(drop));
    repeat_during(std::time::Duration::from_millis(5), |_| each_reaches_its_own(&site), restarts)
        .map(drop)
}

#[test]
fn the_listener_and_the_admin_port_cannot_be_reached_from_outside() -> Result<()> {
    let (site, _agent, _solver) = Site::serving("")?;
    let request = http::challenge_request("token");
    assert_eq!(http::send(&site.node, ([127, 0, 0, 1], 8888), &request)?.status, 200);
    for address in [API_VIPS, addresses(NODE)].concat() {
        for port in [8888, 9780] {
            let error = http::send(&site.client, (address, port), &request).unwrap_err();
            assert!(format!("{error:#}").contains("refused"), "{error:#}");
        }
    }
    Ok(())
}
