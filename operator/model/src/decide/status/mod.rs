//! Decides the status from what a pass found. The same input always gives the same status.

mod conditions;
mod copier;
mod outcome;
mod stored;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{Decision, Problem, Target, Verdict, challenges, renewal, root};
use crate::{ConditionType, Probes, ProxyObject, Snapshot, Status, api::AccountStatus, strings};

/// What one pass of the controller read, decided and found.
pub struct Pass<'a> {
    /// Its DaemonSet is the one that the pass applied.
    pub snapshot: &'a Snapshot,
    pub decision: &'a Decision,
    pub probes: &'a Probes,
    /// Why an owned object is not as it should be, although the agents' settings are.
    pub apply_problem: Option<&'a Problem>,
    pub image: &'a str,
}

pub fn next(pass: &Pass) -> Status {
    let Pass { snapshot, decision, .. } = pass;
    let proxy = snapshot.proxy.found();
    let old = proxy.map(|proxy| proxy.status.clone()).unwrap_or_default();
    let named = proxy.and_then(ProxyObject::issuer);
    // What was learnt of the Issuer may never be shown again, so it outlasts the agents.
    let is_still_named =
        |account: &AccountStatus| account.issuer.is_some() && account.issuer == named;
    let nothing_runs = Status {
        account: old.account.clone().filter(is_still_named),
        learned_accounts: old.learned_accounts.clone(),
        ..Status::default()
    };
    let settings = match decision {
        Decision::Deploy(plan) => Status {
            proxy_image: Some(pass.image.to_owned()),
            api_vips: strings(&plan.settings.api_vips),
            ingress_vips: strings(&plan.settings.ingress_vips),
            hosts: strings(&plan.settings.hosts),
            account: plan.account.clone(),
            learned_accounts: plan.learned_accounts.clone(),
            ..Status::default()
        },
        Decision::LeaveRunning(_) if Target::last_good(snapshot).is_some() => old.clone(),
        Decision::LeaveRunning(_) | Decision::Remove(_) => nothing_runs,
    };
    let settings = Status { certificate_root: root::next(snapshot, pass.probes), ..settings };
    let states = conditions::all(pass, Some(&old).filter(|old| is_same_path(old, &settings)));
    complete(
        settings,
        states,
        &old,
        proxy.and_then(|proxy| proxy.metadata.generation),
        snapshot.now,
    )
}

/// How long until time alone changes the status, which no event in the cluster announces.
pub fn until_next_change(snapshot: &Snapshot) -> Option<Duration> {
    let waits = outcome::deadlines(&snapshot.proxy.found()?.status);
    let deadlines =
        challenges::deadlines(snapshot).chain(renewal::deadlines(snapshot)).chain(waits);
    let next = deadlines.filter(|deadline| *deadline > snapshot.now).min()?;
    Some(next.duration_since(snapshot.now).unsigned_abs())
}

/// Whether a probe under the old status says anything about the new one.
fn is_same_path(old: &Status, new: &Status) -> bool {
    let account = |status: &Status| status.account.as_ref().map(AccountStatus::account);
    (&old.api_vips, &old.ingress_vips, &old.hosts, account(old))
        == (&new.api_vips, &new.ingress_vips, &new.hosts, account(new))
}

fn complete(
    settings: Status,
    states: Vec<(ConditionType, Verdict)>,
    old: &Status,
    generation: Option<i64>,
    now: Timestamp,
) -> Status {
    let conditions = states.into_iter().map(|(type_, verdict)| {
        let truth = type_.translate(verdict.truth());
        let unchanged = old.condition(type_).filter(|old| old.status == truth.to_string());
        Condition {
            last_transition_time: unchanged
                .map_or(Time(now), |old| old.last_transition_time.clone()),
            observed_generation: generation,
            type_: type_.to_string(),
            status: truth.to_string(),
            reason: verdict.reason().to_string(),
            message: verdict.message(),
        }
    });
    Status { conditions: conditions.collect(), observed_generation: generation, ..settings }
}
