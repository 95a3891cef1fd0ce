//! Past a budget, a caller is answered although its packets are lost or late, or it reuses a port.

use std::{
    net::{IpAddr, Ipv4Addr},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use etherparse::TcpHeader;
use proxy_lab::{
    caller::Caller,
    http,
    lan::API_VIPS,
    packet::{Received, stranger},
    solver, wait_for,
};

use crate::guarded::{Guarded, account_mode};

/// Each caller is a source of its own, which soon spends this, and has a token again a second later.
const SMALL_SOURCE: &str = "--source-rate 1 --source-burst 2";
const LATE: Duration = Duration::from_millis(1200);

/// What a caller does with a cookie that has taken [`LATE`] to reach it.
type Case = (&'static str, fn(&Guarded, &mut Caller) -> Result<()>);

const CASES: [Case; 4] = [
    ("the first of two segments comes last", first_segment_comes_last),
    ("the SYN was repeated meanwhile", syn_was_repeated),
    ("the response is lost after a half-close", response_is_lost),
    ("a port in TIME_WAIT is used again", port_is_reused),
];

fn first_segment_comes_last(_: &Guarded, caller: &mut Caller) -> Result<()> {
    let request = http::challenge_request("token");
    let (first, second) = request.split_at(40);
    let as_second = |tcp: &mut TcpHeader| tcp.sequence_number += first.len() as u32;
    caller.ack()?;
    caller.send(second.as_bytes(), as_second)?;
    caller.send(first.as_bytes(), |_| {})?;
    is_answer(caller.ask(second.as_bytes(), as_second, ends_the_wait)?)
}

fn syn_was_repeated(_: &Guarded, caller: &mut Caller) -> Result<()> {
    let repeat = |tcp: &mut TcpHeader| {
        (tcp.syn, tcp.ack, tcp.sequence_number) = (true, false, tcp.sequence_number - 1)
    };
    caller.ask(&[], repeat, |reply| reply.header.syn)?;
    caller.pass_challenge()
}

fn response_is_lost(_: &Guarded, caller: &mut Caller) -> Result<()> {
    let (request, start) = (http::challenge_request("token"), caller.sequence);
    is_answer(caller.request()?)?;
    caller.send(&[], |tcp| tcp.fin = true)?;
    // Linux joins the two when it sends them again.
    let again = |tcp: &mut TcpHeader| (tcp.fin, tcp.sequence_number) = (true, start);
    is_answer(caller.ask(request.as_bytes(), again, ends_the_wait)?)
}

/// No SYN is sent twice, as a token would come back meanwhile.
fn port_is_reused(guarded: &Guarded, caller: &mut Caller) -> Result<()> {
    caller.from.set_port(caller.from.port() + 1);
    ensure!(!caller.open()?, "no token has come back");
    // The kernel opens the first few, and the programs answer the rest by themselves.
    for _ in 0..8 {
        caller.pass_challenge()?;
        caller.close()?;
        wait_for("TIME_WAIT", || {
            let query = format!("ss -Htn state time-wait dst {}", caller.from);
            ensure!(!guarded.site.node.run(&query)?.is_empty(), "the node has no such socket");
            Ok(())
        })?;
        caller.sequence += 100_000;
        caller.send(&[], |tcp| (tcp.syn, tcp.ack) = (true, false))?;
        let syn_ack = caller.receive(http::REPLY_TIMEOUT, |reply| reply.header.syn)?;
        (caller.sequence, caller.acknowledged) = (caller.sequence + 1, syn_ack.end());
    }
    caller.pass_challenge()
}

fn ends_the_wait(reply: &Received) -> bool {
    !reply.data.is_empty() || reply.header.rst
}

fn is_answer(reply: Received) -> Result<()> {
    ensure!(reply.data.ends_with(solver::answer("token").as_bytes()), "got {:?}", reply.header);
    Ok(())
}

fn each_is_answered(hook: &'static str) -> Result<()> {
    let guarded = Guarded::by(hook, &format!("{SMALL_SOURCE} {}", account_mode()))?;
    let mut callers = Vec::new();
    for vip in API_VIPS {
        for (case, n) in CASES.into_iter().zip(1..) {
            let from: IpAddr = match vip {
                IpAddr::V4(_) => Ipv4Addr::new(203, 0, 113, n).into(),
                IpAddr::V6(_) => stranger(n.into()),
            };
            let mut caller = Caller::new(&guarded.flooder, (from, 2000).into(), vip)?;
            caller.open_by_cookie()?;
            callers.push((case, caller));
        }
    }
    thread::sleep(LATE);
    let failures = callers.into_iter().filter_map(|((name, case), mut caller)| {
        let error = case(&guarded, &mut caller).err()?;
        Some(format!("{name}, from {}: {error:#}", caller.from))
    });
    let failures: Vec<_> = failures.collect();
    ensure!(failures.is_empty(), "{failures:#?}");
    Ok(())
}

#[test]
fn behind_xdp_no_honest_caller_is_reset_or_left_waiting() -> Result<()> {
    each_is_answered("xdp")
}

mod with_tcx {
    #[test]
    fn behind_tc_no_honest_caller_is_reset_or_left_waiting() -> anyhow::Result<()> {
        super::each_is_answered("tc")
    }
}
