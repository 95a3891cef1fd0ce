//! A new agent starts beside the old one, and no request is lost between them.

use std::{io::Write, net::Ipv4Addr, sync::mpsc, time::Duration};

use anyhow::{Result, ensure};
use proxy_lab::{
    Agent, Site, bpf, http,
    lan::API_VIPS,
    load::repeat_during,
    solver::{self, Server},
};
use rustix::process::Signal;

#[test]
fn twenty_replacements_under_load_lose_no_request() -> Result<()> {
    // All of the load is from one source.
    const FLAGS: &str = "--source-rate 10000 --total-rate 10000 --xdp-interface eth0";
    let (site, mut serving, _solver) = Site::serving(FLAGS)?;
    let replace = || {
        for _ in 0..20 {
            let mut old = std::mem::replace(&mut serving, Agent::start(&site.node, FLAGS)?);
            assert_ne!(old.status("/port")?, serving.status("/port")?);
            assert!(old.daemon.stop()?.success());
            assert!(serving.count("challenges/answered")? > 0);
        }
        Ok(())
    };
    let rounds = repeat_during(Duration::from_millis(2), |_| site.validate(), replace)?;
    println!("{} requests passed", 2 * rounds);

    serving.wait_for_status("/hooks/xdp/0/attached", true)?;
    serving.daemon.wait_until(|| {
        http::send(&site.node, (Ipv4Addr::LOCALHOST, 9780), &http::request("localhost", "/healthz"))
    })?;
    Ok(())
}

#[test]
fn sigterm_detaches_at_once_and_finishes_what_is_under_way() -> Result<()> {
    let site = Site::new()?;
    let mut agent = Agent::start(&site.node, "")?;
    let (asked, heard) = mpsc::channel();
    let _ingress = Server::start(&site.router, "[::]:80", move |_, stream| {
        Ok(asked.send(stream.try_clone()?)?)
    })?;
    let connect = || site.client.enter(|| http::connect(None, (API_VIPS[0], 80).into()));
    let (mut forwarded, silent) = (connect()?, connect()?);
    forwarded.write_all(http::challenge_request("token").as_bytes())?;
    let mut pending = heard.recv_timeout(http::REPLY_TIMEOUT)?;

    agent.daemon.signal(Signal::TERM)?;
    agent.daemon.wait_until(|| {
        ensure!(bpf::held_by(agent.daemon.pid(), "link")?.is_empty(), "it is still attached");
        Ok(())
    })?;
    assert!(agent.get("/readyz")?.contains("not ready: the programs are detached"));
    assert!(agent.describe().is_err() && connect().is_err());

    let late = http::exchange(&silent, "GET / HTTP/1.1\r\nHost: late\r\n\r\n")?;
    assert_eq!((late.status, late.header("connection")), (403, Some("close")));
    pending.write_all(solver::ok(&solver::answer("token")).as_bytes())?;
    assert_eq!(http::exchange(&forwarded, "")?.body, solver::answer("token"));
    assert!(agent.daemon.wait()?.success());
    Ok(())
}
