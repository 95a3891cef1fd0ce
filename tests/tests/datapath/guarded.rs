//! A site with an agent, a solver and a host that floods it.

use std::{
    env,
    net::IpAddr,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use aya::programs::Xdp;
use proxy_lab::{
    Agent, Site,
    bpf::{self, XDP_PASS},
    flood::{Flooder, conntrack_entries},
    remote::Remote,
    site::NODE,
    solver::{Server, THUMBPRINT},
    wait_for,
};

/// The flags for each mode: forwarding, and the solver's own account.
pub fn modes() -> [String; 2] {
    [String::new(), account_mode()]
}

pub fn account_mode() -> String {
    format!("--account {THUMBPRINT}")
}

pub struct Guarded {
    pub site: Site,
    pub agent: Agent,
    pub flooder: Flooder,
    /// The one that replies to callers.
    pub hook: &'static str,
    _parts: (Server, Option<Xdp>),
}

impl Guarded {
    /// The guard runs in that hook alone.
    pub fn by(hook: &'static str, flags: &str) -> Result<Self> {
        let is_xdp = hook == "xdp";
        let hook_flags = if is_xdp { "--steering socket --xdp-interface eth0" } else { "" };
        let site = Site::new()?;
        let port = is_xdp.then(|| bpf::on_switch_port(&site, XDP_PASS)).transpose()?;
        let mut guarded = Self::on(site, hook, &format!("{hook_flags} {flags}"))?;
        guarded._parts.1 = port;
        Ok(guarded)
    }

    pub fn on(site: Site, hook: &'static str, flags: &str) -> Result<Self> {
        let (agent, solver) = (Agent::start(&site.node, flags)?, site.solver()?);
        let flooder = Flooder::new(&site)?.deaf()?;
        Ok(Self { site, agent, flooder, hook, _parts: (solver, None) })
    }

    /// Replaces the agent.
    pub fn restart(self, hook: &'static str, flags: &str) -> Result<Self> {
        let Self { site, agent, flooder, _parts, .. } = self;
        drop(agent);
        Ok(Self { agent: Agent::start(&site.node, flags)?, site, flooder, hook, _parts })
    }

    /// One of this hook's counters.
    pub fn count(&self, counter: &str) -> Result<u64> {
        self.agent.count(&format!("packets/{}_{counter}", self.hook))
    }

    /// Waits until that counter is above `least`.
    pub fn wait_for(&self, counter: &str, least: u64) -> Result<()> {
        wait_for(counter, || {
            let count = self.count(counter)?;
            ensure!(count > least, "it is {count}");
            Ok(())
        })
    }

    /// Fifty validators call each of `vips`. It returns no sooner than `$LAB_FLOOD_SECONDS`, which is 2
    /// if unset, after `start`.
    pub fn validations_pass(&self, remote: &Remote, vips: &[IpAddr], start: Instant) -> Result<()> {
        for &vip in vips {
            let failed = remote.failed_validations(vip);
            ensure!(
                failed.is_empty(),
                "{} validations of {vip} failed: {failed:?}\nThe node's switch port:\n{}",
                failed.len(),
                self.site.lan.switch.run(&format!("ip -statistics link show port{NODE}"))?
            );
        }
        let seconds = env::var("LAB_FLOOD_SECONDS").map_or(Ok(2), |seconds| seconds.parse())?;
        thread::sleep(Duration::from_secs(seconds).saturating_sub(start.elapsed()));
        Ok(())
    }

    /// The bound follows the budgets' bursts and rates, and reaches 8,000 after 15 s.
    pub fn conntrack_is_bounded(&self, what: &str, start: Instant) -> Result<()> {
        let (entries, seconds) = (conntrack_entries(&self.site.node)?, start.elapsed().as_secs());
        println!("{}, {what}: {entries} conntrack entries after {seconds} s", self.hook);
        ensure!(u64::from(entries) <= 3500 + 300 * seconds, "{what}: {entries} in {seconds} s");
        Ok(())
    }
}
