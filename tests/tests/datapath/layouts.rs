//! Wherever the VIP is, its callers meet the guard once, or the status says that they do not.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use proxy_lab::{
    Agent, Host, Site,
    flood::{HalfSent, conntrack_entries},
    http,
    lan::{self, API_VIPS, addresses},
    site::{CLIENT, NODE, ROUTER},
    solver::Server,
    wait_for,
};
use serde_json::json;

/// Moves the VIPs to `interface`. The client sends their packets to the hardware address of `eth0`.
fn move_vips(site: &Site, interface: &str) -> Result<()> {
    for (vip, node) in API_VIPS.into_iter().zip(addresses(NODE)) {
        site.node.release(vip)?;
        site.node.run(&format!("ip address add {vip} dev {interface}"))?;
        site.client.run(&format!("ip route add {vip} via {node}"))?;
    }
    Ok(())
}

fn add_default_route(site: &Site) -> Result<()> {
    site.node.run(&format!("ip route add default via {}", addresses(ROUTER)[0])).map(drop)
}

/// With cookies a source has a second budget, which would hide a packet that is charged twice.
const ONE_BUDGET: &str = "--no-syn-cookies";

/// The client tries 1,500 connections at once, of which [`ONE_BUDGET`] has room for 256.
fn is_guarded(site: &Site, agent: &Agent) -> Result<()> {
    site.validate()?;
    let (from, start) = (addresses(CLIENT)[0], Instant::now());
    let _open = HalfSent::open(&site.client, 1500, |_| from, (API_VIPS[0], 80).into())?;
    let entries = conntrack_entries(&site.node)?;
    // An emulated machine takes long enough for the budget's rate to matter.
    let most = 400.max(280 + 16 * start.elapsed().as_secs());
    // Half as many would pass if each were charged twice.
    assert!((250..=most).contains(&entries.into()), "{entries} conntrack entries");
    assert_eq!(agent.status("/unguarded")?, json!([]));
    Ok(())
}

fn with_macvlan(flags: &str) -> Result<(Site, Agent, Server)> {
    let site = Site::new()?;
    site.node.run("ip link add vrrp0 link eth0 up type macvlan")?;
    move_vips(&site, "vrrp0")?;
    let (agent, solver) =
        (Agent::start(&site.node, &format!("{ONE_BUDGET} {flags}"))?, site.solver()?);
    Ok((site, agent, solver))
}

#[test]
fn xdp_on_the_parent_guards_a_macvlan() -> Result<()> {
    let (site, agent, _solver) = with_macvlan("--steering socket --xdp-interface eth0")?;
    is_guarded(&site, &agent)
}

#[test]
fn xdp_on_a_bridges_port_guards_the_bridge() -> Result<()> {
    let site = Site::new()?;
    let bridge =
        format!("link add br0 address {} type bridge\nlink set eth0 master br0", lan::mac(NODE));
    site.node
        .feed("ip -batch -", &(bridge + "\naddress flush dev eth0\nlink add other0 type veth"))?;
    lan::add_addresses(&site.node, "br0", NODE)?;
    API_VIPS
        .iter()
        .try_for_each(|vip| site.node.run(&format!("ip address add {vip} dev br0")).map(drop))?;
    let (flags, _solver) =
        (format!("{ONE_BUDGET} --steering socket --xdp-interface"), site.solver()?);
    is_guarded(&site, &Agent::start(&site.node, &format!("{flags} eth0"))?)?;

    let misplaced = Agent::start(&site.node, &format!("{flags} other0"))?;
    let gap = misplaced.status("/unguarded/0")?.to_string();
    assert!(gap.contains("no NIC that leads to it") && !gap.contains("--xdp-interface"), "{gap}");
    assert!(misplaced.get("/metrics")?.contains(r#"http01_proxy_warnings{kind="unguarded"} 2"#));
    Ok(())
}

#[test]
fn a_vip_on_loopback_with_no_guarded_nic_is_served_and_listed() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    move_vips(&site, "lo")?;
    agent.wait_for_status("/vips/1/interfaces/0", "lo")?;
    site.validate()?;
    let gap = agent.status("/unguarded/0")?.to_string();
    assert!(gap.contains("192.0.2.100 on lo") && gap.contains("--xdp-interface"), "{gap}");
    Ok(())
}

#[test]
#[ignore = "needs the vrf module: cargo xtask test --kernel 6.12"]
fn a_vip_in_a_vrf_is_reported_as_unsupported() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    site.node.run("ip link add blue up type vrf table 10")?;
    site.node.run("ip link set eth0 master blue")?;
    wait_for("the warning", || {
        let status = agent.describe()?;
        ensure!(status.contains("100 on eth0 is in a VRF, which is unsupported"), "{status}");
        Ok(())
    })
}

mod with_tcx {
    use proxy_lab::{
        flood::{Flooder, OWN_ADDRESSES},
        packet::{self, Wire},
    };

    use super::*;
    use crate::{
        cookies::{FLOOD, SMALL_TOTAL, spend_total, validate_until},
        guarded::Guarded,
    };

    fn guarded_by_the_default_route(interface: &str) -> Result<()> {
        let (site, agent, _solver) = Site::serving(ONE_BUDGET)?;
        let _pod = lan::pod(&site.node)?;
        // Network plugins steer traffic to pods with tables of their own.
        site.node.run("ip route add default dev pod0 table 200")?;
        if interface != "lo" {
            site.node.run(&format!("ip link add {interface} up type dummy"))?;
        }
        move_vips(&site, interface)?;
        agent.wait_for_status("/hooks/tc", json!([]))?;
        add_default_route(&site)?;
        agent.wait_for_status("/hooks/tc", json!(["eth0"]))?;
        is_guarded(&site, &agent)?;

        site.node.run(&format!("ip address flush dev {interface} scope global"))?;
        agent.wait_for_status("/hooks/tc", json!([]))
    }

    #[test]
    fn a_vip_on_loopback_is_guarded_where_the_default_route_is() -> Result<()> {
        guarded_by_the_default_route("lo")
    }

    #[test]
    #[ignore = "needs the dummy module: cargo xtask test --kernel 6.12"]
    fn so_is_a_vip_on_a_dummy_interface() -> Result<()> {
        guarded_by_the_default_route("dummy9")
    }

    #[test]
    fn every_next_hop_of_a_default_route_is_guarded() -> Result<()> {
        let (site, agent, _solver) = Site::serving("")?;
        let _far = second_nic(&site)?;
        move_vips(&site, "lo")?;
        site.node.run("ip route add default nexthop via 192.0.2.20 nexthop via 198.51.100.2")?;
        agent.wait_for_status("/vips/1/interfaces/0", "lo")?;
        agent.wait_for_status("/hooks/tc", json!(["eth0", "eth1"]))
    }

    #[test]
    fn a_macvlan_whose_parent_answers_for_it_is_guarded() -> Result<()> {
        let (site, agent, _solver) = with_macvlan("")?;
        assert_eq!(agent.status("/hooks/tc")?, json!(["eth0", "vrrp0"]));
        is_guarded(&site, &agent)
    }

    /// With the parent's hardware address, a macvlan's packets cross both interfaces as ours.
    #[test]
    fn a_packet_that_crosses_xdp_and_two_tc_programs_is_charged_once() -> Result<()> {
        let site = Site::new()?;
        site.node.run("ip link add child0 link eth0 up type macvlan mode passthru")?;
        move_vips(&site, "child0")?;
        for (address, length) in addresses(NODE).into_iter().zip([24, 64]) {
            site.node.run(&format!("ip address del {address}/{length} dev eth0"))?;
            site.node.run(&format!("ip address add {address}/{length} dev child0"))?;
        }
        let flags = format!("{ONE_BUDGET} --xdp-interface eth0");
        let (agent, _solver) = (Agent::start(&site.node, &flags)?, site.solver()?);
        assert_eq!(agent.status("/hooks/tc")?, json!(["eth0", "child0"]));
        is_guarded(&site, &agent)?;
        assert_eq!(agent.count("packets/tc_dropped_source")?, 0);
        Ok(())
    }

    #[test]
    #[ignore = "needs the 8021q module: cargo xtask test --kernel 6.12"]
    fn a_cookie_from_a_vlans_parent_keeps_its_tag() -> Result<()> {
        let (site, agent, _solver) = Site::serving(SMALL_TOTAL)?;
        let flooder = Flooder::new(&site)?.deaf()?;
        for (host, address) in [(&site.node, "198.51.100.1"), (&site.client, "198.51.100.2")] {
            host.run("ip link add vlan5 link eth0 up type vlan id 5")?;
            host.run(&format!("ip address add {address}/24 dev vlan5"))?;
        }
        site.node.release(API_VIPS[0])?;
        site.node.run(&format!("ip address add {} dev vlan5", API_VIPS[0]))?;
        site.client.run(&format!("ip route add {} via 198.51.100.1", API_VIPS[0]))?;
        // The client now hears the VIP only in the VLAN.
        let rules = "table ip untagged { chain in { type filter hook input priority 0; iif eth0 tcp sport 80 drop; }; }";
        site.client.feed("nft -f -", rules)?;
        agent.wait_for_status("/hooks/tc", json!(["eth0", "vlan5"]))?;
        FLOOD.during(&flooder, || validate_until(&site, &agent, API_VIPS[0], "cookie_redeemed"))?;
        Ok(())
    }

    /// A host on `eth1` of the node, where there is no VIP and no default route.
    fn second_nic(site: &Site) -> Result<Host> {
        let far = lan::pod(&site.node)?;
        site.node.feed("ip -batch -", "link set pod0 down\nlink set pod0 name eth1 up")?;
        Ok(far)
    }

    #[test]
    fn a_caller_by_another_nic_is_listed_as_unguarded() -> Result<()> {
        let (site, agent, _solver) = Site::serving("")?;
        // The interface lasts only as long as the host at its other end.
        let far = second_nic(&site)?;
        http::validate(&far, API_VIPS[0], "token")?;
        let gap = agent.status("/unguarded/0")?.to_string();
        assert!(gap.contains("eth1: 198.51.100.2 called by this interface"), "{gap}");
        Ok(())
    }

    /// A SYN that seems unanswered, its retransmission, and an ACK that finds no socket.
    #[test]
    fn forged_packets_and_our_own_cookies_are_no_sign_of_a_dnat() -> Result<()> {
        let guarded = Guarded::by("tc", SMALL_TOTAL)?;
        let (agent, wire) = (&guarded.agent, Wire::on(&guarded.flooder.host)?);
        for (from, vip) in OWN_ADDRESSES.into_iter().zip(API_VIPS) {
            let tcp = |sequence| {
                anyhow::Ok(packet::ip(NODE, from, vip)?.tcp(40_000, 80, sequence, 65535))
            };
            for segment in [tcp(7)?.syn(), tcp(7)?.syn(), tcp(8)?.ack(1)] {
                let mut frame = packet::finish(segment)?;
                // With a bad checksum, none of them reaches a socket.
                *frame.last_mut().unwrap() ^= 1;
                wire.send(&frame)?;
            }
        }
        agent.wait_for_status("/counters/packets/tc_passed", 4)?;
        assert_eq!(agent.status("/warnings")?, json!([]));
        spend_total(&guarded)?;
        assert_eq!(agent.status("/warnings")?, json!([]));
        Ok(())
    }

    /// The rules are those of the portmap plugin, which RKE2 and k3s use.
    #[test]
    fn a_host_port_keeps_its_callers_and_the_status_names_the_dnat() -> Result<()> {
        const HOST_PORT: &str = "table inet hostport {
            chain prerouting {
                type nat hook prerouting priority -100
                fib daddr type local tcp dport 80 dnat ip to 198.51.100.2
                fib daddr type local tcp dport 80 dnat ip6 to 2001:db8:1::2
            }
        }";
        let site = Site::new()?;
        let pod = lan::pod(&site.node)?;
        let _ingress = Server::named(&pod, "[::]:80", "ingress")?;
        site.node.sysctl("ipv4/ip_forward", "1")?;
        site.node.sysctl("ipv6/conf/all/forwarding", "1")?;
        site.node.feed("nft -f -", HOST_PORT)?;
        let call = |vip| http::send(&site.client, (vip, 80), &http::request("app", "/"));
        API_VIPS.into_iter().try_for_each(|vip| call(vip).map(drop))?;

        let (agent, _solver) = (Agent::start(&site.node, "")?, site.solver()?);
        for (index, vip) in API_VIPS.into_iter().enumerate() {
            let start = Instant::now();
            assert_eq!(call(vip)?.body, "ingress");
            assert!(start.elapsed() < Duration::from_secs(3), "{:?}", start.elapsed());
            let warning = agent.status(&format!("/warnings/{index}"))?.to_string();
            let words = ["DNAT", &vip.to_string(), "bypasses the agent"];
            assert!(words.iter().all(|word| warning.contains(word)), "{warning}");
            assert_eq!(call(vip)?.body, "ingress");
        }
        assert_eq!(agent.count("packets/tc_steered")?, 2, "only a VIP's first caller waits");

        site.node.run("nft delete table inet hostport")?;
        site.validate()?;
        assert_eq!(agent.status("/warnings")?, json!([]));
        Ok(())
    }
}
