//! Every validation passes during a flood, and conntrack stays small.
//!
//! A flood outlasts its validators, and lasts at least `$LAB_FLOOD_SECONDS`, which is 2 if unset.

use std::{
    env,
    net::IpAddr,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use aya::programs::Xdp;
use proxy_lab::{
    Agent, Site,
    bpf::{self, XDP_PASS},
    flood::{Flooder, conntrack_entries},
    forged::{Flood, Shape},
    lan::API_VIPS,
    remote::Remote,
    site::NODE,
    solver::Server,
    wait_for,
};

/// A site whose guard runs in one hook alone.
pub struct Guarded {
    pub site: Site,
    pub agent: Agent,
    pub flooder: Flooder,
    hook: &'static str,
    _parts: (Server, Option<Xdp>),
}

impl Guarded {
    pub fn by(hook: &'static str, flags: &str) -> Result<Self> {
        let is_xdp = hook == "xdp";
        let hook_flags = if is_xdp { "--steering socket --xdp-interface eth0" } else { "" };
        let (site, agent, solver) = Site::serving(&format!("{hook_flags} {flags}"))?;
        let port = is_xdp.then(|| bpf::on_switch_port(&site, XDP_PASS)).transpose()?;
        let flooder = Flooder::new(&site)?.deaf()?;
        Ok(Self { site, agent, flooder, hook, _parts: (solver, port) })
    }

    /// Waits until this hook's `counter` is above zero.
    fn wait_for(&self, counter: &str) -> Result<()> {
        wait_for(counter, || {
            ensure!(self.agent.count(&format!("packets/{}_{counter}", self.hook))? > 0, "it is 0");
            Ok(())
        })
    }

    fn validations_pass(&self, remote: &Remote, start: Instant) -> Result<()> {
        for vip in API_VIPS {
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
    fn conntrack_is_bounded(&self, what: &str, start: Instant) -> Result<()> {
        let (entries, seconds) = (conntrack_entries(&self.site.node)?, start.elapsed().as_secs());
        println!("{}, {what}: {entries} conntrack entries after {seconds} s", self.hook);
        ensure!(u64::from(entries) <= 3500 + 300 * seconds, "{what}: {entries} in {seconds} s");
        Ok(())
    }
}

/// Floods each family in turn, and validates in both.
fn forged(hook: &'static str, shape: Shape, rate: u32) -> Result<()> {
    for vip in API_VIPS {
        let (guarded, flood) = (Guarded::by(hook, "")?, Flood { vip, shape, rate });
        let (remote, start) = (Remote::new(&guarded.site)?, Instant::now());
        let rate = flood.during(&guarded.flooder, || {
            guarded.wait_for("cookie_sent")?;
            // On a slow machine all fifty can find tokens between the flood's batches.
            for _ in 0..10 {
                guarded.validations_pass(&remote, start)?;
                if guarded.agent.count("packets/cookie_redeemed")? > 0 {
                    return Ok(());
                }
            }
            bail!("no validator needed a cookie")
        })?;
        guarded.conntrack_is_bounded(&format!("{shape:?} to {vip} at {rate:.0}/s"), start)?;
    }
    Ok(())
}

fn real_hosts(hook: &'static str, vip: IpAddr) -> Result<()> {
    let guarded = Guarded::by(hook, "")?;
    let (remote, start) = (Remote::new(&guarded.site)?, Instant::now());
    // By themselves they would take 20 s to spend the total's burst.
    let flood = Flood { vip, shape: Shape::Once, rate: 20_000 };
    flood.during(&guarded.flooder, || guarded.wait_for("cookie_sent"))?;
    let dropped = || guarded.agent.count(&format!("packets/{hook}_dropped_total"));
    let before = dropped()?;
    remote.busy_during(vip, || {
        wait_for("the busy hosts to be turned away", || {
            ensure!(dropped()? > before + 100, "they are not yet");
            Ok(())
        })?;
        guarded.validations_pass(&remote, start)
    })?;
    guarded.conntrack_is_bounded(&format!("real hosts to {vip}"), start)
}

macro_rules! floods {
    ($module:ident, $hook:literal) => {
        mod $module {
            use super::*;

            #[test]
            fn each_syn_then_its_reset_at_2000_packets_a_second() -> Result<()> {
                forged($hook, Shape::ThenReset, 2000)
            }

            /// An emulated machine runs these only when they are asked for, because they are slow there.
            mod other_shapes {
                use super::*;

                #[test]
                fn each_syn_then_its_reset_at_full_speed() -> Result<()> {
                    forged($hook, Shape::ThenReset, Flood::FULL_SPEED)
                }

                #[test]
                fn each_syn_twice_at_2000_packets_a_second() -> Result<()> {
                    forged($hook, Shape::Twice, 2000)
                }

                #[test]
                fn each_syn_once_at_full_speed() -> Result<()> {
                    forged($hook, Shape::Once, Flood::FULL_SPEED)
                }

                #[test]
                fn each_syn_twice_at_full_speed() -> Result<()> {
                    forged($hook, Shape::Twice, Flood::FULL_SPEED)
                }

                #[test]
                fn syns_with_bad_checksums() -> Result<()> {
                    forged($hook, Shape::BadChecksum, 20_000)
                }

                #[test]
                fn each_syn_then_a_guessed_ack() -> Result<()> {
                    forged($hook, Shape::ThenAck, 20_000)
                }

                #[test]
                fn twenty_real_hosts_at_15_connections_a_second() -> Result<()> {
                    API_VIPS.into_iter().try_for_each(|vip| real_hosts($hook, vip))
                }
            }
        }
    };
}

floods!(with_tcx, "tc");
floods!(xdp, "xdp");
