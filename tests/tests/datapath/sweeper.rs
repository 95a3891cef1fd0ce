//! The process that sweeps conntrack deletes only what is ours, holds little, and is missed when it fails.

use std::{
    fs,
    io::{Read, Write},
    net::{IpAddr, TcpListener, TcpStream},
    path::Path,
};

use anyhow::{Result, ensure};
use proxy_lab::{
    Agent, Daemon, Site, agent, binary, conntrack, http,
    lan::{self, API_VIPS, addresses},
    site::NODE,
    wait_for,
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::{NamedTempFile, TempDir};

use crate::guarded::account_mode;

pub const OFTEN: &str = "--sweep-interval 300ms";

fn signal(pid: u32, signal: Signal) -> Result<()> {
    Ok(kill_process(Pid::from_raw(pid as i32).unwrap(), signal)?)
}

/// Nothing is swept during `action`.
pub fn while_paused<T>(agent: &Agent, action: impl FnOnce() -> Result<T>) -> Result<T> {
    let sweeper = agent.sweeper()?;
    signal(sweeper, Signal::STOP)?;
    let result = action();
    signal(sweeper, Signal::CONT)?;
    result
}

/// Validates in each family, and waits until the entries of that have been deleted and counted.
fn sweeps(site: &Site, agent: &Agent) -> Result<()> {
    let before = agent.count("swept_conntrack_entries")?;
    site.validate()?;
    agent.daemon.wait_until(|| {
        ensure!(agent.count("swept_conntrack_entries")? >= before + 2, "too few are counted");
        Ok(())
    })
}

/// The firewall lets a connection go on only while it has the entry that its SYN started.
pub fn only_ours_are_deleted(site: Site, flags: &str) -> Result<()> {
    const RULES: &str = "table inet node {
        chain strict { type filter hook prerouting priority 0; meta l4proto tcp ct state invalid drop; }
        chain translate {
            type nat hook prerouting priority -100
            tcp sport 1004 dnat ip to 198.51.100.2
            tcp sport 1004 dnat ip6 to 2001:db8:1::2
        }
    }";
    let pod = lan::pod(&site.node)?;
    site.node.feed("nft -f -", RULES)?;
    for (key, value) in [
        ("netfilter/nf_conntrack_tcp_loose", "0"),
        ("ipv4/ip_forward", "1"),
        ("ipv6/conf/all/forwarding", "1"),
    ] {
        site.node.sysctl(key, value)?;
    }
    let api = site.node.enter(|| TcpListener::bind("[::]:6443"))?;
    let router = site.node.enter(|| TcpListener::bind("[::]:80"))?;
    let in_pod = pod.enter(|| TcpListener::bind("[::]:80"))?;
    let mut idle = Vec::new();
    for ((vip, node), client) in API_VIPS.into_iter().zip(addresses(NODE)).zip(addresses(50)) {
        // The third is open on a VIP's port 80 as well, because the agent has not started yet.
        let kinds: [(u16, (IpAddr, u16), _); 4] = [
            (1001, (vip, 6443), &api),
            (1002, (node, 80), &router),
            (1003, (vip, 80), &router),
            (1004, (vip, 80), &in_pod),
        ];
        for (port, to, listener) in kinds {
            let from = Some((client, port).into());
            idle.push((
                site.client.enter(|| http::connect(from, to.into()))?,
                listener.accept()?.0,
            ));
        }
    }
    let their_entries = || -> Result<usize> {
        let table = conntrack::table(&site.node)?;
        Ok(table
            .lines()
            .filter(|line| (1001..=1004).any(|port| line.contains(&format!("port={port} "))))
            .count())
    };
    let before = their_entries()?;
    assert!(before >= idle.len());

    let flags = format!("{flags} {OFTEN} {} --source-rate 1 --source-burst 16", account_mode());
    let agent = Agent::start(&site.node, &flags)?;
    sweeps(&site, &agent)?;
    sweeps(&site, &agent)?;
    assert_eq!(their_entries()?, before);
    // Far more segments than their source has tokens, and those for the pod have no socket on the node.
    idle.iter()
        .try_for_each(|(client, server)| (0..50).try_for_each(|_| exchange(client, server)))?;
    for hook in ["tc", "xdp"] {
        assert_eq!(agent.count(&format!("packets/{hook}_dropped_source"))?, 0);
    }
    Ok(())
}

fn exchange(client: &TcpStream, server: &TcpStream) -> Result<()> {
    for (mut from, mut to) in [(client, server), (server, client)] {
        to.set_read_timeout(Some(http::REPLY_TIMEOUT))?;
        from.write_all(b"x")?;
        to.read_exact(&mut [0])?;
    }
    Ok(())
}

#[test]
fn other_connections_keep_their_entries_and_their_pace() -> Result<()> {
    only_ours_are_deleted(Site::new()?, "--xdp-interface eth0")
}

#[test]
fn a_young_entry_survives_one_agents_start_and_anothers_exit() -> Result<()> {
    let site = Site::new()?;
    let mut older = Agent::start(&site.node, &account_mode())?;
    site.validate()?;
    let (_newer, sweeper) = (Agent::start(&site.node, &account_mode())?, older.sweeper()?);
    site.validate()?;
    assert!(older.daemon.stop()?.success());
    assert!(!Path::new(&format!("/proc/{sweeper}")).exists());
    assert_eq!(conntrack::entries(&site.node)?.len(), 4);
    Ok(())
}

#[test]
fn it_sweeps_with_net_admin_alone_and_dies_with_the_agent() -> Result<()> {
    let (site, dir) = (Site::new()?, TempDir::new()?);
    let flags = format!("{OFTEN} {}", account_mode());
    let agent = Agent::launch(agent::unprivileged(&site.node, dir.path(), &flags)?)?;
    sweeps(&site, &agent)?;
    assert!(conntrack::entries(&site.node)?.is_empty());
    assert!(agent.get("/metrics")?.contains("http01_proxy_swept_conntrack_entries_total 2\n"));

    let sweeper = agent.sweeper()?;
    let status = || fs::read_to_string(format!("/proc/{sweeper}/status"));
    for (set, bits) in [("CapInh", 0), ("CapPrm", 1 << 12), ("CapEff", 1 << 12), ("CapAmb", 0)] {
        assert!(status()?.contains(&format!("{set}:\t{bits:016x}")), "{}", status()?);
    }
    assert!(status()?.contains("NoNewPrivs:\t1"));
    let sockets = site.node.run("ss -Hatxp")?;
    assert!(sockets.contains(&format!("pid={},", agent.daemon.pid())), "{sockets}");
    assert!(!sockets.contains(&format!("pid={sweeper},")), "{sockets}");

    // Stopped, it could not notice by itself.
    signal(sweeper, Signal::STOP)?;
    agent.daemon.signal(Signal::KILL)?;
    wait_for("the sweeper to die", || {
        ensure!(status().ok().is_none_or(|status| status.contains("zombie")), "it lives");
        Ok(())
    })
}

fn warns_of(agent: &Agent, cause: &str) -> Result<()> {
    agent.daemon.wait_until(|| {
        let warning = agent.status("/warnings/0")?.to_string();
        ensure!(warning.contains(cause), "it warns that {warning}");
        Ok(())
    })?;
    assert!(agent.get("/metrics")?.contains(r#"http01_proxy_warnings{kind="no_sweep"} 1"#));
    Ok(())
}

#[test]
fn a_sweeper_that_is_denied_or_has_died_is_named_and_challenges_pass() -> Result<()> {
    let site = Site::new()?;
    let agent = Agent::start(&site.node, &format!("{OFTEN} {}", account_mode()))?;
    let sweeper = agent.sweeper()?;
    let deny = format!("-o /dev/null -e trace=sendto -e inject=sendto:error=EACCES -p {sweeper}");
    let mut denying = Daemon::start("strace", site.node.command("strace").args(deny.split(' ')))?;
    warns_of(&agent, "Permission denied")?;
    denying.stop()?;
    agent.wait_for_status("/warnings", json!([]))?;
    sweeps(&site, &agent)?;

    signal(sweeper, Signal::KILL)?;
    warns_of(&agent, "has died")?;
    site.validate()
}

/// Conntrack cannot be unloaded here, so its sysctls are hidden from the agent.
#[test]
fn nothing_is_asked_of_conntrack_until_it_is_loaded() -> Result<()> {
    const SYSCTLS: &str = "/proc/sys/net/netfilter";
    let (site, trace) = (Site::new()?, NamedTempFile::new()?);
    let script = format!(
        "mount -n -t tmpfs none {SYSCTLS} && exec strace -D -f --seccomp-bpf -e trace=socket,statx -o {} \"$0\" \"$@\"",
        trace.path().display()
    );
    let hidden = ["unshare", "--mount", "--propagation", "private", "sh", "-c", &script];
    let flags = format!("{OFTEN} {}", account_mode());
    let agent =
        Agent::launch(agent::wrapped(&site.node, &hidden, &binary("proxy-agent")?, &flags))?;
    let traced = |text| anyhow::Ok(fs::read_to_string(&trace)?.matches(text).count());
    wait_for("three looks for conntrack", || {
        ensure!(traced("nf_conntrack_count")? >= 3, "there have been fewer");
        Ok(())
    })?;
    assert_eq!((traced("NETLINK_NETFILTER")?, agent.status("/warnings")?), (0, json!([])));

    site.node.run(&format!(
        "nsenter --mount --root --target {} umount -n {SYSCTLS}",
        agent.daemon.pid()
    ))?;
    sweeps(&site, &agent)?;
    assert!(traced("NETLINK_NETFILTER")? > 0);
    Ok(())
}
