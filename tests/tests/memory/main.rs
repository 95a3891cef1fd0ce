//! The agent's memory under the worst inputs that we know, as a pod's limit counts it.
//!
//! Only cgroup v2 counts socket queues with the rest, so `cargo xtask test --kernel 6.12` runs these
//! in its emulated machine.

use std::{fs, io::Write, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use proxy_common::probe::CHALLENGE_PREFIX;
use proxy_lab::{
    Agent, Site, agent, binary,
    crowd::keep_alive_request,
    flood::{Flooder, raise_file_limit},
    http,
    lan::{API_NAME, API_VIPS},
    packet::stranger,
    solver::{self, Server},
};
use socket2::{SockRef, Socket};
use tempfile::TempDir;

const POD_LIMIT: u64 = 64 << 20;
/// Wide enough for every connection here, so that only the agent's own limits hold them.
const FLAGS: &str = "--allow-account any --source-burst 20000 --total-burst 20000";

/// An agent in a cgroup of its own, callers that never read, and an ingress with large replies.
struct Limited {
    agent: Agent,
    callers: Flooder,
    held: Vec<Socket>,
    ingress: Server,
    site: Site,
    cgroup: PathBuf,
    _program: TempDir,
}

impl Limited {
    fn start(name: &str) -> Result<Self> {
        raise_file_limit()?;
        let cgroup = PathBuf::from("/sys/fs/cgroup").join(name);
        fs::create_dir(&cgroup)?;
        fs::write(cgroup.join("memory.max"), POD_LIMIT.to_string())
            .context("this test needs cgroup v2 with the memory controller")?;
        let (site, program) = (Site::new()?, TempDir::new()?);
        // The program is copied inside the cgroup, so that its pages are charged there too.
        let (source, copy) = (binary("proxy-agent")?, program.path().join("proxy-agent"));
        let script = format!(
            "echo $$ > {}/cgroup.procs && busybox cp {} \"$0\" && exec \"$0\" \"$@\"",
            cgroup.display(),
            source.display()
        );
        let wrapper = ["busybox", "sh", "-c", &script];
        let agent = Agent::launch(agent::wrapped(&site.node, &wrapper, &copy, FLAGS))?;

        let callers = Flooder::new(&site)?;
        // The smallest window, so that responses stay on the agent's side.
        callers.host.sysctl("ipv4/tcp_rmem", "4096 4096 4096")?;
        let ingress = Server::start(&site.router, "[::]:80", |head, mut stream| {
            let largest = solver::ok(&"x".repeat(65_536));
            let reply = match solver::token(head) {
                "large" => largest.as_str(),
                "unfinished" => &largest[..largest.len() - 1],
                token => &solver::ok(&solver::answer(token)),
            };
            Ok(stream.write_all(reply.as_bytes())?)
        })?;
        Ok(Self { agent, callers, held: Vec::new(), ingress, site, cgroup, _program: program })
    }

    /// Opens `count` connections from `sources` addresses. Each sends as much of `bytes` as the
    /// kernel takes at once, and never reads.
    fn hold(&mut self, count: u32, sources: u32, bytes: &str) -> Result<()> {
        let first = self.held.len() as u32;
        let open = |n| {
            let from = SocketAddr::new(stranger(first + n % sources), 0);
            let stream = http::connect(Some(from), (API_VIPS[1], 80).into())?;
            SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
            stream.set_nonblocking(true)?;
            // It may have been evicted already.
            let _ = (&stream).write(bytes.as_bytes());
            Ok(Socket::from(stream))
        };
        let opened =
            self.callers.host.enter(|| (0..count).map(open).collect::<Result<Vec<_>>>())?;
        self.held.extend(opened);
        Ok(())
    }

    fn wait_until(&self, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        self.agent.daemon.wait_until(|| is_done()?.then_some(()).context("not yet"))
    }

    fn stayed_below(self, limit: u64, input: &str) -> Result<()> {
        self.agent.wait_for_status("/connections", 0)?;
        self.site.validate()?;
        let peak: u64 = fs::read_to_string(self.cgroup.join("memory.peak"))?.trim().parse()?;
        // Not `println`, which the test harness would capture.
        writeln!(std::io::stdout(), "{input}: a peak of {:.1} MB", peak as f64 / 1e6)?;
        ensure!(peak <= limit, "{input} took {peak} bytes");
        Ok(())
    }
}

#[test]
#[ignore = "needs cgroup v2: run `cargo xtask test --kernel 6.12`"]
fn two_sources_pipeline_and_never_read() -> Result<()> {
    let mut limited = Limited::start("pipelined")?;
    limited.hold(510, 2, &"GET / HTTP/1.1\r\nHost: a\r\n\r\n".repeat(2000))?;
    limited.wait_until(|| Ok(limited.agent.count("refusals/path")? >= 510))?;
    limited.hold(510, 2, &keep_alive_request("large").repeat(500))?;
    // Twice as many as may hold a large response. An emulated machine turns the rest away as late.
    limited.wait_until(|| Ok(limited.agent.count("challenges/answered")? >= 64))?;
    limited.stayed_below(40_000_000, "510 connections that pipeline and never read")
}

/// Fills every limit at once, each with what costs the most there.
#[test]
#[ignore = "needs cgroup v2: run `cargo xtask test --kernel 6.12`"]
fn every_limit_is_filled_at_once() -> Result<()> {
    let mut limited = Limited::start("worst")?;
    let padding = "x".repeat(8000);
    let head = |token| {
        format!("GET {CHALLENGE_PREFIX}{token} HTTP/1.1\r\nHost: {API_NAME}\r\nPadding: {padding}")
    };
    let with_more = |token| format!("{}\r\n\r\n{}", head(token), padding.repeat(8));
    // Twice, as the second round finds the heap as fragmented as the first left it.
    for round in 1..=2 {
        // 64 requests run, each with two nearly whole replies, and 192 wait with full socket queues.
        limited.hold(256, 4, &with_more("unfinished"))?;
        let unfinished =
            || limited.ingress.seen().iter().filter(|one| one.head.contains("unfinished")).count();
        limited.wait_until(|| Ok(unfinished() >= round * 128))?;
        limited.hold(64, 64, &with_more("large"))?;
        limited.hold(600, 600, &head("half"))?;
        limited.agent.wait_for_status("/connections", 0)?;
    }
    ensure!(limited.agent.count("refusals/evicted")? > 0, "the table of connections never filled");
    limited.stayed_below(40_000_000, "every limit at once")
}
