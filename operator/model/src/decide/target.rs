//! What probes ask, and what they should hear.

use std::net::IpAddr;

use proxy_common::settings::{Account, HostName};

use super::{AgentPlan, Decision, agents};
use crate::{Reason, Seen, Snapshot, api::AccountStatus};

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub api_vips: Vec<IpAddr>,
    pub hosts: Vec<HostName>,
    pub mode: Mode,
}

/// How agents answer a challenge.
#[derive(Clone, Debug, PartialEq)]
pub enum Mode {
    Forwarding,
    Account(Account),
    /// `check` could not read the spec, so any agent's answer will do.
    Unknown,
}

impl Target {
    /// The plan's target or, while agents are left running, that of the last good plan.
    pub fn of(decision: &Decision, snapshot: &Snapshot) -> Option<Self> {
        match decision {
            Decision::Deploy(plan) => Some(Self::planned(plan)),
            Decision::Remove(_) => None,
            // Whoever has taken over may have given the agents other settings.
            Decision::LeaveRunning(problem) if problem.reason == Reason::Unmanaged => None,
            Decision::LeaveRunning(_) => Self::last_good(snapshot),
        }
    }

    pub fn planned(plan: &AgentPlan) -> Self {
        Self {
            api_vips: plan.settings.api_vips.clone(),
            hosts: plan.settings.hosts.clone(),
            mode: plan.settings.account.clone().map_or(Mode::Forwarding, Mode::Account),
        }
    }

    /// The status holds the last plan that was put into effect, so it outlasts a restart.
    pub fn last_good(snapshot: &Snapshot) -> Option<Self> {
        match &snapshot.daemon_set {
            Seen::Absent => return None,
            Seen::Found(daemon_set) if agents::foreign(daemon_set).is_some() => return None,
            _ => {}
        }
        let status = &snapshot.proxy.found()?.status;
        let target = Self {
            api_vips: status.api_vips.iter().flat_map(|vip| vip.parse()).collect(),
            hosts: status.hosts.iter().flat_map(|host| host.parse()).collect(),
            mode: status
                .account
                .as_ref()
                .map(AccountStatus::account)
                .map_or(Mode::Forwarding, Mode::Account),
        };
        (!target.api_vips.is_empty() && !target.hosts.is_empty()).then_some(target)
    }
}
