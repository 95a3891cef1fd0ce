//! Each fault shows in the status, and ends without a restart or a leak.

use std::{ffi::OsStr, fs::File, io::Write, os::unix::ffi::OsStrExt, thread, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use proxy_lab::{
    Agent, Host, Site, agent, binary, bpf,
    flood::HalfSent,
    http,
    lan::{API_VIPS, addresses},
    site::{CLIENT, NODE},
    solver::Server,
    wait_for,
};
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::json;
use socket2::SockRef;

use crate::ingress::replying;

/// With `fault` as the ingress a challenge fails as stated, and with a solver the next passes.
fn survives(
    fault: impl FnOnce(&Site) -> Result<Option<Server>>,
    status: u16,
    reason: &str,
) -> Result<()> {
    let site = Site::new()?;
    let (agent, faulty) = (Agent::start(&site.node, "")?, fault(&site)?);
    let descriptors = agent.descriptors()?;
    let reply = site.send(&http::challenge_request("token"))?;
    assert_eq!((reply.status, reply.body.lines().count()), (status, 1), "{reply:?}");
    assert!(reply.body.contains(reason), "{reply:?}");
    assert!(agent.status("/ingress/error")?.to_string().contains(reason));
    assert!(agent.daemon.proc_number("status", "VmHWM")? < 12 * 1024);
    has_descriptors(&agent, descriptors)?;
    drop(faulty);
    let _solver = site.solver()?;
    site.validate()?;
    agent.wait_for_status("/ingress/error", ())
}

fn has_descriptors(agent: &Agent, at_most: usize) -> Result<()> {
    agent.daemon.wait_until(|| {
        ensure!(agent.descriptors()? <= at_most, "descriptors leaked");
        Ok(())
    })
}

#[test]
fn an_ingress_that_is_down() -> Result<()> {
    survives(|_| Ok(None), 502, "Connection refused")
}

#[test]
fn an_ingress_that_never_answers() -> Result<()> {
    survives(
        |site| Server::start(&site.router, "[::]:80", |_, _| Ok(())).map(Some),
        504,
        "did not answer within 9s",
    )
}

#[test]
fn an_ingress_that_is_not_http() -> Result<()> {
    survives(|site| replying(site, "SSH-2.0-OpenSSH\r\n\r\n".into()).map(Some), 502, "not HTTP")
}

#[test]
fn an_ingress_that_resets_in_the_middle_of_a_body() -> Result<()> {
    let reset = |site: &Site| {
        Server::start(&site.router, "[::]:80", |_, mut stream| {
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf")?;
            SockRef::from(stream).set_linger(Some(Duration::ZERO))?;
            bail!("reset")
        })
    };
    survives(|site| reset(site).map(Some), 502, "before the end of its reply")
}

#[test]
fn an_ingress_whose_head_or_body_never_ends() -> Result<()> {
    for start in ["HTTP/1.1 200 OK\r\n\r\n", "HTTP/1.1 200 OK\r\nEndless: "] {
        let endless = |site: &Site| {
            Server::start(&site.router, "[::]:80", move |_, mut stream| {
                stream.write_all(start.as_bytes())?;
                Ok((0..100_000).try_for_each(|_| stream.write_all(&[b'x'; 4096]))?)
            })
        };
        survives(|site| endless(site).map(Some), 502, "too large")?;
    }
    Ok(())
}

#[test]
fn requests_past_the_cap_on_an_unfinished_reply_are_refused_and_cost_no_memory() -> Result<()> {
    let site = Site::new()?;
    let agent = Agent::start(&site.node, "")?;
    let chunks = "1\r\nx\r\n".repeat(21_000);
    let unfinished = format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}");
    let ingress = Server::start(&site.router, "[::]:80", move |_, mut stream| {
        Ok(stream.write_all(unfinished.as_bytes())?)
    })?;
    let ask = |_| {
        let mut stream = http::connect(None, (API_VIPS[0], 80).into())?;
        stream.write_all(http::challenge_request("token").as_bytes())?;
        Ok(stream)
    };
    let waiting = site.client.enter(|| (0..200).map(ask).collect::<Result<Vec<_>>>())?;
    agent.wait_for_status("/counters/challenges/busy", 200 - 64)?;
    assert_eq!(http::exchange(&waiting[199], "")?.status, 503);
    agent.wait_for_status("/counters/challenges/timed_out", 64)?;
    assert_eq!(ingress.seen().len(), 128, "each that ran tried both ingress VIPs");
    assert!(agent.daemon.proc_number("status", "VmHWM")? * 1024 < 24_000_000);
    Ok(())
}

#[test]
fn the_interface_is_deleted_and_made_again() -> Result<()> {
    let (site, agent, _solver) = Site::serving("--xdp-interface eth0")?;
    site.node.run("ip link del eth0")?;
    agent.wait_for_status("/hooks/xdp/0/error", "there is no such interface")?;
    assert_eq!(
        (agent.status("/vips/0/held")?, agent.status("/hooks/tc")?),
        (json!(false), json!([]))
    );
    site.lan.plug(&site.node, NODE)?;
    API_VIPS.into_iter().try_for_each(|vip| site.node.hold(vip))?;
    agent.wait_for_status("/vips/1/held", true)?;
    site.validate()?;
    assert!(agent.count("packets/tc_steered")? >= 2 && agent.count("packets/xdp_passed")? >= 2);
    assert_eq!(bpf::held_by(agent.daemon.pid(), "link")?.len(), 4);
    Ok(())
}

#[test]
fn an_interface_with_an_attribute_that_is_not_text_is_followed() -> Result<()> {
    let site = Site::new()?;
    let alias = OsStr::from_bytes(b"caf\xe9");
    assert!(
        site.node
            .command("ip")
            .args(["link", "set", "eth0", "alias"])
            .arg(alias)
            .status()?
            .success()
    );
    Agent::start(&site.node, "")?.wait_for_status("/hooks/tc", json!(["eth0"]))
}

#[test]
fn a_log_that_cannot_be_written_stops_nothing() -> Result<()> {
    let site = Site::new()?;
    let mut command = agent::command(&site.node, &binary("proxy-agent")?, "");
    let (mut agent, _solver) =
        (command.stderr(File::create("/dev/full")?).spawn()?, site.solver()?);
    let served = wait_for("the agent", || site.validate());
    agent.kill()?;
    agent.wait()?;
    served
}

#[test]
fn a_log_that_nobody_reads_stops_nothing_and_its_lost_lines_are_counted() -> Result<()> {
    let (site, (_unread, mut pipe)) = (Site::new()?, std::io::pipe()?);
    let _solver = site.solver()?;
    let mut command = agent::command(&site.node, &binary("proxy-agent")?, "--flood-guard off");
    let capacity = rustix::pipe::fcntl_getpipe_size(&pipe)?;
    pipe.write_all(&vec![0; capacity])?;
    let mut agent = command.stderr(pipe).spawn()?;
    let admin = |route| {
        let request = http::request("localhost", route);
        http::send(&site.node, (std::net::Ipv4Addr::LOCALHOST, 9780), &request)
    };
    wait_for("the agent", || admin("/healthz"))?;
    // Each move of the VIP is logged, which fills the queue of lines far sooner than callers could.
    for _ in 0..70 {
        for (change, held) in [(Host::release as fn(&_, _) -> _, 0), (Host::hold, 1)] {
            change(&site.node, API_VIPS[0])?;
            wait_for("the agent to notice", || {
                let line = format!("vip_held{{vip=\"{}\"}} {held}", API_VIPS[0]);
                ensure!(admin("/metrics")?.body.contains(&line), "not yet");
                Ok(())
            })?;
        }
    }
    site.validate()?;
    let status: serde_json::Value = serde_json::from_str(&admin("/status")?.body)?;
    assert!(status["counters"]["dropped_log_lines"]["unwritable"].as_u64() > Some(0), "{status}");
    rustix::process::kill_process(Pid::from_child(&agent), Signal::TERM)?;
    let exit = wait_for("the agent to exit", || agent.try_wait()?.context("it still runs"))?;
    assert!(exit.success());
    Ok(())
}

#[test]
fn netlink_events_overflow() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    agent.daemon.signal(Signal::STOP)?;
    let noise = "address add 203.0.113.1/32 dev eth0\naddress del 203.0.113.1/32 dev eth0\n";
    site.node.feed("ip -batch -", &noise.repeat(2000))?;
    // The agent never gets this event.
    site.node.release(API_VIPS[0])?;
    let sockets = site.node.run("cat /proc/net/netlink")?;
    let dropped =
        sockets.lines().filter_map(|line| line.split_whitespace().nth(8)?.parse::<u32>().ok());
    assert!(dropped.sum::<u32>() > 0, "{sockets}");
    agent.daemon.signal(Signal::CONT)?;
    agent.wait_for_status("/vips/0/held", false)?;
    site.node.hold(API_VIPS[0])?;
    agent.wait_for_status("/vips/0/held", true)?;
    site.validate()
}

#[test]
fn the_vip_flaps_a_hundred_times() -> Result<()> {
    let (site, agent, _solver) = Site::serving("--api-vip 192.0.2.100")?;
    let descriptors = agent.descriptors()?;
    for _ in 0..100 {
        site.node.release(API_VIPS[0])?;
        agent.wait_for_status("/hooks/tc", json!([]))?;
        site.node.hold(API_VIPS[0])?;
        agent.wait_for_status("/hooks/tc", json!(["eth0"]))?;
    }
    has_descriptors(&agent, descriptors)?;
    http::validate(&site.client, API_VIPS[0], "token")?;
    assert_eq!(agent.count("packets/tc_steered")?, 1);
    Ok(())
}

#[test]
fn running_out_of_descriptors_neither_spins_nor_stops_challenges() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    let (pid, used) = (Pid::from_raw(agent.daemon.pid() as i32), agent.descriptors()? as u64);
    let allow = |files| {
        prlimit(pid, Resource::Nofile, Rlimit { current: Some(files), maximum: Some(1000) })
    };

    // With none to free, all that it can do is wait.
    allow(3)?;
    let _held =
        HalfSent::open(&site.client, 100, |_| addresses(CLIENT)[0], (API_VIPS[0], 80).into())?;
    agent.daemon.wait_for_log("Too many open files")?;
    let naps = || agent.daemon.proc_number("status", "voluntary_ctxt_switches");
    let before = naps()?;
    thread::sleep(Duration::from_secs(1));
    assert!((1..50).contains(&(naps()? - before)), "it neither slept nor tried again");

    allow(used + 20)?;
    site.validate()?;
    assert!(agent.count("refusals/evicted")? >= 80);
    Ok(())
}
