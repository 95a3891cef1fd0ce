//! What `serve` and `withdraw` wait for on kubeadm.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Pod;
use model::{
    ConditionType, Reason, Truth, Verdict, date,
    decide::copier::{self, Settings, Task, task_of},
    list, sanitized,
};

use super::{
    Progress::{self, Done, Pending},
    deleted,
};
use crate::{
    Reading, Result,
    control_plane::{ApiServerInstance, copiers::is_in, kubeadm::Entry},
    fail,
};

/// An API server reads its path again each minute. This leaves room for clocks that differ.
const RELOAD: SignedDuration = SignedDuration::from_secs(90);

#[derive(Debug)]
pub enum CopierWait {
    /// The operator's copier is ready, and each API server that has our entry serves the Secret.
    Serving(Settings),
    /// Each node has turned back, and no API server serves our certificate.
    Withdrawn,
    /// No node has our key.
    Cleared,
    /// No copier's pod is left outside this namespace, or anywhere.
    Gone { except: Option<String> },
}

impl CopierWait {
    /// What it is, and how long it usually takes.
    pub fn description(&self) -> (&'static str, &'static str) {
        match self {
            Self::Serving(_) => ("the copier", "a few seconds, and an API server up to a minute"),
            Self::Withdrawn => ("the cluster's own certificate", "up to a minute"),
            Self::Cleared => ("the copier to delete the key", "a few seconds"),
            Self::Gone { .. } => ("the copier to stop", "a few seconds"),
        }
    }

    /// Whether the steps after it would do harm if it were skipped.
    pub fn must_end(&self) -> bool {
        !matches!(self, Self::Serving(_))
    }

    pub fn progress(&self, reading: &Reading) -> Result<Progress> {
        reading.control_plane.known()?;
        match self {
            Self::Serving(settings) => serving(reading, settings),
            Self::Withdrawn => withdrawn(reading),
            Self::Cleared => {
                Ok(unfinished(reading, Task::Clear)?.unwrap_or(Done("No node has the key.".into())))
            }
            Self::Gone { except } => {
                let may_stay = |pod| except.as_ref().is_some_and(|namespace| is_in(pod, namespace));
                Ok(match reading.control_plane.copiers.pods.iter().all(may_stay) {
                    true => Done("It has stopped on every node.".into()),
                    false => Pending("The copier is stopping.".into()),
                })
            }
        }
    }
}

fn serving(reading: &Reading, settings: &Settings) -> Result<Progress> {
    let control_plane = &reading.control_plane;
    let daemon_set = control_plane.copiers.in_namespace(reading.namespace()).filter(|daemon_set| {
        copier::is_the_operators(daemon_set)
            && Settings::from_daemon_set(daemon_set).as_ref() == Some(settings)
            && task_of(daemon_set) == Task::Serve
    });
    let Some(daemon_set) = daemon_set else {
        let news = "The operator has not started the copier yet. It must be running, and \
                    spec.managementState must not be Unmanaged.";
        return Ok(Pending(news.into()));
    };
    if let Verdict::Bad(problem) = copier::rollout(daemon_set) {
        let state =
            reading.proxy().and_then(|proxy| proxy.status.state(ConditionType::CopierReady));
        let has_lasted = state == Some((Truth::False, Reason::CopierNotReady));
        return if has_lasted { Err(problem) } else { Ok(Pending(problem.to_string())) };
    }

    let ours = reading.chain().ok_or_else(|| deleted(&reading.secret_title()))?;
    let entry = Entry::new(&settings.certificates_dir, &settings.hosts);
    let mut lines = vec!["Every control-plane node has the file.".to_owned()];
    for server in &control_plane.api_servers {
        let (node, hosts) = (&server.name, settings.hosts.iter());
        let answers = Vec::from_iter(hosts.filter_map(|host| server.served(host.as_str())));
        let state = match answers.iter().find(|served| !served.has_same_leaf(&ours)) {
            _ if server.pod.is_none() => "shows no API server",
            _ if !server.has(&entry) && !server.needs_our_file() => "lacks our entry",
            None if answers.is_empty() => "has our entry, and does not answer from here",
            None => "serves the certificate",
            Some(other) => {
                let (from, end) = (other.issuer(), date(other.not_after()));
                return Ok(Pending(format!(
                    "Node {node} still serves a certificate from {from} that ends on {end}."
                )));
            }
        };
        lines.push(format!("Node {node} {state}."));
    }
    Ok(Done(lines.join(" ")))
}

fn withdrawn(reading: &Reading) -> Result<Progress> {
    if let Some(pending) = unfinished(reading, Task::Withdraw)? {
        return Ok(pending);
    }
    let servers = reading.control_plane.api_servers.iter();
    let awaited = list(servers.filter(|one| may_serve_ours(reading, one)).map(|one| &one.name));
    Ok(if !awaited.is_empty() {
        Pending(format!("The API server on {awaited} has not been seen to change back."))
    } else if reading.is_served_at_the_vip().unwrap_or(false) {
        Pending("The API VIP still serves our certificate.".into())
    } else {
        Done("The API no longer serves our certificate.".into())
    })
}

/// One that does not answer from here is given the time to read its path again.
fn may_serve_ours(reading: &Reading, server: &ApiServerInstance) -> bool {
    if reading.served_hosts().iter().any(|host| server.served(host.as_str()).is_some()) {
        return reading.is_served_by(server);
    }
    let has_turned_back_long_ago = |pod: &Pod| {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
        let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
        let ready =
            conditions.find(|condition| condition.type_ == "Ready" && condition.status == "True");
        let since = ready.and_then(|ready| ready.last_transition_time.as_ref());
        node.map(sanitized).as_ref() == Some(&server.name)
            && since.is_some_and(|since| reading.now().duration_since(since.0) >= RELOAD)
    };
    let mut copiers = reading.control_plane.copiers.pods.iter();
    server.pod.is_none() || (server.has_our_flag() && !copiers.any(has_turned_back_long_ago))
}

/// `None` once the copier on each node has done the task.
fn unfinished(reading: &Reading, task: Task) -> Result<Option<Progress>> {
    let (control_plane, copiers) =
        (&reading.control_plane, &reading.control_plane.copiers.daemon_sets);
    let is_undone = copiers.is_empty() || copiers.iter().any(|copier| task_of(copier) != task);
    if is_undone || control_plane.needs_our_file() {
        let cause = "Someone has changed the copier or the API servers' flags meanwhile.";
        return Err(fail(cause, "Run this command again."));
    }
    let mut verdicts = copiers.iter().map(copier::rollout);
    Ok(verdicts.find_map(|verdict| Some(Pending(verdict.problem()?.to_string()))))
}
