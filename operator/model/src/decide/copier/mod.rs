//! The copier on kubeadm: where it runs, what it is told, and whether it is ready.
//!
//! `certificate serve` stores its [`Settings`] beside the Secret, and lets the operator write one
//! DaemonSet there. That has no owner: one in another namespace would have it collected as garbage.

mod manifest;
mod settings;

use clap::ValueEnum;
use k8s_openapi::api::apps::v1::DaemonSet;

pub use self::{
    manifest::{daemon_set, is_the_operators, task_of, with_task},
    settings::Settings,
};
use super::Verdict;
use crate::{Reason, Seen, Snapshot, full_name, usual_certificate_namespace};

/// Of its DaemonSet, its ConfigMap, and the operator's Role and RoleBinding for those two.
pub const NAME: &str = "http01-proxy-copier";
/// Ours, in kubeadm's `certificatesDir`, which each API server's pod has mounted already.
pub const FOLDER: &str = "http01-proxy";
/// It holds both the certificate and the key, as two files could not be replaced in one step.
pub const FILE: &str = "api.pem";
/// The part of the API server's path that decides where the path leads.
pub const SLOT: &str = "slot";
/// The names at the end of that path, which are those of kubeadm's own pair.
pub const PAIR: [&str; 2] = ["apiserver.crt", "apiserver.key"];
/// Gives the [`Task`] to the copier and to its probes alike.
pub const TASK_VARIABLE: &str = "HTTP01_COPIER_TASK";

const SERVE: &str = "Run `proxy-operator certificate serve`.";

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Task {
    /// Copy the Secret, and lead the API server to the copy
    Serve,
    /// Lead the API server back to kubeadm's certificate
    Withdraw,
    /// Also delete the copy, with its key
    Clear,
}

/// The Secret's namespace, while the API of a cluster that is not OpenShift should serve it.
pub fn namespace(snapshot: &Snapshot) -> Option<String> {
    let proxy = snapshot.proxy.found()?;
    if !proxy.api_serves_certificate() || snapshot.infrastructure.found().is_some() {
        return None;
    }
    Some(snapshot.challenge_namespace().unwrap_or(usual_certificate_namespace(false).into()))
}

/// `None` unless `serve` has asked the operator to keep a copier.
pub fn settings(snapshot: &Snapshot) -> Option<Settings> {
    Settings::from_config_map(snapshot.copier_settings.found()?).ok()
}

/// The verdict of this moment. `None` if no copier is wanted, or nothing could be read.
pub fn judge(snapshot: &Snapshot) -> Option<Verdict> {
    let namespace = namespace(snapshot)?;
    let not_kept = |why: String| Some(Verdict::Bad(Reason::CopierNotKept.problem(why, SERVE)));
    let stored = match &snapshot.copier_settings {
        Seen::Found(stored) => stored,
        Seen::Absent | Seen::Forbidden(_) => {
            return not_kept(format!(
                "The operator keeps no copier in namespace {namespace}, as it has not been given \
                 ConfigMap {NAME} there. So a renewal may not reach the API servers."
            ));
        }
        Seen::NotRead | Seen::KindNotServed | Seen::Failed(_) => return None,
    };
    if let Err(why) = Settings::from_config_map(stored) {
        return not_kept(format!("ConfigMap {namespace}/{NAME} {why}."));
    }
    match &snapshot.copier {
        Seen::Found(daemon_set) => Some(rollout(daemon_set)),
        Seen::Absent => Some(Verdict::Bad(Reason::CopierNotReady.problem(
            format!("There is no DaemonSet {namespace}/{NAME}."),
            "See that the operator runs, and read its log.",
        ))),
        _ => None,
    }
}

/// Good once each control-plane node has a ready pod of the present template.
pub fn rollout(daemon_set: &DaemonSet) -> Verdict {
    let status = daemon_set.status.clone().unwrap_or_default();
    let (wanted, name) = (status.desired_number_scheduled, full_name(daemon_set));
    let is_observed = status.observed_generation == daemon_set.metadata.generation;
    let updated = status.updated_number_scheduled.filter(|_| is_observed).unwrap_or(0);
    let ready = status.number_ready.min(updated);
    let summary = format!("{ready} of {wanted} copiers of DaemonSet {name} are ready.");
    if wanted > 0 && ready >= wanted {
        return Reason::AsExpected.good(summary);
    }
    let namespace = daemon_set.metadata.namespace.as_deref().unwrap_or_default();
    let fix = if status.current_number_scheduled < wanted {
        format!(
            "If that lasts, see `kubectl -n {namespace} describe daemonset {NAME}`. Pod Security \
             must allow a hostPath in that namespace."
        )
    } else {
        format!(
            "If that lasts, see `kubectl -n {namespace} describe pods {NAME}` and their logs. The \
             chart's pull secrets must be in that namespace too."
        )
    };
    Verdict::Bad(Reason::CopierNotReady.problem(summary, fix))
}
