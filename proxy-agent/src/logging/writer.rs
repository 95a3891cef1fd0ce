//! Writes the log from a thread of its own. A pipe that nobody reads or a disk that stalls then
//! blocks only that thread, and lines are dropped and counted once its queue is full.

use std::{
    io::{self, Write},
    sync::{
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    thread,
    time::{Duration, Instant},
};

const MAX_QUEUED: usize = 128;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Lines that are in the queue or being written.
static PENDING: AtomicU64 = AtomicU64::new(0);
static UNWRITTEN: AtomicU64 = AtomicU64::new(0);

/// Takes a whole line with each write, which is how the log's formatter calls it.
#[derive(Clone)]
pub struct LineSender(SyncSender<Vec<u8>>);

/// The queue's other end. If the agent fails before the writer starts, dropping it writes the lines.
pub struct Backlog(Receiver<Vec<u8>>);

pub fn queue() -> (LineSender, Backlog) {
    let (sender, receiver) = sync_channel(MAX_QUEUED);
    (LineSender(sender), Backlog(receiver))
}

impl Write for LineSender {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        PENDING.fetch_add(1, Relaxed);
        if self.0.try_send(line.to_vec()).is_err() {
            finish_line(false);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Backlog {
    /// A new thread inherits its parent's capabilities, so call this only once they are dropped.
    pub fn start_writer(self) -> io::Result<()> {
        let write_all = move || self.0.iter().for_each(write_line);
        thread::Builder::new().name("log".to_owned()).spawn(write_all).map(drop)
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.0.try_iter().for_each(write_line);
    }
}

fn write_line(line: Vec<u8>) {
    finish_line(io::stderr().write_all(&line).is_ok());
}

fn finish_line(is_written: bool) {
    UNWRITTEN.fetch_add((!is_written).into(), Relaxed);
    PENDING.fetch_sub(1, Relaxed);
}

pub fn unwritten() -> u64 {
    UNWRITTEN.load(Relaxed)
}

/// Gives the writer a moment to finish before the process exits.
pub fn flush() {
    let start = Instant::now();
    while PENDING.load(Relaxed) > 0 && start.elapsed() < FLUSH_TIMEOUT {
        thread::sleep(Duration::from_millis(1));
    }
}
