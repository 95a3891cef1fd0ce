//! Beside a crowd of real callers: how many validations pass, what conntrack holds, and what an answer
//! costs both ends together.

use std::{net::IpAddr, time::Instant};

use anyhow::{Result, ensure};
use proxy_lab::{
    flood::{Flooder, OWN_ADDRESSES},
    lan::{API_VIPS, mac},
    packet,
    raw_crowd::{BATCH, Conduct, RawCrowd, Sources},
    wait_for,
};

use super::{
    Cores,
    contender::{Contender, Mode, PROXIES},
    forged::validate_beside,
    pin,
    results::Results,
    rounds,
};

/// Each crowd's name, the proxies' mode, and the crowd's sources and rate.
pub const CROWDS: [(&str, Mode, Sources, u32); 2] = [
    (
        "Forwarding beside 2,000 callers a second from one /48",
        Mode::Forward,
        Sources::OnePrefix,
        2000,
    ),
    ("Account mode beside 20,000 a second from many", Mode::Account, Sources::ManyPrefixes, 20_000),
];
pub const ANSWER: &str = "CPU per answer to a crowd, both ends, µs";

const VIP: IpAddr = API_VIPS[1];
/// Batches for each sample. All samples together leave conntrack short of full.
const BATCHES: u32 = 200;
const WARM_UP: u32 = 20;

pub fn measure(results: &mut Results, cores: Cores) -> Result<()> {
    for (what, mode, sources, rate) in CROWDS {
        for name in PROXIES {
            eprintln!("{what}: {name}");
            let (contender, crowd, _flooder) = prepare(name, mode, sources, cores)?;
            let load = |action: &mut dyn FnMut() -> Result<()>| crowd.during(rate, action);
            let reached = validate_beside(results, what, &contender, cores, load)?;
            results.add(&format!("{what}: callers a second that were reached"), name, reached);
        }
    }
    answers(results, cores)
}

fn prepare(
    name: &'static str,
    mode: Mode,
    sources: Sources,
    cores: Cores,
) -> Result<(Contender, RawCrowd, Flooder)> {
    let mut contender = Contender::prepare(name, cores)?;
    contender.is_guarded = true;
    contender.restart(mode)?;
    let flooder = Flooder::new(&contender.site)?.deaf()?;
    // Our replies go where the frames came from, past the flooder's own stack. So shall the peers'.
    let (address, hardware) = (OWN_ADDRESSES[1], mac(packet::SENDER));
    contender
        .site
        .node
        .run(&format!("ip neighbour replace {address} lladdr {hardware} dev eth0"))?;
    let crowd = RawCrowd::new(&flooder, VIP, sources, Conduct::Whole)?;
    Ok((contender, crowd, flooder))
}

/// The crowd and the proxy share one core and never both wait, so the time that passes is their CPU.
fn answers(results: &mut Results, cores: Cores) -> Result<()> {
    let cores = Cores { load: cores.proxy, ..cores };
    let prepared =
        PROXIES.into_iter().map(|name| prepare(name, Mode::Account, Sources::ManyPrefixes, cores));
    let prepared = prepared.collect::<Result<Vec<_>>>()?;
    pin(cores.proxy)?;
    for (_, crowd, _) in &prepared {
        // This spends our total's burst. The few SYNs that come before the first cookie are dropped.
        crowd.during(5000, || {
            wait_for("a burst of answers", || {
                ensure!(crowd.answered() > 4000, "there are too few");
                Ok(())
            })
        })?;
    }
    rounds("Answering a crowd", 15, || {
        for (contender, crowd, _) in &prepared {
            // Our total has refilled while the others ran. A lasting crowd would find it spent.
            (0..WARM_UP).try_for_each(|_| crowd.pass_batch())?;
            let start = Instant::now();
            (0..BATCHES).try_for_each(|_| crowd.pass_batch())?;
            results.add(
                ANSWER,
                contender.name,
                start.elapsed().as_secs_f64() * 1e6 / f64::from(BATCHES * BATCH),
            );
        }
        Ok(())
    })
}
