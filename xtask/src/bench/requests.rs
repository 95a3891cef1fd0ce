//! What a request costs, on a connection of its own: forwarded, answered for an account, or refused.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use proxy_common::probe::CHALLENGE_PREFIX;
use proxy_lab::{
    daemon,
    lan::{API_NAME, API_VIPS},
    solver::THUMBPRINT,
};
use tempfile::NamedTempFile;

use super::{
    Cores,
    contender::{Contender, DNAT, Mode, PROXIES},
    results::Results,
    rounds,
};

pub const FORWARDED_CPU: &str = "Forwarded: the proxy's CPU per request, µs";
pub const ANSWERED_CPU: &str = "Answered for an account: the proxy's CPU per request, µs";

/// For wrk. Each request has a new token of 43 characters, and each response must answer one.
const SCRIPT: &str = r#"
local before, after, thumbprint, status
local asked, count = {}, 0
wrong = 0
function setup(thread) worker = thread end
function init(args)
    before, thumbprint, status = "GET " .. args[1], args[3], tonumber(args[4])
    after = " HTTP/1.1\r\nHost: " .. args[2] .. "\r\nUser-Agent: validator\r\nAccept: */*\r\nConnection: close\r\n\r\n"
end
function request()
    count = count + 1
    local token = string.format("%043d", count)
    if status == 200 then asked[token .. "." .. thumbprint] = true end
    return before .. token .. after
end
function response(code, _, body)
    if code ~= status or (status == 200 and not asked[body]) then wrong = wrong + 1 end
    if body then asked[body] = nil end
end
function done(summary, latency)
    local e = summary.errors
    local failed = worker:get("wrong") + e.connect + e.read + e.write + e.timeout
    print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), failed)
end
"#;

struct Load {
    name: &'static str,
    mode: Mode,
    path: &'static str,
    status: u16,
}

const LOADS: [Load; 3] = [
    Load { name: "Forwarded", mode: Mode::Forward, path: CHALLENGE_PREFIX, status: 200 },
    Load {
        name: "Answered for an account",
        mode: Mode::Account,
        path: CHALLENGE_PREFIX,
        status: 200,
    },
    Load { name: "Refused", mode: Mode::Forward, path: "/", status: 403 },
];

pub fn measure(results: &mut Results, cores: Cores) -> Result<()> {
    let script = NamedTempFile::with_prefix("http01-lab-")?;
    fs::write(&script, SCRIPT)?;
    for load in &LOADS {
        // DNAT can neither refuse nor answer.
        let dnat = (load.status == 200 && load.mode == Mode::Forward).then_some(DNAT);
        let mut contenders = Vec::new();
        for name in PROXIES.into_iter().chain(dnat) {
            let contender = contenders.push_mut(Contender::prepare(name, cores)?);
            contender.restart(load.mode)?;
            // A warm-up, which does not count.
            sample(&mut Results::default(), contender, load, script.path())?;
        }
        rounds(load.name, if load.status == 200 { 31 } else { 5 }, || {
            contenders.iter().try_for_each(|one| sample(results, one, load, script.path()))
        })?;
    }
    Ok(())
}

fn sample(results: &mut Results, contender: &Contender, load: &Load, script: &Path) -> Result<()> {
    let Load { name, path, status, .. } = load;
    let clocks = || anyhow::Ok((process_us(contender)?, machine_us()?));
    let wrk = format!(
        "wrk -t1 -c32 -d1s -s {} http://{}/ -- {path} {API_NAME} {THUMBPRINT} {status}",
        script.display(),
        API_VIPS[0]
    );
    let (before, printed, after) = (clocks()?, contender.site.client.run(&wrk)?, clocks()?);
    let figures = printed.lines().last().unwrap_or_default().split_whitespace().map(str::parse);
    let figures =
        figures.collect::<Result<Vec<f64>, _>>().ok().and_then(|figures| figures.try_into().ok());
    let [requests, micros, p50, p99, failed]: [f64; 5] =
        figures.with_context(|| format!("wrk said {printed}"))?;
    ensure!(
        failed == 0.0 && requests > 0.0,
        "{} got {failed} requests wrong:\n{printed}",
        contender.name
    );

    let mut add = |what, value| results.add(&format!("{name}: {what}"), contender.name, value);
    if contender.process.is_some() {
        add("the proxy's CPU per request, µs", (after.0 - before.0) / requests);
    }
    add("the whole machine's CPU per request, µs", (after.1 - before.1) / requests);
    add("requests a second", requests / micros * 1e6);
    add("p50, µs", p50);
    add("p99, µs", p99);
    Ok(())
}

fn process_us(contender: &Contender) -> Result<f64> {
    let Some(process) = &contender.process else { return Ok(0.0) };
    Ok(process.with_children(daemon::cpu_time)?.as_secs_f64() * 1e6)
}

/// The busy time of all cores. It includes wrk and the ingress, and is how DNAT can be compared.
fn machine_us() -> Result<f64> {
    const TICK_US: f64 = 10_000.0;
    const IDLE_AND_IOWAIT: [usize; 2] = [3, 4];
    let stat = fs::read_to_string("/proc/stat")?;
    let busy = stat
        .split_whitespace()
        .skip(1)
        .take(7)
        .enumerate()
        .filter(|(at, _)| !IDLE_AND_IOWAIT.contains(at));
    Ok(busy.map(|(_, ticks)| ticks.parse::<f64>()).sum::<Result<f64, _>>()? * TICK_US)
}
