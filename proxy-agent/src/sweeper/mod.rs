//! A second process, which deletes the conntrack entries that callers leave behind.
//!
//! A caller can make its entry last for days, or renew it for ever. Deleting one takes CAP_NET_ADMIN,
//! which the process that reads callers' bytes must not have. The sweeper has nothing else, and takes
//! input from the kernel alone: its pipe to the agent leads one way.

mod conntrack;
mod process;
mod sockets;
mod sweep;

use std::{
    cell::{Cell, RefCell},
    io::{self, PipeReader},
    net::IpAddr,
    rc::Rc,
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::unix::pipe::Receiver,
};
use tracing::warn;

pub use self::process::Child;
use self::process::Report;

/// The time between sweeps. The agent's longest connection lasts 19 s.
pub const INTERVAL: Duration = Duration::from_secs(30);

/// Starts the sweeper, which runs until the [`Child`] is dropped or this process ends.
///
/// It forks, so call it before there is another thread, or a descriptor that must close with the agent.
pub fn start(vips: &[IpAddr], interval: Duration) -> io::Result<(Child, Reports)> {
    process::fork(vips, interval).map(|(child, pipe)| (child, Reports(pipe)))
}

pub struct Reports(PipeReader);

/// What the agent has heard from the sweeper.
#[derive(Default)]
pub struct Sweeper {
    deleted: Cell<u64>,
    fault: RefCell<Option<String>>,
}

impl Sweeper {
    pub fn deleted(&self) -> u64 {
        self.deleted.get()
    }

    /// Why entries are not being deleted.
    pub fn fault(&self) -> Option<String> {
        self.fault.borrow().clone()
    }

    /// Takes in reports until the sweeper is gone.
    pub async fn follow(self: Rc<Self>, Reports(pipe): Reports) {
        let end = match self.read(pipe).await {
            Ok(()) => {
                "the sweeper's process has died, and only a restart brings it back".to_owned()
            }
            Err(error) => format!("the sweeper's reports cannot be read: {error}"),
        };
        self.set_fault(Some(end));
    }

    async fn read(&self, pipe: PipeReader) -> io::Result<()> {
        let mut lines = BufReader::new(Receiver::from_owned_fd(pipe.into())?).lines();
        while let Some(line) = lines.next_line().await? {
            let Report { deleted, fault } = serde_json::from_str(&line)?;
            self.deleted.set(deleted);
            self.set_fault(fault);
        }
        Ok(())
    }

    fn set_fault(&self, fault: Option<String>) {
        if let Some(reason) = fault.as_ref().filter(|_| fault != self.fault()) {
            warn!(reason, "conntrack is not being swept");
        }
        self.fault.replace(fault);
    }
}
