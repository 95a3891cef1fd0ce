//! A connection carries one request, and its end neither loses the response nor leaves anything.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpStream},
};

use anyhow::{Result, ensure};
use proxy_lab::{Agent, Site, crowd::keep_alive_request, http, lan::API_VIPS, solver, wait_for};

use crate::ingress::replying;

fn connect(site: &Site) -> Result<TcpStream> {
    site.client.enter(|| http::connect(None, (API_VIPS[0], 80).into()))
}

#[test]
fn only_the_first_of_pipelined_requests_is_answered() -> Result<()> {
    let (site, _agent, solver) = Site::serving("")?;
    let (mut stream, mut received) = (connect(&site)?, String::new());
    stream.write_all(keep_alive_request("token").repeat(50).as_bytes())?;
    stream.read_to_string(&mut received)?;
    assert!(received.contains("connection: close\r\n"), "{received}");
    assert_eq!((received.matches("HTTP/1.1").count(), solver.seen().len()), (1, 1));
    Ok(())
}

#[test]
fn a_caller_that_sends_far_more_than_is_read_still_gets_its_response() -> Result<()> {
    let (site, _agent, _solver) = Site::serving("")?;
    let extra = "x".repeat(900_000);
    for (start, status) in [
        (keep_alive_request("token"), 200),
        ("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 900000\r\n\r\n".to_owned(), 405),
        ("GET / HTTP/1.1\r\nEndless: ".to_owned(), 431),
    ] {
        let stream = connect(&site)?;
        // So that the write cannot end before the agent has taken nearly all of it.
        socket2::SockRef::from(&stream).set_send_buffer_size(16 * 1024)?;
        assert_eq!(http::exchange(&stream, &(start + &extra))?.status, status);
    }
    Ok(())
}

#[test]
fn a_response_whose_first_copy_is_lost_arrives_although_the_caller_has_closed_its_side()
-> Result<()> {
    let (site, _agent, _solver) = Site::serving("")?;
    let lose_one = "table inet lossy { chain in { type filter hook input priority 0;
        tcp sport 80 meta length > 100 numgen inc mod 1000 0 counter drop; }; }";
    site.client.feed("nft -f -", lose_one)?;
    let (mut stream, mut received) = (connect(&site)?, String::new());
    stream.write_all(keep_alive_request("token").repeat(30).as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    stream.read_to_string(&mut received)?;
    assert!(received.ends_with(&solver::answer("token")), "{received}");
    assert!(site.client.run("nft list table inet lossy")?.contains("packets 1 "));
    Ok(())
}

#[test]
fn a_response_that_is_never_read_does_not_stay_in_the_kernel() -> Result<()> {
    let site = Site::new()?;
    let _ingress = replying(&site, solver::ok(&"x".repeat(6000)))?;
    let agent = Agent::start(&site.node, "")?;
    // The smallest window, which the response does not fit in.
    site.client.sysctl("ipv4/tcp_rmem", "4096 4096 4096")?;
    let mut unread = connect(&site)?;
    unread.write_all(http::challenge_request("token").as_bytes())?;
    let sockets = || site.node.run("ss -Htn sport = :80");
    agent.daemon.wait_until(|| {
        ensure!(sockets()?.contains("FIN-WAIT-1"), "the response is not stuck yet");
        Ok(())
    })?;
    assert_eq!(agent.status("/connections")?, 1, "what the kernel holds counts as a connection");
    agent.wait_for_status("/connections", 0)?;
    assert_eq!(sockets()?, "");
    Ok(())
}

#[test]
fn callers_that_never_acknowledge_leave_no_socket_to_the_kernel() -> Result<()> {
    let (site, agent, _solver) = Site::serving("--flood-guard off")?;
    let lose_all = "table inet deaf { chain in { type filter hook input priority 0;
        tcp sport 80 meta length > 100 drop; }; }";
    site.client.feed("nft -f -", lose_all)?;
    site.client.enter(|| {
        (0..3000).try_for_each(|_| {
            let mut stream = http::connect(None, (API_VIPS[0], 80).into())?;
            anyhow::Ok(stream.write_all(http::request("refused.example", "/").as_bytes())?)
        })
    })?;
    let sockets = |options| site.node.run(&format!("ss -Htn {options} sport = :80"));
    let held = sockets("-e state fin-wait-1 state closing state last-ack")?;
    // A socket that no process holds has no inode.
    assert!(!held.is_empty() && !held.contains(" ino:0 "), "{held}");
    assert!(agent.status("/connections")?.as_u64().unwrap() <= 512);
    wait_for("the agent to reset them", || {
        ensure!(sockets("")?.is_empty(), "some are left");
        Ok(())
    })
}
