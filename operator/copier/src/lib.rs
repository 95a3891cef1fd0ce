//! The copier: keeps the certificate of a mounted Secret in one file on its node.
//!
//! An API server reloads that file when it changes, and cannot start without it. So the copier
//! never removes it, never leaves it half written, and never makes it worse. It calls nobody.

mod file;
#[cfg(target_os = "linux")]
mod memory;
mod pair;

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use clap::{Args, Subcommand};
use jiff::Timestamp;
use model::date;
use proxy_common::settings::HostName;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};

pub use self::file::FILE;
use self::pair::{Pair, Present};

/// Time alone can make a certificate valid, and a full disk can empty, so it looks again and again
/// in place of watching for changes.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Subcommand)]
pub enum Command {
    /// Copy the certificate, now and whenever it changes
    Run(Options),
    /// Exit with 0 if the folder has a file that an API server can start with
    Status {
        /// The folder of api.pem
        #[arg(long, value_name = "FOLDER")]
        to: PathBuf,
    },
}

#[derive(Args)]
pub struct Options {
    /// Where the Secret is mounted, with tls.crt and tls.key
    #[arg(long, value_name = "FOLDER")]
    from: PathBuf,

    /// The folder of api.pem
    #[arg(long, value_name = "FOLDER")]
    to: PathBuf,

    /// A name that the certificate must cover; repeat it, or use commas
    #[arg(long = "host", value_name = "NAME", value_delimiter = ',', required = true)]
    hosts: Vec<HostName>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("cannot write {}: {cause}", file.display())]
    Write { file: PathBuf, cause: io::Error },
    #[error("{} is missing, or holds no certificate with its key", .0.display())]
    NoFile(PathBuf),
}

pub async fn run(command: &Command) -> Result<(), Error> {
    match command {
        Command::Run(options) => keep_copying(options).await,
        Command::Status { to } => match file::read(to) {
            Present::Pair(_) => Ok(()),
            Present::Nothing | Present::Unreadable => Err(Error::NoFile(to.join(FILE))),
        },
    }
}

async fn keep_copying(options: &Options) -> Result<(), Error> {
    // A container's first process ignores the signals that it has no handler for.
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Signals)?;
    let (mut said, mut settled) = (String::new(), None);
    loop {
        let secret = read_secret(&options.from);
        // While neither differs from when they last agreed, there is no key to check.
        let seen = Some((secret.clone(), fs::read(options.to.join(FILE)).ok()));
        if seen != settled {
            let (news, is_settled) = copy(options, secret)?;
            settled = seen.filter(|_| is_settled);
            if news != said {
                // A log that cannot be written is no reason to stop.
                let _ = writeln!(io::stderr(), "{news}");
                said = news;
            }
            #[cfg(target_os = "linux")]
            memory::release_code();
        }
        tokio::select! {
            () = sleep(INTERVAL) => {}
            _ = terminate.recv() => return Ok(()),
        }
    }
}

/// If kubelet updates the Secret between the two reads, the key does not match until the next look.
fn read_secret(folder: &Path) -> Result<[Vec<u8>; 2], String> {
    let read = |name| {
        fs::read(folder.join(name)).map_err(|why| format!("its {name} cannot be read: {why}"))
    };
    Ok([read("tls.crt")?, read("tls.key")?])
}

/// Gives a line for the log, and whether the file was the Secret's already.
fn copy(options: &Options, secret: Result<[Vec<u8>; 2], String>) -> Result<(String, bool), Error> {
    let present = file::read(&options.to);
    let offered = secret.and_then(|[certificates, key]| Pair::new(&certificates, &key));
    let chosen =
        offered.and_then(|pair| pair.in_place_of(&present, &options.hosts, Timestamp::now()));
    let pair = match chosen {
        Ok(pair) => pair,
        Err(why) => return Ok((format!("The Secret is not copied, as {why}."), false)),
    };
    let (serial, until) = (pair.chain.serial_number(), date(pair.chain.not_after()));
    let news = format!("{FILE} has the certificate {serial}, which is valid until {until}.");
    if matches!(&present, Present::Pair(old) if **old == pair) {
        return Ok((news, true));
    }
    let written = file::replace(&options.to, pair.pem.as_bytes());
    match written.map_err(|cause| Error::Write { file: options.to.join(FILE), cause }) {
        Ok(()) => Ok((news, false)),
        Err(error) if matches!(present, Present::Pair(_)) => {
            Ok((format!("The old file stays, as the copier {error}."), false))
        }
        // The pod's status then shows why, and a restart brings back a folder that was deleted.
        Err(error) => Err(error),
    }
}
