//! What sweeping conntrack costs on a node whose table is full of other connections.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use proxy_lab::{
    Agent, Site, daemon,
    flood::{Flooder, conntrack_entries},
    lan::API_VIPS,
    packet::{self, Wire, stranger},
    site::NODE,
};

use super::{contender::AGENT, results::Results};

pub const SWEEP: &str = "Sweeping beside 200,000 other conntrack entries: CPU, % of a core";

const OTHERS: u32 = 200_000;
/// The agent's own, so that this time holds one sweep.
const INTERVAL: Duration = Duration::from_secs(30);

pub fn measure(results: &mut Results) -> Result<()> {
    eprintln!("Sweeping a large table: about a minute");
    let site = Site::new()?;
    let flooder = Flooder::new(&site)?;
    // Unanswered, the SYNs keep their entries for two minutes.
    let silent = "table inet silent { chain out { type filter hook output priority -300; tcp sport 6443 drop; }; }";
    site.node.feed("nft -f -", silent)?;
    let wire = Wire::on(&flooder.host)?;
    for n in 0..OTHERS {
        wire.send(&packet::syn(NODE, (stranger(n), 1024).into(), (API_VIPS[1], 6443).into(), n)?)?;
    }

    let (agent, _solver) = (Agent::start(&site.node, "")?, site.solver()?);
    let cpu_time = || agent.daemon.with_children(daemon::cpu_time);
    // The first sweep, which comes with the start, ends meanwhile.
    thread::sleep(INTERVAL / 6);
    site.validate()?;
    for _ in 0..2 {
        let before = cpu_time()?;
        thread::sleep(INTERVAL);
        results.add(SWEEP, AGENT, 100.0 * (cpu_time()? - before).div_duration_f64(INTERVAL));
    }
    ensure!(
        agent.count("swept_conntrack_entries")? == 2,
        "the validations' entries were not swept"
    );
    ensure!(conntrack_entries(&site.node)? >= OTHERS, "the table has lost other entries");
    Ok(())
}
