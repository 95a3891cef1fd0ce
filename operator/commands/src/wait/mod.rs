//! What a command waits for, and what one look at the cluster says of it.

mod copier;
mod issuance;
mod openshift;

use model::{Problem, Reason};
use proxy_common::settings::HostName;

pub use self::copier::CopierWait;
use crate::{Reading, Result, fail};

const AGAIN: &str = "Correct the cause, and run this command again.";

#[derive(Debug)]
pub enum Awaited {
    Agents,
    Account,
    Certificate,
    /// No rollout of the API servers is under way.
    Idle,
    Served {
        hosts: Vec<HostName>,
    },
    Parked,
    Withdrawn {
        secret: String,
        hosts: Vec<HostName>,
    },
    Copier(CopierWait),
}

/// What waiting cannot mend is an error.
#[derive(Debug, PartialEq)]
pub enum Progress {
    /// With the result, which is empty if the next step says enough.
    Done(String),
    Pending(String),
}

impl Awaited {
    /// What it is, and how long it usually takes.
    pub fn description(&self) -> (&'static str, &'static str) {
        const ROLLOUT: &str = "about five minutes for each control-plane node";
        match self {
            Self::Agents => ("the HTTP01Proxy to be ready", "about a minute"),
            Self::Account => ("the account", "a few seconds"),
            Self::Certificate => ("the certificate", "about a minute"),
            Self::Idle | Self::Parked => ("the API servers to restart", ROLLOUT),
            Self::Served { .. } => ("the API to serve the certificate", ROLLOUT),
            Self::Withdrawn { .. } => ("the cluster's own certificate", ROLLOUT),
            Self::Copier(awaited) => awaited.description(),
        }
    }

    pub fn needs_handshakes(&self) -> bool {
        !matches!(self, Self::Agents | Self::Account | Self::Certificate | Self::Idle)
    }

    pub fn progress(&self, reading: &Reading) -> Result<Progress> {
        reading.known()?;
        match self {
            Self::Agents => issuance::agents(reading),
            Self::Account => issuance::account(reading),
            Self::Certificate => issuance::certificate(reading),
            Self::Idle => openshift::rollout(reading, String::new()),
            Self::Parked => openshift::parked(reading),
            Self::Served { hosts } => openshift::served(reading, hosts),
            Self::Withdrawn { secret, hosts } => openshift::withdrawn(reading, secret, hosts),
            Self::Copier(awaited) => awaited.progress(reading),
        }
    }

    pub fn is_done(&self, reading: &Reading) -> bool {
        matches!(self.progress(reading), Ok(Progress::Done(_)))
    }
}

/// A plan waits only for an API that was in reach, so a VIP that is silent now is restarting.
pub fn may_pass(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::APIUnavailable | Reason::OutOfReach)
}

fn deleted(title: &str) -> Problem {
    fail(format!("{title} has been deleted."), AGAIN)
}
