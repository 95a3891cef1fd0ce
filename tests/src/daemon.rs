//! A background process with a log, which is killed when dropped.

use std::{
    fs,
    iter::Sum,
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::wait_for;

pub struct Daemon {
    name: String,
    child: Child,
    log: NamedTempFile,
}

pub(crate) fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| {
        format!("cannot run {:?}: `cargo xtask test` installs the tools", command.get_program())
    })
}

impl Daemon {
    pub fn start(name: &str, command: &mut Command) -> Result<Self> {
        let log = NamedTempFile::with_prefix("http01-lab-")?;
        let file = log.as_file();
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file.try_clone()?);
        Ok(Self { name: name.to_owned(), child: spawn(command)?, log })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    /// Waits for a sign of life, and shows the log if none comes.
    pub fn wait_until<T>(&self, check: impl FnMut() -> Result<T>) -> Result<T> {
        wait_for(&self.name, check).with_context(|| format!("{} said:\n{}", self.name, self.log()))
    }

    pub fn wait_for_log(&self, text: &str) -> Result<()> {
        self.wait_until(|| {
            ensure!(self.log().contains(text), "its log lacks {text:?}");
            Ok(())
        })
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        let what = format!("{} to exit", self.name);
        wait_for(&what, || self.child.try_wait()?.context("it is still running"))
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn stop(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.wait()
    }

    pub fn children(&self) -> Result<Vec<u32>> {
        let processes = fs::read_dir("/proc")?.flatten();
        let pids = processes.filter_map(|process| process.file_name().to_str()?.parse().ok());
        let is_child =
            |&pid: &u32| proc_number(pid, "status", "PPid").ok() == Some(self.pid().into());
        Ok(pids.filter(is_child).collect())
    }

    /// The time that all of its threads have spent on a CPU, in user space and in the kernel.
    pub fn cpu_time(&self) -> Result<Duration> {
        cpu_time(self.pid())
    }

    /// How often any of its threads has been given a CPU.
    pub fn wake_ups(&self) -> Result<u64> {
        wake_ups(self.pid())
    }

    /// A number from a `Key: value` file of this process, such as `Pss` in `smaps_rollup`.
    pub fn proc_number(&self, file: &str, key: &str) -> Result<u64> {
        proc_number(self.pid(), file, key)
    }

    /// The sum of `measure` over this process and its children.
    pub fn with_children<T: Sum>(&self, measure: impl Fn(u32) -> Result<T>) -> Result<T> {
        self.children()?.into_iter().chain([self.pid()]).map(measure).sum()
    }
}

pub fn cpu_time(pid: u32) -> Result<Duration> {
    Ok(Duration::from_nanos(sum_of_schedstat(pid, 0)?))
}

pub fn wake_ups(pid: u32) -> Result<u64> {
    sum_of_schedstat(pid, 2)
}

fn sum_of_schedstat(pid: u32, column: usize) -> Result<u64> {
    let of_thread = |thread: std::io::Result<fs::DirEntry>| {
        let counts = fs::read_to_string(thread?.path().join("schedstat"))?;
        Ok(counts.split_whitespace().nth(column).unwrap_or_default().parse::<u64>()?)
    };
    fs::read_dir(format!("/proc/{pid}/task"))?.map(of_thread).sum()
}

pub fn proc_number(pid: u32, file: &str, key: &str) -> Result<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}"))?;
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    let value = value.with_context(|| format!("{file} has no {key}"))?;
    Ok(value.trim().trim_end_matches(" kB").parse()?)
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Either fails only if the process is gone already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(10)..].join("\n");
            eprintln!("--- the end of {}'s log ---\n{tail}", self.name);
        }
    }
}
