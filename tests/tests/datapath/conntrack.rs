//! No packet starts an entry without paying, and no caller keeps one, in any zone.

use std::{
    io::Write,
    net::{IpAddr, Ipv4Addr},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use etherparse::{TcpHeader, TcpOptionElement::Timestamp};
use proxy_lab::{
    caller::Caller,
    conntrack, http,
    lan::API_VIPS,
    packet::{self, Wire, stranger},
    site::NODE,
    wait_for,
};

use crate::{
    cookies::{BY_COOKIE, SMALL_TOTAL, spend_total},
    frames::{OPTIONS, extended, sign_with_md5},
    guarded::{Guarded, modes},
    sweeper::{OFTEN, while_paused},
};

/// The longest that an entry may outlive its connection.
const TWO_MINUTES: u32 = 120;

type Step = fn(&mut Caller) -> Result<()>;

struct Conduct {
    name: &'static str,
    /// What it does after the SYN-ACK.
    first: Step,
    /// What it then does again and again.
    repeated: Step,
}

const fn once(name: &'static str, first: Step) -> Conduct {
    Conduct { name, first, repeated: |_| Ok(()) }
}

const fn after_closing(name: &'static str, repeated: Step) -> Conduct {
    Conduct { name, first: close, repeated }
}

const CONDUCTS: [Conduct; 16] = [
    once("closes well", close),
    once("never closes", Caller::pass_challenge),
    once("sends no request", |caller| caller.ack()),
    once("acknowledges no response", |caller| caller.request().map(drop)),
    once("takes a little and then closes its window", |caller| {
        caller.window = 100;
        (caller.acknowledged, caller.window) = (caller.request()?.end(), 0);
        caller.ack()
    }),
    once("resets", |caller| caller.ack().and_then(|()| caller.reset(0))),
    once("signs its handshake's ACK", |caller| caller.send(&[], sign_with_md5)),
    once("ends its handshake with an old timestamp", |caller| {
        let stamped =
            |time| move |tcp: &mut TcpHeader| tcp.set_options(&[Timestamp(time, 0)]).unwrap();
        caller.reset(0)?;
        caller.from.set_port(caller.from.port() + 1);
        caller.open_with(stamped(1000))?;
        caller.send(&[], stamped(1))
    }),
    once("resets with FIN", |caller| {
        caller.ask(b"GET", |_| {}, |_| true)?;
        caller.sequence += 3;
        caller.send(&[], |tcp| (tcp.rst, tcp.fin) = (true, true))
    }),
    once("closes, and sends an old SYN", |caller| {
        close(caller)?;
        caller.send(&[], |tcp| (tcp.syn, tcp.ack, tcp.sequence_number) = (true, false, 1))
    }),
    after_closing("repeats an old ACK", |caller| caller.send(&[], |tcp| tcp.sequence_number -= 1)),
    after_closing("repeats a SYN-ACK", |caller| caller.send(&[], |tcp| tcp.syn = true)),
    after_closing("repeats its FIN", |caller| {
        caller.send(&[], |tcp| (tcp.fin, tcp.sequence_number) = (true, tcp.sequence_number - 1))
    }),
    after_closing("repeats a FIN without ACK", |caller| {
        caller.send(&[], |tcp| (tcp.fin, tcp.ack) = (true, false))
    }),
    // TCP ignores it, so the socket stays in TIME_WAIT.
    after_closing("repeats an inexact reset", |caller| caller.reset(1)),
    after_closing("repeats an old segment with no flags", |caller| {
        caller.send(&[], |tcp| (tcp.ack, tcp.sequence_number) = (false, tcp.sequence_number - 1))
    }),
];

fn close(caller: &mut Caller) -> Result<()> {
    caller.pass_challenge()?;
    caller.close()
}

/// A caller of each conduct in each family, after its first step.
fn callers(guarded: &Guarded, by_cookie: bool) -> Result<Vec<(&'static Conduct, Caller)>> {
    let mut callers = Vec::new();
    for vip in API_VIPS {
        for conduct in &CONDUCTS {
            let n = callers.len() as u8;
            let from: IpAddr = match vip {
                IpAddr::V4(_) => Ipv4Addr::new(203, 0, 113, 1 + n).into(),
                IpAddr::V6(_) => stranger(n.into()),
            };
            // Apart from an earlier run's sockets in TIME_WAIT.
            let port = if by_cookie { 6000 } else { 2000 } + 100 * u16::from(n);
            let mut caller = Caller::new(&guarded.flooder, (from, port).into(), vip)?;
            if by_cookie {
                caller.open_by_cookie()?
            } else {
                ensure!(!caller.open()?)
            }
            (conduct.first)(&mut caller).context(conduct.name)?;
            callers.push((conduct, caller));
        }
    }
    Ok(callers)
}

/// The agent must sweep [`OFTEN`]. Gives the entries that there were before it did.
pub fn no_caller_keeps_an_entry(
    guarded: &Guarded,
    by_cookie: bool,
) -> Result<Vec<conntrack::Entry>> {
    let node = &guarded.site.node;
    // Only so that a handshake that never ends is given up in three seconds, and not in a minute.
    node.sysctl("ipv4/tcp_synack_retries", "1")?;
    if by_cookie {
        spend_total(guarded)?;
    }
    let (mut callers, before) = while_paused(&guarded.agent, || {
        Ok((callers(guarded, by_cookie)?, conntrack::entries(node)?))
    })?;
    ensure!(before.iter().any(|entry| entry.seconds_left > TWO_MINUTES), "none would last");

    let mut repeat_and_find_none = || {
        callers.iter_mut().try_for_each(|(conduct, caller)| (conduct.repeated)(caller))?;
        let named = |entry: &conntrack::Entry| {
            let caller = callers.iter().find(|(_, caller)| caller.from.port() == entry.caller_port);
            format!("{}: {}", caller.map_or("another", |(conduct, _)| conduct.name), entry.line)
        };
        let left: Vec<_> = conntrack::entries(node)?.iter().map(named).collect();
        ensure!(left.is_empty(), "{left:#?}");
        Ok(())
    };
    wait_for("every entry to go", &mut repeat_and_find_none)?;
    // A socket in TIME_WAIT answers such segments twice a second at most.
    let start = Instant::now();
    while_paused(&guarded.agent, || {
        while start.elapsed().as_millis() < 700 {
            repeat_and_find_none().context("an entry has come back")?;
        }
        Ok(before)
    })
}

/// The agent must sweep [`OFTEN`]. The node loses its routes by `link`.
pub fn no_entry_stays_after_the_link_was_down(guarded: &Guarded, link: &str) -> Result<()> {
    const CALLERS: usize = 200;
    let Guarded { site, agent, .. } = guarded;
    let _streams = while_paused(agent, || {
        let begin = |_| {
            let mut stream = http::connect(None, (API_VIPS[0], 80).into())?;
            stream.write_all(b"GET /")?;
            anyhow::Ok(stream)
        };
        let streams = site.client.enter(|| (0..CALLERS).map(begin).collect::<Result<Vec<_>>>())?;
        agent.wait_for_status("/connections", CALLERS)?;
        // The agent gives them up, and its resets cannot leave.
        site.node.run(&format!("ip link set {link} down"))?;
        agent.wait_for_status("/connections", 0)?;
        site.node.run(&format!("ip link set {link} up"))?;
        let entries = conntrack::entries(&site.node)?;
        let lasting = entries.iter().filter(|entry| entry.seconds_left > TWO_MINUTES).count();
        ensure!(lasting >= CALLERS, "only {lasting} would last");
        Ok(streams)
    })?;
    wait_for("every entry to go", || {
        let left = conntrack::entries(&site.node)?;
        ensure!(left.is_empty(), "{} are left, such as {:?}", left.len(), left[0]);
        Ok(())
    })
}

/// The agent must have a [`SMALL_TOTAL`], and must not sweep meanwhile.
pub fn every_forged_packet_is_metered(guarded: &Guarded) -> Result<()> {
    type Shape = (&'static str, fn(&mut TcpHeader), fn(Vec<u8>) -> Vec<u8>);
    const EACH: u32 = 150;
    let ack = |tcp: &mut TcpHeader| tcp.ack = true;
    let syn = |tcp: &mut TcpHeader| tcp.syn = true;
    let signed_ack = |tcp: &mut TcpHeader| {
        tcp.ack = true;
        sign_with_md5(tcp);
    };
    let shapes: [Shape; 4] = [
        ("an ACK with a signature", signed_ack, |frame| frame),
        ("an authenticated ACK", ack, |frame| {
            extended(frame, &[(51, &[2, 0, 0, 0, 0, 0, 9, 0, 0, 0, 1, 0, 0, 0, 0])])
        }),
        ("a SYN behind nine extension headers", syn, |frame| extended(frame, &[OPTIONS; 9])),
        ("a SYN to every hardware address", syn, |frame| [&[0xff; 6], &frame[6..]].concat()),
    ];
    let (wire, start, mut unmetered) =
        (Wire::on(&guarded.flooder.host)?, Instant::now(), Vec::new());
    for ((name, flags, wrap), port) in shapes.into_iter().zip(1000..) {
        for n in 0..EACH {
            let mut tcp = TcpHeader::new(port, 80, n, 65535);
            flags(&mut tcp);
            wire.send(&wrap(packet::segment(NODE, stranger(n), API_VIPS[1], tcp, &[])?))?;
        }
        // This comes after them, so the node has seen them all when it refuses it.
        ensure!(
            guarded.flooder.host.enter(|| http::connect(None, (API_VIPS[1], 81).into())).is_err()
        );
        let entries = conntrack::entries(&guarded.site.node)?;
        let count = entries.iter().filter(|entry| entry.caller_port == port).count() as u64;
        // The first shape takes the total's burst.
        let burst = if port == 1000 { 64 } else { 0 };
        if !(burst..=burst + 1 + start.elapsed().as_secs()).contains(&count) {
            unmetered.push(format!("{name}: {count} entries"));
        }
    }
    ensure!(unmetered.is_empty(), "{unmetered:#?}");
    Ok(())
}

macro_rules! entries {
    ($module:ident, $hook:literal) => {
        mod $module {
            use super::*;

            #[test]
            fn forged_packets_of_every_shape_are_metered() -> Result<()> {
                every_forged_packet_is_metered(&Guarded::by($hook, SMALL_TOTAL)?)
            }

            #[test]
            fn no_caller_keeps_an_entry_and_no_outage_leaves_one() -> Result<()> {
                let [forwarding, account] = modes();
                let by_cookie = Guarded::by($hook, &format!("{OFTEN} {forwarding} {BY_COOKIE}"))?;
                no_caller_keeps_an_entry(&by_cookie, true)?;
                let calm = Guarded::by($hook, &format!("{OFTEN} {account}"))?;
                no_caller_keeps_an_entry(&calm, false)?;
                no_entry_stays_after_the_link_was_down(&calm, "eth0")
            }
        }
    };
}

entries!(with_tcx, "tc");
entries!(xdp, "xdp");
