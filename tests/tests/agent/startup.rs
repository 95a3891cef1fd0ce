//! Starting with little, and failing in one sentence.

use std::{fs, process::Command};

use anyhow::Result;
use proxy_lab::{Agent, Daemon, Host, Site, agent, binary};
use tempfile::{NamedTempFile, TempDir};

/// The agent, run by `wrapper`.
fn wrapped(node: &Host, wrapper: &str, program: &std::path::Path) -> Command {
    agent::wrapped(node, &Vec::from_iter(wrapper.split_whitespace()), program, "")
}

fn fails_with(mut command: Command, sentence: &str) -> Result<()> {
    let mut agent = Daemon::start("the agent", &mut command)?;
    assert!(!agent.wait()?.success());
    let log = agent.log();
    let mut lines = log.lines().filter(|line| !line.is_empty() && !line.contains("--help"));
    assert!(
        lines.next().is_some_and(|line| line.contains(sentence)) && lines.next().is_none(),
        "{sentence}: {log}"
    );
    Ok(())
}

#[test]
fn bad_configuration_gets_one_sentence() -> Result<()> {
    let (node, precious) = (Host::new("node")?, NamedTempFile::new()?);
    for (flags, sentence) in [
        ("--ingress-vip 2001:DB8:0::100", "2001:db8::100 is both an API VIP and an ingress VIP"),
        ("--api-vip 127.0.0.1", "a loopback address"),
        ("--api-vip ff02::1", "a multicast address"),
        ("--ingress-vip 0.0.0.0", "the unspecified address"),
        ("--api-vip 192.0.2.100/24", "leave out the prefix length"),
        ("--host https://api.example.com:6443", "it is a URL"),
        ("--host ,", "--host is empty"),
        ("--account abc", "it has 3 characters. A thumbprint is 43 letters"),
        ("--allow-account ,", "name your own ACME account with --allow-account"),
        ("--allow-account abc", "it has 3 characters"),
        ("--xdp-interface a\u{7}b", "is not an interface's name"),
        ("--steering nft", "choose one of tc, socket"),
        ("--source-rate 0", "from 1 to 1000000"),
        ("--admin-address 192.0.2.100:9780", "is on the VIP"),
        (&format!("--admin-socket {}", precious.path().display()), "cannot listen on"),
    ] {
        fails_with(agent::command(&node, &binary("proxy-agent")?, flags), sentence)?;
    }
    assert!(precious.path().is_file());
    Ok(())
}

#[test]
fn a_missing_capability_is_named() -> Result<()> {
    let node = Host::new("node")?;
    for capability in ["bpf", "net_admin", "perfmon"] {
        let without = format!("setpriv --inh-caps -all --bounding-set -{capability}");
        fails_with(
            wrapped(&node, &without, &binary("proxy-agent")?),
            &format!("lacks CAP_{}:", capability.to_uppercase()),
        )?;
    }
    Ok(())
}

#[test]
fn a_kernel_that_lacks_or_denies_bpf_is_named() -> Result<()> {
    let node = Host::new("node")?;
    for (error, sentence) in [("ENOSYS", "may lack an eBPF feature"), ("EPERM", "seccomp, SELinux")]
    {
        let failing = format!("strace -o /dev/null -e inject=bpf:error={error}");
        fails_with(wrapped(&node, &failing, &binary("proxy-agent")?), sentence)?;
    }
    Ok(())
}

#[test]
fn three_capabilities_are_enough_for_a_user_who_is_not_root() -> Result<()> {
    let (site, dir) = (Site::new()?, TempDir::new()?);
    let agent = Daemon::start("the agent", &mut agent::unprivileged(&site.node, dir.path(), "")?)?;
    let _solver = site.solver()?;
    agent.wait_for_log("attached tc")?;
    site.validate()
}

#[test]
fn the_agent_makes_no_file_pins_nothing_and_cannot_read_files() -> Result<()> {
    let (site, trace) = (Site::new()?, NamedTempFile::new()?);
    // Choosing by status makes strace print each call whole, even while the sweeper makes another.
    let calls = "-e trace=%file,bpf,bind -e status=successful,failed";
    let traced = format!("strace -D -f {calls} -o {}", trace.path().display());
    let mut agent =
        Daemon::start("the agent", &mut wrapped(&site.node, &traced, &binary("proxy-agent")?))?;
    let _solver = site.solver()?;
    agent.wait_for_log("attached tc")?;
    site.validate()?;
    assert!(agent.stop()?.success());
    let trace = fs::read_to_string(trace)?;
    assert!(trace.contains("BPF_LINK_CREATE"), "{trace}");
    assert!(
        trace.lines().any(|line| line.contains("btf/vmlinux") && line.contains("EACCES")),
        "Landlock: {trace}"
    );
    for call in ["O_CREAT", "O_WRONLY", "O_RDWR", "mkdir", "mknod", "AF_UNIX", "BPF_OBJ_PIN"] {
        assert!(!trace.contains(call), "{call} is in {trace}");
    }
    Ok(())
}

#[test]
fn the_socket_of_a_killed_agent_is_replaced() -> Result<()> {
    let site = Site::new()?;
    let mut killed = Agent::start(&site.node, "")?;
    killed.daemon.signal(rustix::process::Signal::KILL)?;
    killed.daemon.wait()?;
    assert!(killed.describe().is_err());
    let flags = format!("--admin-socket {}", killed.socket().display());
    let next = Daemon::start(
        "the agent",
        &mut agent::command(&site.node, &binary("proxy-agent")?, &flags),
    )?;
    next.wait_until(|| killed.describe()).map(drop)
}

#[test]
fn an_agent_that_fails_to_start_leaves_a_running_agents_socket_alone() -> Result<()> {
    let node = Host::new("node")?;
    let running = Agent::start(&node, "")?;
    let failing = "strace -o /dev/null -e inject=bpf:error=EPERM";
    let mut command = wrapped(&node, failing, &binary("proxy-agent")?);
    command.args(["--port", "8889", "--admin-socket"]).arg(running.socket());
    fails_with(command, "seccomp, SELinux")?;
    running.describe().map(drop)
}
