//! What the agent says of itself: routes, metrics, `proxy-agent status` and the log.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use proxy_lab::{
    Site, binary, http,
    lan::{API_VIPS, addresses},
    site::NODE,
};
use serde_json::Value;

#[test]
fn status_and_metrics_tell_what_happened() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    site.validate()?;
    site.send(&http::request("other.example", "/"))?;
    let metrics = agent.get("/metrics")?;
    for line in [
        "http01_proxy_ready 1",
        r#"http01_proxy_vip_held{vip="2001:db8::100"} 1"#,
        r#"http01_proxy_packets_total{outcome="tc_steered"} 3"#,
        r#"http01_proxy_guard_drops_total{hook="xdp",budget="source"} 0"#,
        r#"http01_proxy_challenges_total{result="answered"} 2"#,
        r#"http01_proxy_refusals_total{reason="path"} 1"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
    let text = agent.describe()?;
    for part in [
        "ready, on port 8888",
        "192.0.2.100, held on eth0",
        "sk_lookup, tc on eth0",
        "api.cluster.example token 200",
    ] {
        assert!(text.contains(part), "{part} is not in {text}");
    }
    let json = site.node.run(&format!("{} status -o JSON", binary("proxy-agent")?.display()))?;
    assert_eq!(serde_json::from_str::<Value>(&json)?["version"], env!("CARGO_PKG_VERSION"));
    Ok(())
}

#[test]
fn a_wildcard_admin_address_serves_the_nodes_address_and_no_vip() -> Result<()> {
    let (site, _agent, _solver) = Site::serving("--admin-address [::]:9780")?;
    for (node, vip) in addresses(NODE).into_iter().zip(API_VIPS) {
        for (route, status) in [("/healthz", 200), ("/readyz", 200), ("/metrics", 200), ("/", 404)]
        {
            let request = http::request("node", route);
            assert_eq!(http::send(&site.client, (node, 9780), &request)?.status, status);
            assert!(http::send(&site.client, (vip, 9780), &request).is_err());
        }
    }
    Ok(())
}

#[test]
fn each_challenge_is_logged_or_counted_as_left_out() -> Result<()> {
    let (site, mut agent, _solver) = Site::serving("--log-format json")?;
    (0..100).try_for_each(|_| site.validate())?;
    ensure!(agent.daemon.stop()?.success());
    let lines =
        agent.daemon.log().lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let logged =
        lines.iter().filter(|line| line["token"] == "token" && line["status"] == 200).count()
            as u64;
    let left_out: u64 = lines.iter().filter_map(|line| line["count"].as_u64()).sum();
    assert!(logged >= 10 && left_out > 0);
    assert_eq!(logged + left_out, 200);
    Ok(())
}

#[test]
fn only_a_caller_on_the_node_sees_recent_callers_and_tokens() -> Result<()> {
    let (site, agent, _solver) = Site::serving("--admin-address [::]:9780")?;
    site.validate()?;
    let recent = |host, address: IpAddr| {
        let reply = http::send(host, (address, 9780), &http::request("node", "/status"))?;
        let status: Value = serde_json::from_str(&reply.body)?;
        assert_eq!(status["counters"]["challenges"]["answered"], 2);
        anyhow::Ok(status["recent_challenges"].as_array().map(Vec::len))
    };
    for (node, loopback) in addresses(NODE).into_iter().zip(["127.0.0.1", "::1"]) {
        assert_eq!(recent(&site.client, node)?, Some(0));
        assert_eq!(recent(&site.node, loopback.parse()?)?, Some(2));
    }
    assert_eq!(agent.status("/recent_challenges/1/token")?, "token");
    Ok(())
}
