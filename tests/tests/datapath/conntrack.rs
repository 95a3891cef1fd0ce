//! However a caller ends its connection, conntrack forgets it within two minutes, in every zone.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Result, ensure};
use etherparse::TcpHeader;
use proxy_lab::{caller::Caller, conntrack, http, lan::API_VIPS, packet::stranger, wait_for};

use crate::{
    cookies::{BY_COOKIE, spend_total},
    guarded::{Guarded, modes},
};

/// Conntrack's default for a connection that has ended.
const TWO_MINUTES: u32 = 120;
/// Its default for an entry that has seen packets in one direction only.
const FIVE_MINUTES: u32 = 300;

type Step = fn(&mut Caller) -> Result<()>;

struct Conduct {
    name: &'static str,
    /// What it does after the SYN-ACK.
    first: Step,
    /// What it does once its entries have expired.
    late: Option<Step>,
    /// The most seconds that an entry may then have left.
    limit: u32,
}

const fn conduct(name: &'static str, first: Step) -> Conduct {
    Conduct { name, first, late: None, limit: TWO_MINUTES }
}

const CONDUCTS: [Conduct; 12] = [
    conduct("closes well", close),
    conduct("never closes", Caller::pass_challenge),
    conduct("sends no request", |caller| caller.ack()),
    conduct("acknowledges no response", |caller| caller.request().map(drop)),
    conduct("takes a little and then closes its window", |caller| {
        caller.window = 16;
        (caller.acknowledged, caller.window) = (caller.request()?.end(), 0);
        caller.ack()
    }),
    conduct("resets", |caller| caller.ack().and_then(|()| caller.reset(0))),
    conduct("sends two ACKs after closing", |caller| close(caller).and_then(|()| two_acks(caller))),
    conduct("closes, and sends an old SYN and two ACKs", |caller| {
        close(caller)?;
        caller.send(&[], |header| {
            (header.syn, header.ack, header.sequence_number) = (true, false, 1)
        })?;
        two_acks(caller)
    }),
    Conduct { late: Some(two_acks), ..conduct("sends two late ACKs", close_and_reset) },
    Conduct {
        late: Some(|caller| (0..2).try_for_each(|_| late_syn_ack(caller))),
        ..conduct("sends two late SYN-ACKs", close_and_reset)
    },
    Conduct {
        late: Some(|caller| repeat_fin(caller).and_then(|()| two_acks(caller))),
        limit: FIVE_MINUTES,
        ..conduct("sends a late FIN and two ACKs", close_and_reset)
    },
    Conduct {
        name: "sends a late FIN",
        first: close_and_reset,
        late: Some(repeat_fin),
        limit: FIVE_MINUTES,
    },
];

fn close(caller: &mut Caller) -> Result<()> {
    caller.pass_challenge()?;
    caller.close()
}

/// The socket stays in TIME_WAIT, and conntrack takes the connection for reset.
fn close_and_reset(caller: &mut Caller) -> Result<()> {
    close(caller)?;
    caller.reset(1)
}

/// The first is old, so that a socket in TIME_WAIT would answer it.
fn two_acks(caller: &mut Caller) -> Result<()> {
    caller.ask(&[], |header| header.sequence_number -= 1, |_| true)?;
    caller.ack()
}

fn late_syn_ack(caller: &mut Caller) -> Result<()> {
    let old = |header: &mut TcpHeader| (header.syn, header.sequence_number) = (true, 1);
    caller.ask(&[], old, |_| true).map(drop)
}

fn repeat_fin(caller: &mut Caller) -> Result<()> {
    let again = |header: &mut TcpHeader| {
        (header.fin, header.sequence_number) = (true, header.sequence_number - 1)
    };
    caller.ask(&[], again, |_| true).map(drop)
}

/// Runs a caller of each conduct in each family. `first_port` keeps them apart from earlier ones.
pub fn none_stays_long(guarded: &Guarded, by_cookie: bool, first_port: u16) -> Result<()> {
    let Guarded { site, agent, flooder, .. } = guarded;
    // Only so that the test need not wait 10 s for a reset connection's entry to expire.
    site.node.sysctl("netfilter/nf_conntrack_tcp_timeout_close", "1")?;
    if by_cookie {
        spend_total(guarded)?;
    }
    let mut callers = Vec::new();
    for vip in API_VIPS {
        for conduct in &CONDUCTS {
            let n = callers.len() as u8;
            let from: IpAddr = if vip.is_ipv4() {
                Ipv4Addr::new(203, 0, 113, 1 + n).into()
            } else {
                stranger(n.into())
            };
            let mut caller =
                Caller::new(flooder, (from, first_port + 50 * u16::from(n)).into(), vip)?;
            if by_cookie {
                caller.open_by_cookie()?
            } else {
                ensure!(!caller.open()?)
            }
            (conduct.first)(&mut caller).map_err(|error| error.context(conduct.name))?;
            callers.push((conduct, caller));
        }
    }
    let entries_of = |caller: &Caller, entries: &[conntrack::Entry]| -> Vec<(u32, String)> {
        let own = entries.iter().filter(|entry| entry.caller_port == caller.from.port());
        own.map(|entry| (entry.seconds_left, entry.line.clone())).collect()
    };
    for (conduct, caller) in &mut callers {
        let Some(late) = conduct.late else { continue };
        wait_for("an entry to expire", || {
            let left = entries_of(caller, &conntrack::entries(&site.node)?);
            ensure!(left.is_empty(), "{}: {left:?}", conduct.name);
            Ok(())
        })?;
        let socket = site.node.run(&format!("ss -Htn state time-wait dst {}", caller.from))?;
        ensure!(!socket.is_empty(), "{}: its socket has left TIME_WAIT already", conduct.name);
        late(caller).map_err(|error| error.context(conduct.name))?;
    }
    // These come after the callers' last packets, and use the kernel's own TCP.
    for vip in API_VIPS.repeat(if by_cookie { 2 } else { 15 }) {
        http::validate(&site.client, vip, "token")?;
    }
    agent.wait_for_status("/connections", 0)?;

    let entries = conntrack::entries(&site.node)?;
    let mut too_long = Vec::new();
    for entry in &entries {
        let caller = callers.iter().find(|(_, caller)| caller.from.port() == entry.caller_port);
        let (name, limit) =
            caller.map_or(("another", TWO_MINUTES), |(conduct, _)| (conduct.name, conduct.limit));
        // An earlier run's callers have been judged already.
        if entry.seconds_left > limit && entry.caller_port >= first_port {
            too_long.push(format!("{name}: {}", entry.line));
        }
    }
    ensure!(too_long.is_empty(), "{too_long:#?}");
    ensure!(
        entries.len() >= if by_cookie { 4 } else { 30 },
        "conntrack is not at work: {entries:#?}"
    );
    Ok(())
}

fn calm_and_by_cookie(hook: &'static str) -> Result<()> {
    let [forwarding, account] = modes();
    none_stays_long(&Guarded::by(hook, &account)?, false, 2000)?;
    none_stays_long(&Guarded::by(hook, &format!("{forwarding} {BY_COOKIE}"))?, true, 2000)
}

#[test]
fn no_entry_stays_long_behind_xdp() -> Result<()> {
    calm_and_by_cookie("xdp")
}

mod with_tcx {
    #[test]
    fn no_entry_stays_long_behind_tc() -> anyhow::Result<()> {
        super::calm_and_by_cookie("tc")
    }
}
