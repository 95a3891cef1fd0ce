//! The copier: keeps the certificate of a mounted Secret in one file on its node, and leads the API
//! server's path to that file.
//!
//! It never leaves the file half written, and never makes it worse. Stopping it changes nothing on
//! the node. It calls nobody.

mod file;
mod pair;
mod slot;

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Args, Subcommand};
use jiff::Timestamp;
use model::{
    date,
    decide::copier::{FILE, TASK_VARIABLE, Task},
};
use proxy_common::settings::HostName;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use self::pair::{Pair, Present};

/// Time alone can make a certificate valid, and a full disk can empty, so it looks again and again
/// in place of watching for changes.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Subcommand)]
pub enum Command {
    /// Do the task, now and whenever something changes
    Run(Options),
    /// Exit with 0 if the task is done
    Status(Job),
}

#[derive(Args)]
pub struct Job {
    /// The folder of api.pem
    #[arg(long, value_name = "FOLDER")]
    to: PathBuf,

    /// What to do there. `certificate withdraw` changes it
    #[arg(long, env = TASK_VARIABLE, value_enum, ignore_case = true, default_value = "serve")]
    task: Task,
}

#[derive(Args)]
pub struct Options {
    /// Where the Secret is mounted, with tls.crt and tls.key
    #[arg(long, value_name = "FOLDER")]
    from: PathBuf,

    #[command(flatten)]
    job: Job,

    /// A name that the certificate must cover; repeat it, or use commas
    #[arg(long = "host", value_name = "NAME", value_delimiter = ',', required = true)]
    hosts: Vec<HostName>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("cannot write to {}: {cause}", folder.display())]
    Write { folder: PathBuf, cause: io::Error },
    #[error("the task \"{0}\" is not done, and the copier's log says why")]
    NotDone(Task),
}

/// The certificates and the key in the Secret, or why they cannot be read.
type Secret = Result<[Vec<u8>; 2], String>;

pub async fn run(command: &Command) -> Result<(), Error> {
    match command {
        Command::Run(options) => {
            // A container's first process ignores the signals that it has no handler for.
            let mut terminate = signal(SignalKind::terminate()).map_err(Error::Signals)?;
            tokio::select! {
                result = keep_working(options) => result.map_err(|cause| {
                    Error::Write { folder: options.job.to.clone(), cause }
                }),
                _ = terminate.recv() => Ok(()),
            }
        }
        Command::Status(job) if is_done(job) => Ok(()),
        Command::Status(job) => Err(Error::NotDone(job.task)),
    }
}

fn is_done(Job { to, task }: &Job) -> bool {
    match task {
        Task::Serve => matches!(file::read(to), Present::Pair(_)) && slot::leads_to_our_file(to),
        Task::Withdraw => slot::leads_to_kubeadms_pair(to),
        Task::Clear => slot::leads_to_kubeadms_pair(to) && !to.join(FILE).exists(),
    }
}

/// It ends on an error. The pod's status then shows why, and a restart brings back a folder that
/// was deleted.
async fn keep_working(options: &Options) -> io::Result<()> {
    let (Job { to, task }, mut log) = (&options.job, Log::default());
    let _lock = lock(to, &mut log).await?;
    let mut settled = None;
    loop {
        match task {
            Task::Serve => {
                let secret = read_secret(&options.from);
                // While nothing differs from when all was in place, there is no key to check.
                let seen = Some((secret.clone(), fs::read(to.join(FILE)).ok()));
                if seen != settled || !slot::leads_to_our_file(to) {
                    let was_in_place = serve(options, secret, &mut log)?;
                    settled = seen.filter(|_| was_in_place);
                }
            }
            Task::Withdraw => {
                slot::turn_back(to)?;
                log.say("The API server's path leads to kubeadm's certificate.");
            }
            Task::Clear => {
                slot::turn_back(to)?;
                slot::remove_links(to)?;
                file::delete(to)?;
                log.say(
                    "The API server's path leads to kubeadm's certificate, and ours is deleted.",
                );
            }
        }
        sleep(INTERVAL).await;
    }
}

/// Two pods can overlap on a node, and must not undo each other's work.
async fn lock(folder: &Path, log: &mut Log) -> io::Result<File> {
    let directory = File::open(folder)?;
    loop {
        match directory.try_lock() {
            Ok(()) => return Ok(directory),
            Err(TryLockError::WouldBlock) => log.say("Waiting for another copier to stop."),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        sleep(INTERVAL).await;
    }
}

/// If kubelet updates the Secret between the two reads, the key does not match until the next look.
fn read_secret(folder: &Path) -> Secret {
    let read = |name| {
        fs::read(folder.join(name)).map_err(|why| format!("its {name} cannot be read: {why}"))
    };
    Ok([read("tls.crt")?, read("tls.key")?])
}

/// Gives whether the file was the Secret's already.
fn serve(options: &Options, secret: Secret, log: &mut Log) -> io::Result<bool> {
    let (folder, copied) = (&options.job.to, copy(options, secret, log));
    match file::read(folder) {
        Present::Pair(_) => slot::turn_to_our_file(folder)?,
        // Someone has deleted or damaged the file, and an API server could not start with it.
        Present::Nothing => slot::turn_back(folder)?,
        Present::Unreadable => {}
    }
    copied
}

fn copy(options: &Options, secret: Secret, log: &mut Log) -> io::Result<bool> {
    let present = file::read(&options.job.to);
    let offered = secret.and_then(|[certificates, key]| Pair::new(&certificates, &key));
    let chosen =
        offered.and_then(|pair| pair.in_place_of(&present, &options.hosts, Timestamp::now()));
    let pair = match chosen {
        Ok(pair) => pair,
        Err(why) => {
            log.say(&format!("The Secret is not copied, as {why}."));
            return Ok(false);
        }
    };
    let (serial, until) = (pair.chain.serial_number(), date(pair.chain.not_after()));
    let news = format!("{FILE} has the certificate {serial}, which is valid until {until}.");
    if matches!(&present, Present::Pair(old) if **old == pair) {
        log.say(&news);
        return Ok(true);
    }
    match file::replace(&options.job.to, pair.pem.as_bytes()) {
        Ok(()) => log.say(&news),
        Err(error) if matches!(present, Present::Pair(_)) => {
            log.say(&format!("The old file stays, as the new one cannot be written: {error}."));
        }
        Err(error) => return Err(error),
    }
    Ok(false)
}

/// Leaves out a line that repeats the last.
#[derive(Default)]
struct Log(String);

impl Log {
    fn say(&mut self, line: &str) {
        if self.0 != line {
            // A log that cannot be written is no reason to stop.
            let _ = writeln!(io::stderr(), "{line}");
            self.0 = line.to_owned();
        }
    }
}
