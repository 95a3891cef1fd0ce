//! Under SYNs from forged sources: how many validations pass, what conntrack holds, and what
//! answering a SYN costs.

use std::{
    net::{IpAddr, TcpListener},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use aya::programs::{SchedClassifier, TcAttachType};
use proxy_lab::{
    Agent, Host, Site,
    bpf::{self, TC_DROP},
    flood::{self, Flooder, conntrack_entries},
    forged::{Flood, ROUND, Shape},
    lan::{API_VIPS, mac},
    remote::{Remote, VALIDATORS},
    site::NODE,
    wait_for,
};

use super::{
    Cores,
    contender::{self, Contender, Mode, PROXIES},
    pin,
    results::Results,
    rounds,
};

pub const FORGED: &str = "Under forged SYNs";
pub const ANSWER: &str = "CPU per forged SYN that is answered, ns";
pub const ANSWERERS: [&str; 2] = ["a cookie from tc", "the kernel, behind REDIRECT"];

/// IPv6, where each SYN can have a source of its own.
const VIP: IpAddr = API_VIPS[1];
const DURATION: Duration = Duration::from_secs(15);
/// Time for the flood to spend the budgets, or to fill conntrack.
const HEAD_START: Duration = Duration::from_secs(4);
/// Flood rounds for each sample. All samples together leave conntrack short of full.
const TURNS: u32 = 60;

pub fn measure(results: &mut Results, cores: Cores) -> Result<()> {
    PROXIES.into_iter().try_for_each(|name| validations(results, name, cores))?;
    answers(results, cores)
}

fn validations(results: &mut Results, name: &'static str, cores: Cores) -> Result<()> {
    eprintln!("Forged SYNs at full speed for {DURATION:?}: {name}");
    let mut contender = Contender::prepare(name, cores)?;
    contender.is_guarded = true;
    contender.restart(Mode::Forward)?;
    let flooder = Flooder::new(&contender.site)?.deaf()?;
    let flood = Flood { vip: VIP, shape: Shape::Twice, rate: Flood::FULL_SPEED };
    let rate = validate_beside(results, FORGED, &contender, cores, |action| {
        flood.during(&flooder, action)
    })?;
    results.add("Under forged SYNs: packets a second that the sender reached", name, rate);
    Ok(())
}

pub fn passed(load: &str) -> String {
    format!("{load}: validations that pass, of 50")
}

pub fn entries(load: &str) -> String {
    format!("{load}: conntrack entries after 15 s")
}

/// Measures those two while `load` runs, and gives the rate that it reached.
pub fn validate_beside(
    results: &mut Results,
    what: &str,
    Contender { name, site, .. }: &Contender,
    cores: Cores,
    load: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> Result<f64>,
) -> Result<f64> {
    let (remote, start) = (Remote::new(site)?, Instant::now());
    let rate = load(&mut || {
        // The load keeps its core to itself.
        pin(cores.proxy)?;
        thread::sleep(HEAD_START);
        let failed = remote.failed_validations(VIP).len();
        results.add(&passed(what), name, f64::from(VALIDATORS) - failed as f64);
        thread::sleep(DURATION.saturating_sub(start.elapsed()));
        Ok(())
    })?;
    results.add(&entries(what), name, conntrack_entries(&site.node)?.into());
    Ok(rate)
}

/// The receiver runs on the sender's core, within each call. So its cost is the time over that of
/// sending to a node that drops everything.
fn answers(results: &mut Results, cores: Cores) -> Result<()> {
    pin(cores.proxy)?;
    let [baseline, ours, kernel] = [Target::new()?, Target::new()?, Target::new()?];
    let _dropping = drop_all(&baseline.site.node, "eth0")?;
    let agent = Agent::start(&ours.site.node, "")?;
    contender::redirect(&kernel.site.node)?;
    let _listener = kernel.site.node.enter(|| TcpListener::bind("[::]:8888"))?;
    let answered = || {
        anyhow::Ok([
            agent.count("packets/tc_cookie_sent")?,
            kernel.site.node.counter("TcpExtSyncookiesSent")?,
        ])
    };

    let flood = Flood { vip: VIP, shape: Shape::Once, rate: Flood::FULL_SPEED };
    let senders = [&baseline, &ours, &kernel].map(|target| flood.sender(&target.flooder));
    let (senders, mut round) = (senders.into_iter().collect::<Result<Vec<_>>>()?, 0);
    let mut sample = || {
        let mut took = [0.0; 3];
        for _ in 0..TURNS {
            round += 1;
            for (sum, send) in took.iter_mut().zip(&senders) {
                let start = Instant::now();
                send(round)?;
                *sum += start.elapsed().as_secs_f64();
            }
        }
        anyhow::Ok([took[1] - took[0], took[2] - took[0]])
    };
    wait_for("both to send cookies", || {
        sample()?;
        ensure!(!answered()?.contains(&0), "one has sent none");
        Ok(())
    })?;
    rounds("Answering SYNs", 11, || {
        let (before, took, after) = (answered()?, sample()?, answered()?);
        for (n, name) in ANSWERERS.into_iter().enumerate() {
            let count = (after[n] - before[n]) as f64;
            ensure!(count > 0.95 * f64::from(TURNS * ROUND), "{name}: only {count} answers");
            results.add(ANSWER, name, took[n] * 1e9 / count);
        }
        Ok(())
    })
}

/// A node whose answers end at its switch port, so that their further journey is not timed.
struct Target {
    site: Site,
    flooder: Flooder,
    _port: SchedClassifier,
}

impl Target {
    fn new() -> Result<Self> {
        let site = Site::new()?;
        let (flooder, address) = (Flooder::new(&site)?, flood::OWN_ADDRESSES[1]);
        let hardware = mac(flood::NUMBER);
        site.node.run(&format!("ip neighbour replace {address} lladdr {hardware} dev eth0"))?;
        // The switch cannot learn where the node is, and would send each SYN to every port.
        let entry = format!("{} dev port{NODE} master static", mac(NODE));
        site.lan.switch.run(&format!("bridge fdb replace {entry}"))?;
        Ok(Self { _port: drop_all(&site.lan.switch, &format!("port{NODE}"))?, site, flooder })
    }
}

fn drop_all(host: &Host, interface: &str) -> Result<SchedClassifier> {
    let mut program = bpf::constant_tc(TC_DROP)?;
    host.enter(|| program.attach(interface, TcAttachType::Ingress))?;
    Ok(program)
}
