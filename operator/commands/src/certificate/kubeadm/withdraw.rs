//! What `withdraw` does on plain Kubernetes: first each node turns back, then its key goes, and last
//! the copier. It tells the copier itself, so it needs neither the operator nor the `HTTP01Proxy`.

use k8s_openapi::api::apps::v1::DaemonSet;
use model::{
    Problem,
    decide::copier::{FOLDER, Task, task_of, with_task},
};
use serde_json::json;

use super::steps::{self, numbered};
use crate::{
    Awaited, ClusterOptions, Plan, Reading, Result, Step, Write,
    control_plane::{copiers, kubeadm::FLAG},
    fail,
    wait::CopierWait,
};

/// Refuses if no copier can stop the API from serving our certificate, and gives the steps that can.
pub fn check(reading: &Reading, is_served: bool, cluster: &ClusterOptions) -> Result<()> {
    let control_plane = &reading.control_plane;
    let has_copier = !control_plane.copiers.daemon_sets.is_empty();
    if has_copier || control_plane.kubeadm().is_some() {
        control_plane.known()?;
    }
    if !control_plane.needs_our_file() && (has_copier || !is_served) {
        return Ok(());
    }
    let cause = format!("The API still serves {}, or is set to.", reading.secret_title());
    let stored = control_plane.kubeadm();
    let left = stored.map(|stored| steps::to_remove(control_plane, stored, cluster)).transpose()?;
    let (Some(stored), Some(mut left)) = (stored, left.filter(|left| !left.is_empty())) else {
        let fix = format!(
            "We did not set that up. Take it from each API server, as by removing its --{FLAG}, \
             and run this command again."
        );
        return Err(fail(cause, fix));
    };
    if !has_copier {
        let folder = format!("{}/{FOLDER}", stored.certificates_dir());
        left.push(format!("Delete {} on each of them.", model::sanitized(&folder)));
    }
    left.push("Run this command again.".into());
    Err(fail(cause, numbered("Remove our flag, which restarts each API server.", &left)))
}

pub fn add_to(plan: &mut Plan, reading: &Reading) {
    let copiers = &reading.control_plane.copiers;
    let tell_each = |task| copiers.daemon_sets.iter().map(move |copier| tell(copier, task));
    let wait = |awaited| [Step::Wait(Awaited::Copier(awaited))];
    // The operator must let go first, or it would undo what the copier is told.
    plan.extend(copiers.grants.iter().cloned().map(Step::Delete));
    if copiers.daemon_sets.is_empty() {
        return plan
            .extend([Step::Say(format!("They are not set to serve {}.", reading.secret_title()))]);
    }
    // An interrupted run may have come as far as the key.
    if copiers.daemon_sets.iter().any(|copier| task_of(copier) != Task::Clear) {
        plan.extend(tell_each(Task::Withdraw).chain(wait(CopierWait::Withdrawn)));
    }
    plan.part(
        "Delete the key from the nodes",
        tell_each(Task::Clear).chain(wait(CopierWait::Cleared)),
    );
    let deletions =
        copiers.daemon_sets.iter().map(|copier| Step::Delete(copiers::query(copier).selection));
    plan.part("Remove the copier", deletions.chain(wait(CopierWait::Gone { except: None })));
}

fn tell(copier: &DaemonSet, task: Task) -> Step {
    let containers =
        with_task(copier.clone(), task).spec.and_then(|spec| Some(spec.template.spec?.containers));
    let spec = json!({"template": {"spec": {"containers": containers}}});
    Step::Write(Write::mark(copiers::query(copier), json!({"spec": spec})))
}

/// How to remove our entry too, if it is there.
pub fn advice(reading: &Reading, cluster: &ClusterOptions) -> Option<Step> {
    let control_plane = &reading.control_plane;
    let harmless = "Our entry now gives the cluster's own certificate, and can stay.";
    match steps::to_remove(control_plane, control_plane.kubeadm()?, cluster) {
        Ok(left) if left.is_empty() => None,
        Ok(left) => {
            let introduction = format!("{harmless} To remove it, which restarts each API server:");
            Some(Step::Print(numbered(&introduction, &left)))
        }
        Err(Problem { cause, fix, .. }) => Some(Step::Say(format!("{harmless} {cause}\n{fix}"))),
    }
}
