//! The sweeper's life: fork, give up privilege, sweep and report until the agent is gone.

use std::{
    error::Error,
    io::{self, PipeReader, PipeWriter, Write},
    net::IpAddr,
    process::exit,
    thread::sleep,
    time::Duration,
};

use rustix::{
    process::{
        Pid, Signal, WaitOptions, getpid, getppid, kill_process, set_parent_process_death_signal,
        waitpid,
    },
    thread::set_name,
};
use serde::{Deserialize, Serialize};

use super::{sockets::Sockets, sweep::Sweep};
use crate::privileges;

/// One line in the pipe.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Since the start.
    pub deleted: u64,
    /// Why the last sweep failed.
    pub fault: Option<String>,
}

/// Dropping it ends the sweeper.
pub struct Child(Pid);

impl Drop for Child {
    fn drop(&mut self) {
        // The id cannot have passed to another process, as nothing else waits for this one.
        let _ = kill_process(self.0, Signal::KILL);
        let _ = waitpid(Some(self.0), WaitOptions::empty());
    }
}

#[expect(unsafe_code)]
pub fn fork(vips: &[IpAddr], interval: Duration) -> io::Result<(Child, PipeReader)> {
    let ((reader, writer), sockets, agent) = (io::pipe()?, Sockets::open()?, getpid());
    // SAFETY: there is no other thread, whose locks the child could inherit.
    let forked = unsafe { libc::fork() };
    if forked < 0 {
        return Err(io::Error::last_os_error());
    }
    if let Some(child) = Pid::from_raw(forked) {
        return Ok((Child(child), reader));
    }

    drop(reader);
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // A terminal and systemd send these to both processes, and the agent has yet to drain.
        // SAFETY: no handler is installed.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    if let Err(error) = run(agent, Sweep::new(vips, sockets), interval, writer) {
        eprintln!("error: the sweeper cannot run: {error}");
    }
    exit(1)
}

fn run(
    agent: Pid,
    mut sweep: Sweep,
    interval: Duration,
    mut pipe: PipeWriter,
) -> Result<(), Box<dyn Error>> {
    privileges::confine(None)?;
    privileges::keep_only_net_admin()?;
    set_name(c"http01-sweeper")?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let mut reported = Report::default();
    // The agent may have died before that signal was asked for.
    while getppid() == Some(agent) {
        let fault = sweep.run().err().map(|error| error.to_string());
        let report = Report { deleted: sweep.deleted(), fault };
        // An idle agent is not woken.
        if report != reported {
            writeln!(pipe, "{}", serde_json::to_string(&report)?)?;
            reported = report;
        }
        sleep(interval);
    }
    Ok(())
}
