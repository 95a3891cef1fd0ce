//! What dropping a SYN costs.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use aya::programs::Xdp;
use proxy_lab::{
    Agent, Site,
    bpf::{self, XDP_DROP, XDP_TX},
    lan::{API_VIPS, addresses},
    packet::{self, Wire},
    site::{CLIENT, NODE},
};
use serde_json::Value;

use super::{Cores, pin, results::Results, rounds};

pub const DROP: &str = "CPU per dropped SYN, ns";
pub const GUARDS: [&str; 3] = ["XDP", "tc", "nftables meter"];

const TURNS: u32 = 100;
const SYNS_A_TURN: u32 = 1000;

pub fn measure(results: &mut Results, cores: Cores) -> Result<()> {
    pin(cores.proxy)?;
    let sites = [Site::new()?, Site::new()?, Site::new()?];
    // With cookies these SYNs would be answered, which `forged` measures.
    let start = |site: &Site, flags| Agent::start(&site.node, &format!("--no-syn-cookies {flags}"));
    let agents = [start(&sites[0], "--xdp-interface eth0")?, start(&sites[1], "")?];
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
        Ok(Self { wire: Wire::on(&site.node)?, _port: bpf::on_switch_port(site, verdict)? })
    }

    /// Seconds for one turn. The receiver runs on the sender's core, within each call.
    fn time(&self, frame: &[u8]) -> Result<f64> {
        let start = Instant::now();
        (0..SYNS_A_TURN).try_for_each(|_| self.wire.send(frame))?;
        Ok(start.elapsed().as_secs_f64())
    }
}
