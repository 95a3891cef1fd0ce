//! What each program costs by being there: memory, start-up, wake-ups and size.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use proxy_lab::{
    Daemon, binary,
    cluster::footprint,
    daemon,
    flood::{HalfSent, raise_file_limit},
    lan::{API_VIPS, addresses},
    site::CLIENT,
    wait_for,
};

use super::{
    Cores,
    contender::{AGENT, Contender, Mode, PROXIES},
    results::Results,
    rounds,
};

pub const IDLE: &str = "Idle: PSS, MB";
pub const WAKE_UPS: &str = "Idle: wake-ups a minute";
pub const OPERATOR_IDLE: &str = "Idle operator: PSS, MB";
pub const CLUSTERS: [&str; 2] = ["empty cluster", "5,000 unrelated objects"];
pub const SIZE: &str = "Size, MB";
pub const IMAGE: &str = "image";

const SETTLE: Duration = Duration::from_secs(12);
/// As long as the time between two of the agent's sweeps of conntrack.
const REST: Duration = Duration::from_secs(30);

pub fn proxies(results: &mut Results, cores: Cores) -> Result<()> {
    // The peers inherit it.
    raise_file_limit()?;
    let mut contenders = PROXIES
        .into_iter()
        .map(|name| Contender::prepare(name, cores))
        .collect::<Result<Vec<_>>>()?;
    rounds("Start-up and memory", 3, || {
        contenders.iter_mut().try_for_each(|one| start_and_fill(results, one))
    })?;

    eprintln!("Resting for {:?}", SETTLE + REST);
    for contender in &mut contenders {
        contender.restart(Mode::Forward)?;
    }
    // The last request's timers run out first.
    thread::sleep(SETTLE);
    let naps = |one| process(one)?.with_children(daemon::wake_ups);
    let before = contenders.iter().map(naps).collect::<Result<Vec<_>>>()?;
    thread::sleep(REST);
    for (contender, before) in contenders.iter().zip(before) {
        results.add(
            WAKE_UPS,
            contender.name,
            (naps(contender)? - before) as f64 * 60.0 / REST.as_secs_f64(),
        );
    }
    Ok(())
}

fn start_and_fill(results: &mut Results, contender: &mut Contender) -> Result<()> {
    let (name, start) = (contender.name, Instant::now());
    contender.restart(Mode::Forward)?;
    results.add(
        "From start to the first challenge passed, ms",
        name,
        start.elapsed().as_secs_f64() * 1e3,
    );
    results.add(IDLE, name, megabytes(contender)?);
    for count in [1000, 10_000] {
        let (site, to) = (&contender.site, (API_VIPS[0], 80).into());
        let mut held = HalfSent::open(&site.client, count, |_| addresses(CLIENT)[0], to)?;
        let mut most: f64 = 0.0;
        wait_for("every request to be sent and accepted", || {
            let is_sent = held.send() == count as usize;
            let queues = site.node.run("ss -Hltn sport = :8888")?;
            most = most.max(megabytes(contender)?);
            ensure!(
                is_sent && queues.split_whitespace().nth(1) == Some("0"),
                "{name} has {queues}"
            );
            Ok(())
        })?;
        results.add(&format!("With {count} half-sent requests: PSS, MB"), name, most);
    }
    contender.process = None;
    Ok(())
}

fn process(contender: &Contender) -> Result<&Daemon> {
    contender.process.as_ref().context("it is not running")
}

fn megabytes(contender: &Contender) -> Result<f64> {
    let pss = |pid| daemon::proc_number(pid, "smaps_rollup", "Pss");
    Ok(process(contender)?.with_children(pss)? as f64 * 1024.0 / 1e6)
}

pub fn operator(results: &mut Results, image: &Path) -> Result<()> {
    for (name, file) in
        [(IMAGE, image), (AGENT, &binary(AGENT)?), ("proxy-operator", &binary("proxy-operator")?)]
    {
        results.add(SIZE, name, file.metadata()?.len() as f64 / 1e6);
    }
    eprintln!("The operator, in an empty and in a crowded cluster: about two minutes");
    let measured = footprint::measure()?;
    for (cluster, sample) in CLUSTERS.into_iter().zip([measured.empty, measured.crowded]) {
        results.add(OPERATOR_IDLE, cluster, sample.idle_pss_kib as f64 * 1024.0 / 1e6);
        results.add("Idle operator: API calls a minute", cluster, sample.api_calls_per_minute);
        results.add(
            "From object to DaemonSet, ms",
            cluster,
            sample.object_to_daemon_set.as_secs_f64() * 1e3,
        );
    }
    Ok(())
}
