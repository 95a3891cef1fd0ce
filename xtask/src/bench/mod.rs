//! `cargo xtask bench`: the agent beside nginx, haproxy and kernel DNAT, interleaved in one run.

mod bystanders;
mod chart;
mod contender;
mod crowd;
mod drops;
mod footprint;
mod forged;
mod node;
mod requests;
mod results;
mod sweep;
mod targets;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use proxy_lab::cluster::image::ARCHIVE;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::json;
use xshell::{Shell, cmd};

use self::results::Results;
use crate::{
    build, lab,
    tools::{self, Tool, Tool::Debian},
};

const TOOLS: &[Tool] = &[
    Debian("ethtool", "ethtool"),
    Debian("haproxy", "haproxy"),
    Debian("nginx", "nginx-light"),
    Debian("wrk", "wrk"),
];

#[derive(clap::Args)]
pub struct Options {
    /// Run only these parts.
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    only: Vec<Part>,
    /// Where bench.json and bench.svg go.
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Requests,
    Footprint,
    Bystanders,
    Floods,
    Forged,
    Crowd,
    Node,
    Sweep,
    Operator,
}

/// The core that is measured, and the one for the load and the ingress.
#[derive(Clone, Copy)]
struct Cores {
    proxy: usize,
    load: usize,
}

pub fn run(sh: &Shell, Options { only, out }: &Options) -> Result<()> {
    tools::need_root("bench")?;
    let allowed = sched_getaffinity(None)?;
    let mut usable = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    let (load, proxy) =
        usable.next().zip(usable.next_back()).context("the benchmark needs two cores")?;
    let cores = Cores { proxy, load };
    let parts = if only.is_empty() { Part::value_variants() } else { only };
    tools::install(sh, &[tools::NETWORK, TOOLS])?;
    build::release(sh, &["proxy-agent"])?;
    if parts.contains(&Part::Operator) {
        lab::prepare_clusters(sh)?;
    }

    let results = &mut Results::default();
    for part in parts {
        let measured = match part {
            Part::Requests => requests::measure(results, cores),
            Part::Footprint => footprint::proxies(results, cores),
            Part::Bystanders => bystanders::measure(results, cores),
            Part::Floods => drops::measure(results, cores),
            Part::Forged => forged::measure(results, cores),
            Part::Crowd => crowd::measure(results, cores),
            Part::Node => node::measure(results),
            Part::Sweep => sweep::measure(results),
            Part::Operator => footprint::operator(results, &sh.current_dir().join(ARCHIVE)),
        };
        // What was measured before a failure is still worth having.
        measured.inspect_err(|_| println!("\n{results}"))?;
        sched_setaffinity(None, &allowed)?;
    }

    let (targets, kernel) = (targets::judge(results), cmd!(sh, "uname -sr").read()?);
    let processor = sh.read_file("/proc/cpuinfo")?;
    let processor = processor
        .lines()
        .find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
    println!("\n{kernel}, {}\n{results}", processor.unwrap_or("an unnamed processor"));
    targets.iter().for_each(|target| println!("{target}"));
    let report =
        json!({"kernel": kernel, "processor": processor, "measures": results, "targets": targets});
    sh.write_file(out.join("bench.json"), format!("{report:#}\n"))?;
    sh.write_file(out.join("bench.svg"), chart::draw(results))?;
    println!("\nWrote bench.json and bench.svg in {}", out.display());
    Ok(())
}

/// Keeps this thread on `core`, and so whatever it starts next.
fn pin(core: usize) -> Result<()> {
    let mut only = CpuSet::new();
    only.set(core);
    Ok(sched_setaffinity(None, &only)?)
}

/// Runs `round` `count` times, and shows how far it is.
fn rounds(what: &str, count: usize, mut round: impl FnMut() -> Result<()>) -> Result<()> {
    eprint!("{what}, {count} rounds:");
    for n in 1..=count {
        ensure!(!proxy_lab::wait::interrupted(), "interrupted");
        round()?;
        eprint!(" {n}");
    }
    eprintln!();
    Ok(())
}
