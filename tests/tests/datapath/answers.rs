//! With the total budget spent, real clients get their answers from the data path, and leave nothing.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, ensure};
use proxy_common::probe::CHALLENGE_PREFIX;
use proxy_lab::{
    Agent, Host,
    acme::Ca,
    caller::Caller,
    conntrack,
    flood::OWN_ADDRESSES,
    http,
    lan::{API_NAME, API_VIPS, addresses},
    site::CLIENT,
    solver, wait_for,
};

use crate::{
    cookies::{BY_COOKIE, FLOOD, SMALL_TOTAL, spend_total, validate_until},
    guarded::{Guarded, account_mode},
};

const CALLS: usize = 5;
/// Its arguments are the URL, the host and a count.
const PYTHON: &str = "import sys, urllib.request as u
for _ in range(int(sys.argv[3])):
    sys.stdout.buffer.write(u.build_opener(u.ProxyHandler({})).open(u.Request(sys.argv[1], headers={'Host': sys.argv[2]}), timeout=20).read())";

fn curl(client: &Host, url: &str) -> Result<String> {
    let line = format!(
        "curl -q -sS --max-time 20 --fail-early --noproxy * -H @- {}",
        [url; CALLS].join(" ")
    );
    client.feed(&line, &format!("Host: {API_NAME}"))
}

fn python(client: &Host, url: &str) -> Result<String> {
    client.feed(&format!("/usr/bin/python3 -I - {url} {API_NAME} {CALLS}"), PYTHON)
}

/// Drops every tenth packet for port 80 that the client sends, and every tenth that it is sent.
fn lose_packets(guarded: &Guarded) -> Result<()> {
    let lose = "numgen inc mod 10 9 counter drop";
    let sent = format!(
        "table netdev lossy {{ chain in {{ type filter hook ingress device port{CLIENT} priority 0; tcp dport 80 {lose}; }}; }}"
    );
    let received = format!(
        "table inet lossy {{ chain in {{ type filter hook input priority 0; tcp sport 80 {lose}; }}; }}"
    );
    guarded.site.lan.switch.feed("nft -f -", &sent)?;
    guarded.site.client.feed("nft -f -", &received).map(drop)
}

/// curl and Python call in both families, and pebble validates `vip`. `flags` are for the hook.
pub fn clients_are_answered(guarded: Guarded, flags: &str, vip: IpAddr) -> Result<Guarded> {
    let hook = guarded.hook;
    let ca = Ca::start(&guarded.site.client, addresses(CLIENT)[0], &[vip])?;
    let account = ca.account()?;
    let guarded = guarded
        .restart(hook, &format!("{flags} {SMALL_TOTAL} --account {}", account.thumbprint))?;
    lose_packets(&guarded)?;
    let client = &guarded.site.client;
    // A token comes back each second, and the flood takes nearly all of them.
    FLOOD.during(&guarded.flooder, || {
        guarded.wait_for("cookie_sent", 0)?;
        for (call, vip) in
            [curl, python].into_iter().flat_map(|call| API_VIPS.map(|vip| (call, vip)))
        {
            let before = guarded.count("answered")?;
            let bodies = call(
                client,
                &format!("http://{}{CHALLENGE_PREFIX}token", SocketAddr::new(vip, 80)),
            )?;
            assert_eq!(bodies, format!("token.{}", account.thumbprint).repeat(CALLS));
            assert!(guarded.count("answered")? > before, "the data path answered none");
        }
        let before = guarded.count("answered")?;
        assert!(ca.order_as(client, &account)?.contains(API_NAME));
        ensure!(guarded.count("answered")? > before, "the data path did not answer pebble");
        Ok(())
    })?;
    for losses in
        [guarded.site.lan.switch.run("nft list ruleset")?, client.run("nft list ruleset")?]
    {
        assert!(losses.contains("counter packets") && !losses.contains("packets 0 "), "{losses}");
    }
    guarded.site.lan.switch.run("nft delete table netdev lossy")?;
    client.run("nft delete table inet lossy")?;
    Ok(guarded)
}

/// The agent must be in account mode, with the budgets of [`BY_COOKIE`].
pub fn an_answer_leaves_nothing(guarded: &Guarded) -> Result<()> {
    let Guarded { site, agent, flooder, .. } = guarded;
    spend_total(guarded)?;
    for ((from, vip), port) in OWN_ADDRESSES.into_iter().zip(API_VIPS).zip([100, 200]) {
        let mut caller = Caller::new(flooder, (from, port).into(), vip)?;
        caller.open_by_cookie()?;
        caller.pass_challenge()?;
        caller.close()?;
        let entries = conntrack::entries(&site.node)?;
        assert!(
            entries.iter().all(|entry| entry.caller_port != caller.from.port()),
            "{entries:#?}"
        );
        assert_eq!(site.node.run(&format!("ss -Htan dst {}", caller.from))?, "");
    }
    assert!(guarded.count("answered")? >= 2);
    assert_eq!(
        (agent.count("challenges/self_answered")?, agent.count("packets/cookie_redeemed")?),
        (0, 0)
    );
    let metrics = agent.get("/metrics")?;
    let counter = format!(r#"http01_proxy_packets_total{{outcome="{}_answered"}}"#, guarded.hook);
    assert!(metrics.contains(&counter) && metrics.contains("http01_proxy_data_path_answering 1"));
    Ok(())
}

fn answering(hook: &'static str) -> Result<Guarded> {
    Guarded::by(hook, &format!("{BY_COOKIE} {}", account_mode()))
}

#[test]
fn xdp_answers_curl_python_and_pebble_although_packets_are_lost() -> Result<()> {
    let flags = "--steering socket --xdp-interface eth0";
    clients_are_answered(Guarded::by("xdp", "")?, flags, API_VIPS[1]).map(drop)
}

#[test]
fn an_answer_from_xdp_leaves_no_socket_and_no_conntrack_entry() -> Result<()> {
    an_answer_leaves_nothing(&answering("xdp")?)
}

#[test]
fn what_is_not_plain_goes_to_the_agent_and_nothing_is_answered_while_pending() -> Result<()> {
    let guarded = answering("xdp")?;
    spend_total(&guarded)?;
    let call = |guarded: &Guarded, parts: &[&str]| {
        let mut caller = Caller::new(
            &guarded.flooder,
            (OWN_ADDRESSES[0], 100 * parts.len() as u16).into(),
            API_VIPS[0],
        )?;
        caller.open_by_cookie()?;
        let (last, others) = parts.split_last().unwrap();
        for part in others {
            caller.ask(part.as_bytes(), |_| {}, |_| true)?;
            caller.sequence += part.len() as u32;
        }
        let reply = caller.ask(last.as_bytes(), |_| {}, |reply| !reply.data.is_empty())?;
        anyhow::Ok(String::from_utf8(reply.data)?)
    };
    let request = http::challenge_request("token");
    // The second part is a whole challenge to look at, but its connection has a socket.
    assert!(call(&guarded, &["\r\n", &request])?.ends_with(&solver::answer("token")));
    assert_eq!(
        (guarded.count("answered")?, guarded.agent.count("challenges/self_answered")?),
        (0, 1)
    );

    let flags = format!("--steering socket --xdp-interface eth0 {BY_COOKIE} --account pending");
    let pending = guarded.restart("xdp", &flags)?;
    spend_total(&pending)?;
    assert!(call(&pending, &[&request])?.starts_with("HTTP/1.1 503"));
    assert!(pending.agent.get("/metrics")?.contains("http01_proxy_data_path_answering 0"));
    Ok(())
}

mod with_tcx {
    use super::*;

    #[test]
    fn tc_answers_curl_python_and_pebble_although_packets_are_lost() -> Result<()> {
        clients_are_answered(Guarded::by("tc", "")?, "", API_VIPS[0]).map(drop)
    }

    #[test]
    fn an_answer_from_tc_leaves_no_socket_and_no_conntrack_entry() -> Result<()> {
        an_answer_leaves_nothing(&answering("tc")?)
    }

    #[test]
    fn an_answer_has_the_right_checksum_when_its_request_left_that_to_the_hardware() -> Result<()> {
        let Guarded { site, agent, flooder, .. } = &answering("tc")?;
        // The node now finishes such checksums itself, and so the client verifies them.
        site.node.run("ethtool -K eth0 tx off")?;
        let validate = |vip| validate_until(site, agent, vip, "tc_answered");
        FLOOD.during(flooder, || API_VIPS.into_iter().try_for_each(validate))?;
        assert_eq!(site.client.counter("TcpInCsumErrors")?, 0);
        Ok(())
    }

    #[test]
    fn of_two_agents_each_answers_for_its_own_account() -> Result<()> {
        let (older, other) = (answering("tc")?, "-".repeat(43));
        let newer = Agent::start(&older.site.node, &format!("{BY_COOKIE} --account {other}"))?;
        FLOOD.during(&older.flooder, || {
            wait_for("the newer agent's answer", || {
                let before = newer.count("packets/tc_answered")?;
                let body = older.site.send(&http::challenge_request("token"))?.body;
                let is_newer = newer.count("packets/tc_answered")? > before;
                assert_eq!(
                    body,
                    if is_newer { format!("token.{other}") } else { solver::answer("token") }
                );
                ensure!(is_newer, "the older one answered");
                Ok(())
            })
        })?;
        Ok(())
    }
}
