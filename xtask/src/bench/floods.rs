//! What dropping a SYN costs, and how fast a forger can send while validations still pass.

use std::{thread, time::Instant};

use anyhow::{Context, Result, ensure};
use proxy_lab::{
    Agent, Site,
    flood::Flooder,
    host::join,
    http,
    lan::{API_VIPS, addresses},
    packet,
    site::{CLIENT, NODE},
    syscall, wait_for,
};
use serde_json::Value;

use super::{Cores, pin, results::Results, rounds};

pub const DROP: &str = "CPU per dropped SYN, with the sender's, ns";
pub const GUARDS: [&str; 3] = ["XDP", "tc", "nftables meter"];

const SYNS: u32 = 1_000_000;
const FORGED_SECONDS: u32 = 12;

pub fn measure(results: &mut Results, cores: Cores) -> Result<()> {
    forged(results)?;
    pin(cores.proxy)?;
    let sites = [Site::new()?, Site::new()?, Site::new()?];
    let agents =
        [Agent::start(&sites[0].node, "--xdp-interface eth0")?, Agent::start(&sites[1].node, "")?];
    // The same budget, also ahead of conntrack.
    let meter = format!(
        "table ip guard {{
            counter drops {{}}
            set sources {{ type ipv4_addr; flags dynamic; size 8192; }}
            chain in {{
                type filter hook prerouting priority -300
                ip daddr {} tcp dport 80 tcp flags & (syn | ack) == syn update @sources {{ ip saddr limit rate over 16/second burst 256 packets }} counter name drops drop
            }}
        }}",
        API_VIPS[0]
    );
    sites[2].node.feed("nft -f -", &meter)?;
    for site in &sites {
        // A veth then takes raw frames into a ring, and builds its own socket buffers, as a NIC does.
        site.node.run("ethtool -K eth0 gro on")?;
    }
    let dropped = |guard| match guard {
        0 => agents[0].count("packets/xdp_dropped_source"),
        1 => agents[1].count("packets/tc_dropped_source"),
        _ => {
            let listed: Value =
                serde_json::from_str(&sites[2].node.run("nft -j list counter ip guard drops")?)?;
            listed["nftables"][1]["counter"]["packets"].as_u64().context("no counter")
        }
    };
    let syn =
        packet::syn(NODE, (addresses(CLIENT)[0], 40_000).into(), (API_VIPS[0], 80).into(), 1)?;
    rounds("Dropping SYNs", 9, || {
        for (guard, site) in sites.iter().enumerate() {
            let before = dropped(guard)?;
            let took =
                site.lan.switch.enter(|| syscall::transmit(&format!("port{NODE}"), &syn, SYNS))?;
            let count = (dropped(guard)? - before) as f64;
            ensure!(count > 0.9 * f64::from(SYNS), "{} dropped only {count} SYNs", GUARDS[guard]);
            results.add(DROP, GUARDS[guard], took.as_secs_f64() * 1e9 / count);
        }
        Ok(())
    })
}

/// Twenty validators call at once, during a flood that outlasts their patience.
fn forged(results: &mut Results) -> Result<()> {
    for rate in [10_000, 200_000] {
        eprintln!("Up to {rate} forged SYNs a second, for {FORGED_SECONDS} s");
        let (site, agent, _solver) = Site::serving("")?;
        let (flooder, start) = (Flooder::new(&site)?.deaf()?, Instant::now());
        let validators: Vec<_> =
            (0..20).map(|n| format!("198.51.100.{}", n + 1).parse()).collect::<Result<_, _>>()?;
        validators.iter().try_for_each(|&address| site.client.hold(address))?;
        site.node.run(&format!("ip route add 198.51.100.0/24 via {}", addresses(CLIENT)[0]))?;
        let passed = thread::scope(|scope| {
            let flood = scope.spawn(|| flooder.forged_syns(rate * FORGED_SECONDS, rate));
            wait_for("the total budget to be spent", || {
                ensure!(agent.count("packets/tc_dropped_total")? > 0, "nothing was dropped");
                Ok(())
            })?;
            let site = &site;
            let validate = |&from| {
                let call = move || {
                    http::pass_challenge(
                        &http::connect(Some((from, 0).into()), (API_VIPS[0], 80).into())?,
                        "token",
                    )
                };
                scope.spawn(move || site.client.enter(call).is_ok())
            };
            let calls: Vec<_> = validators.iter().map(validate).collect();
            let passed =
                calls.into_iter().map(|call| join(call.join())).filter(|&passed| passed).count();
            join(flood.join()).map(|()| passed)
        })?;
        let reached = f64::from(rate * FORGED_SECONDS) / start.elapsed().as_secs_f64();
        results.add(
            "Validations that pass under forged SYNs, of 20",
            &format!("{reached:.0} a second"),
            passed as f64,
        );
    }
    Ok(())
}
