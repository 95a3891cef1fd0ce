//! A host: one unnamed network namespace, which the kernel removes when its last user is gone.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::Write,
    net::IpAddr,
    os::{
        fd::{AsFd, AsRawFd},
        unix::process::CommandExt,
    },
    process::{Command, Stdio},
    sync::Arc,
    thread,
};

use anyhow::{Context, Result, ensure};
use rustix::{
    process::{Signal, set_parent_process_death_signal},
    thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe},
};

#[derive(Clone)]
pub struct Host {
    pub name: String,
    namespace: Arc<File>,
}

impl Host {
    #[expect(unsafe_code)]
    pub fn new(name: &str) -> Result<Self> {
        let namespace = join(
            thread::spawn(|| {
                // SAFETY: only the network namespace is unshared, not the table of descriptors.
                unsafe { unshare_unsafe(UnshareFlags::NEWNET) }
                    .context("cannot make a network namespace: the lab needs root")?;
                anyhow::Ok(File::open("/proc/thread-self/ns/net")?)
            })
            .join(),
        )?;
        let host = Self { name: name.to_owned(), namespace: Arc::new(namespace) };
        // Duplicate address detection would hold each IPv6 address back for a second.
        host.sysctl("ipv6/conf/all/accept_dad", "0")?;
        host.sysctl("ipv6/conf/default/accept_dad", "0")?;
        host.run("ip link set lo up")?;
        Ok(host)
    }

    /// A path by which other programs can name this namespace.
    pub fn namespace_path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.namespace.as_raw_fd())
    }

    /// A command that runs on this host, and is killed when the thread that spawns it ends.
    #[expect(unsafe_code)]
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let namespace = Arc::clone(&self.namespace);
        let mut command = Command::new(program);
        // Kubernetes' programs are written in Go, and take a sixth less CPU if they collect less often.
        command.env("GOGC", "400");
        let enter = move || {
            move_into_link_name_space(namespace.as_fd(), None)?;
            Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
        };
        // SAFETY: `enter` makes two system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(enter) };
        command
    }

    /// Runs a line of words on this host, without a shell, and returns what it printed.
    pub fn run(&self, line: &str) -> Result<String> {
        self.feed(line, "")
    }

    /// Like [`Host::run`], with standard input.
    pub fn feed(&self, line: &str, input: &str) -> Result<String> {
        let mut words = line.split_whitespace();
        let program = words.next().context("empty command")?;
        let mut command = self.command(program);
        command.args(words).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = crate::daemon::spawn(&mut command)?;
        child.stdin.take().context("no standard input")?.write_all(input.as_bytes())?;
        let output = child.wait_with_output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{line}` failed on {}: {complaint}", self.name);
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Runs `work` on this host. Sockets that it opens stay on this host.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let worker = scope.spawn(|| {
                move_into_link_name_space(self.namespace.as_fd(), None)
                    .expect("whoever made a namespace may enter it");
                work()
            });
            join(worker.join())
        })
    }

    /// Sets one of this namespace's own sysctls, named below `/proc/sys/net`.
    pub fn sysctl(&self, key: &str, value: &str) -> Result<()> {
        self.enter(|| fs::write(format!("/proc/sys/net/{key}"), value))
            .with_context(|| format!("cannot set {key} on {}", self.name))
    }

    /// Adds a VIP to `eth0` as keepalived does: a single address, without its subnet.
    pub fn hold(&self, vip: IpAddr) -> Result<()> {
        self.run(&format!("ip address add {vip} dev eth0")).map(drop)
    }

    pub fn release(&self, vip: IpAddr) -> Result<()> {
        let length = if vip.is_ipv4() { 32 } else { 128 };
        self.run(&format!("ip address del {vip}/{length} dev eth0")).map(drop)
    }

    pub fn holds(&self, vip: IpAddr) -> Result<bool> {
        Ok(!self.run(&format!("ip -oneline address show to {vip}"))?.is_empty())
    }

    /// One of the kernel's counters for this host, such as `TcpExtSyncookiesSent`.
    pub fn counter(&self, name: &str) -> Result<u64> {
        let listed = self.run(&format!("nstat -asz {name}"))?;
        Ok(listed
            .split_whitespace()
            .nth(2)
            .with_context(|| format!("no counter {name}"))?
            .parse()?)
    }

    pub fn listens_on(&self, port: u16) -> Result<()> {
        let sockets = self.run(&format!("ss -Hltn sport = :{port}"))?;
        ensure!(!sockets.is_empty(), "nothing listens on port {port} of {}", self.name);
        Ok(())
    }
}

/// Passes a thread's panic on, so that an assertion inside it fails the test with its own message.
pub fn join<T>(joined: thread::Result<T>) -> T {
    joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
