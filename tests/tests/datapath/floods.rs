//! Every validation passes during a flood, which outlasts its validators, and conntrack stays small.

use std::{net::IpAddr, time::Instant};

use anyhow::{Result, bail};
use proxy_lab::{
    forged::{Flood, Shape},
    lan::API_VIPS,
    remote::Remote,
};

use crate::guarded::Guarded;

/// Floods each family in turn, and validates in both.
fn forged(hook: &'static str, shape: Shape, rate: u32) -> Result<()> {
    for vip in API_VIPS {
        let (guarded, flood) = (Guarded::by(hook, "")?, Flood { vip, shape, rate });
        let (remote, start) = (Remote::new(&guarded.site)?, Instant::now());
        let rate = flood.during(&guarded.flooder, || {
            guarded.wait_for("cookie_sent", 0)?;
            // On a slow machine all fifty can find tokens between the flood's batches.
            for _ in 0..10 {
                guarded.validations_pass(&remote, &API_VIPS, start)?;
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
    flood.during(&guarded.flooder, || guarded.wait_for("cookie_sent", 0))?;
    let before = guarded.count("dropped_total")?;
    remote.busy_during(vip, || {
        // The busy hosts are being turned away.
        guarded.wait_for("dropped_total", before + 100)?;
        guarded.validations_pass(&remote, &API_VIPS, start)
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
