//! All fifty validators pass beside a crowd of real callers, and conntrack stays small.

use std::{net::IpAddr, time::Instant};

use anyhow::{Result, ensure};
use proxy_lab::{
    lan::API_VIPS,
    raw_crowd::{Conduct, Conduct::*, RawCrowd, Sources, Sources::*},
    remote::{Remote, VALIDATORS},
    wait_for,
};

use crate::{
    cookies::spend_total,
    guarded::{Guarded, account_mode},
};

/// A hundred a second from each validator's address.
const FROM_EACH_VALIDATOR: u32 = 100 * VALIDATORS as u32;

#[derive(Debug)]
struct Row(Sources, Conduct, u32);

/// Validates once `counter` shows that the crowd has spent what it can.
fn beside(guarded: &Guarded, row: &Row, vip: IpAddr, (counter, least): (&str, u64)) -> Result<()> {
    let &Row(sources, conduct, rate) = row;
    let crowd = RawCrowd::new(&guarded.flooder, vip, sources, conduct)?;
    let (remote, start) = (Remote::new(&guarded.site)?, Instant::now());
    let rate = crowd.during(rate, || {
        guarded.wait_for(counter, least)?;
        wait_for("the agent to work off the crowd's first burst", || {
            ensure!(guarded.agent.status("/connections")?.as_u64() < Some(64), "it has not");
            Ok(())
        })?;
        guarded.validations_pass(&remote, &[vip], start)
    })?;
    guarded.conntrack_is_bounded(&format!("{row:?} to {vip} at {rate:.0}/s"), start)
}

fn in_account_mode(hook: &'static str, row: &Row) -> Result<()> {
    for vip in API_VIPS {
        let guarded = Guarded::by(hook, &account_mode())?;
        let counter = if row.1 == Forged { "cookie_sent" } else { "answered" };
        // Fifty sources' bursts, or the total's with all that it keeps for handshakes.
        let least = if let Validators = row.0 { 12_800 } else { 1500 };
        beside(&guarded, row, vip, (counter, least))?;
        ensure!(guarded.agent.get("/metrics")?.contains("http01_proxy_data_path_answering 1"));
    }
    Ok(())
}

fn forwarding_beside_one_prefix(hook: &'static str, conduct: Conduct) -> Result<()> {
    // The 256 hosts of a /24 stay quiet only if they call seldom, so the total must be small.
    let ipv4 = Guarded::by(hook, "--total-rate 8 --total-burst 1024")?;
    spend_total(&ipv4)?;
    beside(
        &ipv4,
        &Row(OnePrefix, conduct, 120),
        API_VIPS[0],
        ("dropped_total", ipv4.count("dropped_total")? + 400),
    )?;
    beside(
        &Guarded::by(hook, "")?,
        &Row(OnePrefix, conduct, 2000),
        API_VIPS[1],
        ("dropped_total", 2000),
    )
}

fn forwarding_beside_forged_syns(hook: &'static str) -> Result<()> {
    API_VIPS.into_iter().try_for_each(|vip| {
        let row = Row(Validators, Forged, FROM_EACH_VALIDATOR);
        beside(&Guarded::by(hook, "")?, &row, vip, ("cookie_sent", 15_000))
    })
}

macro_rules! crowds {
    ($module:ident, $hook:literal) => {
        /// An emulated machine runs these only when they are asked for, because they are slow there.
        mod $module {
            use crate::crowds::*;

            #[test]
            fn answering_beside_one_prefix() -> Result<()> {
                in_account_mode($hook, &Row(OnePrefix, Whole, 2000))
            }

            #[test]
            fn answering_beside_many_prefixes() -> Result<()> {
                in_account_mode($hook, &Row(ManyPrefixes, Whole, 2000))?;
                in_account_mode($hook, &Row(ManyPrefixes, Whole, 20_000))
            }

            #[test]
            fn answering_beside_replayed_cookies() -> Result<()> {
                in_account_mode($hook, &Row(ManyPrefixes, Replays, 2000))
            }

            #[test]
            fn answering_beside_syns_forged_from_the_validators() -> Result<()> {
                in_account_mode($hook, &Row(Validators, Forged, FROM_EACH_VALIDATOR))
            }

            #[test]
            fn answering_beside_busy_neighbours() -> Result<()> {
                in_account_mode($hook, &Row(Validators, Whole, FROM_EACH_VALIDATOR))
            }

            #[test]
            fn forwarding_beside_a_prefix_that_connects() -> Result<()> {
                forwarding_beside_one_prefix($hook, Whole)
            }

            #[test]
            fn forwarding_beside_a_prefix_that_replays() -> Result<()> {
                forwarding_beside_one_prefix($hook, Replays)
            }

            #[test]
            fn forwarding_beside_syns_forged_from_the_validators() -> Result<()> {
                forwarding_beside_forged_syns($hook)
            }
        }
    };
}

crowds!(with_tcx, "tc");
crowds!(xdp, "xdp");
