//! Following the node costs little, however many routes and pods it has.

use std::fs;

use anyhow::Result;
use proxy_lab::{Agent, Site, agent, binary, lan::API_VIPS};
use serde_json::json;
use tempfile::NamedTempFile;

#[test]
fn pods_cause_no_dump_of_the_routes_and_a_new_uplink_does() -> Result<()> {
    let (site, trace) = (Site::new()?, NamedTempFile::new()?);
    let strace = ["strace", "-D", "-f", "-e", "trace=sendto", "-o", trace.path().to_str().unwrap()];
    let agent = Agent::launch(agent::wrapped(&site.node, &strace, &binary("proxy-agent")?, ""))?;
    let dumps = || anyhow::Ok(fs::read_to_string(&trace)?.matches("RTM_GETROUTE").count());
    let before = dumps()?;

    for n in 0..5 {
        let pod = format!(
            "link add pod{n} up type veth peer inside{n}
            link set inside{n} up
            address add 198.51.100.{}/30 dev pod{n}
            route add 203.0.113.{n} dev pod{n}
            route add default dev pod{n} table 20{n}
            link del pod{n}",
            4 * n + 1
        );
        site.node.feed("ip -batch -", &pod)?;
        // Events are taken in order, so the pod's have been when this one has.
        let is_held = n % 2 == 1;
        if is_held {
            site.node.hold(API_VIPS[1])?
        } else {
            site.node.release(API_VIPS[1])?
        }
        agent.wait_for_status("/vips/1/held", is_held)?;
    }
    assert_eq!(dumps()?, before);

    site.node
        .feed("ip -batch -", "link add eth1 up type veth peer far1\nroute add default dev eth1")?;
    agent.wait_for_status("/hooks/tc", json!(["eth0", "eth1"]))?;
    assert!(dumps()? > before);
    // The kernel announces only the link's change, and not that its route has gone.
    site.node.run("ip link set eth1 down")?;
    agent.wait_for_status("/hooks/tc", json!(["eth0"]))
}
