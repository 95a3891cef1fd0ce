//! What dropping a SYN costs, and how fast a forger can send while validations still pass.

use std::{thread, time::Instant};

use anyhow::{Context, Result, ensure};
use aya::programs::{Xdp, XdpMode};
use proxy_lab::{
    Agent, Site, bpf,
    flood::Flooder,
    host::join,
    http,
    lan::{API_VIPS, addresses},
    packet::{self, Wire},
    site::{CLIENT, NODE},
    wait_for,
};
use serde_json::Value;

use super::{Cores, pin, results::Results, rounds};

pub const DROP: &str = "CPU per dropped SYN, ns";
pub const GUARDS: [&str; 3] = ["XDP", "tc", "nftables meter"];

const TURNS: u32 = 100;
const SYNS_A_TURN: u32 = 1000;
const XDP_DROP: i32 = 1;
const XDP_TX: i32 = 3;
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
    let alone = Site::new()?;
    let baseline = Sender::new(&alone, XDP_DROP)?;
    let senders = sites.iter().map(|site| Sender::new(site, XDP_TX)).collect::<Result<Vec<_>>>()?;
    rounds("Dropping SYNs", 15, || {
        let before = [dropped(0)?, dropped(1)?, dropped(2)?];
        let mut took = [0.0; 3];
        // In short turns, so that the sender's own cost, which is far the larger, cancels out.
        for _ in 0..TURNS {
            let own = baseline.time(&syn)?;
            for (sum, sender) in took.iter_mut().zip(&senders) {
                *sum += sender.time(&syn)? - own;
            }
        }
        for (guard, name) in GUARDS.into_iter().enumerate() {
            let count = (dropped(guard)? - before[guard]) as f64;
            ensure!(
                count > 0.99 * f64::from(TURNS * SYNS_A_TURN),
                "{name} dropped only {count} SYNs"
            );
            results.add(DROP, name, took[guard] * 1e9 / count);
        }
        Ok(())
    })
}

/// Gives a node frames as a NIC does: in a ring, with no socket buffer built yet. The node sends
/// each frame itself, and an XDP program on its switch port turns it round.
struct Sender {
    wire: Wire,
    _port: Xdp,
}

impl Sender {
    fn new(site: &Site, verdict: i32) -> Result<Self> {
        // This gives a veth its ring.
        site.node.run("ethtool -K eth0 gro on")?;
        let mut port = bpf::constant_xdp(verdict)?;
        site.lan.switch.enter(|| port.attach(&format!("port{NODE}"), XdpMode::Driver).map(drop))?;
        Ok(Self { wire: Wire::on(&site.node)?, _port: port })
    }

    /// Seconds for one turn. The receiver runs on the sender's core, within each call.
    fn time(&self, frame: &[u8]) -> Result<f64> {
        let start = Instant::now();
        (0..SYNS_A_TURN).try_for_each(|_| self.wire.send(frame))?;
        Ok(start.elapsed().as_secs_f64())
    }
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
