//! What traffic that is not ours pays.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    os::fd::AsFd,
    time::{Duration, Instant},
};

use anyhow::Result;
use proxy_common::datapath::Budgets;
use proxy_lab::{
    Agent, Site,
    bpf::Programs,
    lan::{API_VIPS, addresses},
    packet,
    site::CLIENT,
    syscall::{self, Hook},
};
use rustix::net::sockopt::set_socket_linger;

use super::{Cores, contender, pin, results::Results, rounds};

pub const ADDED: &str = "For the API's port: time over an empty program, ns";
pub const TC: [&str; 2] = ["tc, IPv4", "tc, IPv6"];
pub const EGRESS: &str = "tc, for a packet that leaves";
pub const BULK: &str = "To the API's port: throughput, Gbit/s";
pub const ATTACHED: [&str; 3] = ["nothing attached", "tc and sk_lookup", "nftables rule"];

const REPEAT: u32 = 2_000_000;
const ROUND: Duration = Duration::from_millis(300);

pub fn measure(results: &mut Results, cores: Cores) -> Result<()> {
    pin(cores.proxy)?;
    programs(results)?;
    let sites = [Site::new()?, Site::new()?, Site::new()?];
    let _agent = Agent::start(&sites[1].node, "")?;
    contender::redirect(&sites[2].node)?;
    rounds("The API's port", 15, || {
        sites.iter().zip(ATTACHED).try_for_each(|(site, name)| traffic(results, site, name))
    })
}

fn programs(results: &mut Results) -> Result<()> {
    let mut ours = Programs::load(Budgets::OFF, &API_VIPS.map(|vip| (vip, true)))?;
    let (tc, lookup) = (ours.tc()?.fd()?.try_clone()?, ours.lookup()?.fd()?.try_clone()?);
    let egress = ours.egress()?.fd()?.try_clone()?;
    let (empty_tc, empty_lookup) =
        (syscall::constant(Hook::Tc, -1)?, syscall::constant(Hook::Lookup, 1)?);
    // A `bpf_sk_lookup` for TCP over IPv4 to port 6443.
    let mut context = [0u32; 18];
    (context[2], context[3], context[15]) = (2, 6, 6443);
    let context = context.map(u32::to_ne_bytes);
    rounds("The programs alone", 11, || {
        for (name, (from, vip)) in TC.into_iter().zip(addresses(CLIENT).into_iter().zip(API_VIPS)) {
            let frame =
                packet::finish(packet::ip(0, from, vip)?.tcp(40_000, 6443, 1, 65535).ack(1))?;
            let time = |program| syscall::time(program, &frame, &[], REPEAT);
            results.add(ADDED, name, time(tc.as_fd())? - time(empty_tc.as_fd())?);
            results.add(ADDED, EGRESS, time(egress.as_fd())? - time(empty_tc.as_fd())?);
        }
        let time = |program| syscall::time(program, &[], context.as_flattened(), REPEAT);
        results.add(
            ADDED,
            "sk_lookup, once a connection",
            time(lookup.as_fd())? - time(empty_lookup.as_fd())?,
        );
        Ok(())
    })
}

/// One thread is both ends, so that the figures show work and not scheduling.
fn traffic(results: &mut Results, site: &Site, name: &str) -> Result<()> {
    let api = site.node.enter(|| TcpListener::bind((API_VIPS[0], 6443)))?;
    let open = || {
        let client = TcpStream::connect((API_VIPS[0], 6443))?;
        // A reset leaves no TIME_WAIT, so ports never run out.
        set_socket_linger(&client, Some(Duration::ZERO))?;
        anyhow::Ok((client, api.accept()?.0))
    };
    let (bytes, connections) = site.client.enter(|| {
        let ((mut client, mut server), mut chunk) = (open()?, [0; 32 * 1024]);
        client.set_nodelay(true)?;
        let chunks =
            rate(|| Ok(client.write_all(&chunk).and_then(|()| server.read_exact(&mut chunk))?))?;
        anyhow::Ok((chunks * chunk.len() as f64, rate(|| open().map(drop))?))
    })?;
    results.add(BULK, name, bytes * 8.0 / 1e9);
    results.add("To the API's port: connections a second", name, connections);
    Ok(())
}

fn rate(mut step: impl FnMut() -> Result<()>) -> Result<f64> {
    let (start, mut steps) = (Instant::now(), 0.0);
    while start.elapsed() < ROUND {
        step()?;
        steps += 1.0;
    }
    Ok(steps / start.elapsed().as_secs_f64())
}
