//! What `withdraw` does on plain Kubernetes: first each node turns back, then its key goes, and last
//! the copier. It tells the copier itself, so it needs neither the operator nor the `HTTP01Proxy`.

use kube::api::DeleteParams;
use model::decide::copier::{FOLDER, Task, task_of, with_task};
use serde_json::json;

use super::{
    CopierWait,
    steps::{self, numbered},
};
use crate::{
    ClusterOptions, Error, Result,
    certificate::{Awaited, Installation, Plan, Step},
    control_plane::{copiers, kubeadm::FLAG},
};

/// Refuses if no copier can stop the API from serving our certificate, and gives the steps that can.
pub fn check(found: &Installation, is_served: bool, cluster: &ClusterOptions) -> Result<()> {
    let control_plane = &found.control_plane;
    let has_copier = !control_plane.copiers.daemon_sets.is_empty();
    if has_copier || control_plane.kubeadm().is_some() {
        control_plane.objects.all_known()?;
    }
    if !control_plane.needs_our_file() && (has_copier || !is_served) {
        return Ok(());
    }
    let cause = format!("The API still serves {}, or is set to.", found.secret_title());
    let stored = control_plane.kubeadm();
    let left = stored.map(|stored| steps::to_remove(control_plane, stored, cluster)).transpose()?;
    let (Some(stored), Some(mut left)) = (stored, left.filter(|left| !left.is_empty())) else {
        let fix = format!(
            "We did not set that up. Take it from each API server, as by removing its --{FLAG}, \
             and run this command again."
        );
        return Err(Error::new(cause, fix));
    };
    if !has_copier {
        let folder = format!("{}/{FOLDER}", stored.certificates_dir());
        left.push(format!("Delete {} on each of them.", model::sanitized(&folder)));
    }
    left.push("Run this command again.".into());
    Err(Error::new(cause, numbered("Remove our flag, which restarts each API server.", &left)))
}

pub fn add_to(plan: &mut Plan, found: &Installation) {
    let control_plane = &found.control_plane;
    let (objects, copiers) = (&control_plane.objects, &control_plane.copiers);
    let delete = |at| Step::Delete(at, DeleteParams::background());
    let wait = |awaited| Step::Wait(Awaited::Copier(awaited));
    // The operator must let go first, or it would undo what the copier is told.
    plan.steps.extend(copiers.grants.iter().cloned().map(delete));
    if copiers.daemon_sets.is_empty() {
        plan.steps.push(Step::Tell(format!("They are not set to serve {}.", found.secret_title())));
        return;
    }
    // An interrupted run may have come as far as the key.
    let is_clearing = copiers.daemon_sets.iter().all(|copier| task_of(copier) == Task::Clear);
    let (mut turn_back, mut clear, mut remove) = (Vec::new(), Vec::new(), Vec::new());
    for copier in &copiers.daemon_sets {
        let first_task = if is_clearing { Task::Clear } else { Task::Withdraw };
        let [first, last] = [first_task, Task::Clear].map(|task| with_task(copier.clone(), task));
        let change = objects.change(copiers::query(copier), Some(copier), &first);
        clear.push(Step::Apply(change.followed_by(&json!(first), &json!(last))));
        turn_back.push(Step::Apply(change));
        remove.push(delete(copiers::query(copier).selection));
    }
    if !is_clearing {
        plan.steps.extend(turn_back.into_iter().chain([wait(CopierWait::Withdrawn)]));
    }
    plan.push(
        "Delete the key from the nodes",
        clear.into_iter().chain([wait(CopierWait::Cleared)]),
    );
    remove.push(wait(CopierWait::Gone { except: None }));
    plan.push("Remove the copier", remove);
}

/// How to remove our entry too, if it is there.
pub fn advice(found: &Installation, cluster: &ClusterOptions) -> Option<Step> {
    let control_plane = &found.control_plane;
    let harmless = "Our entry now gives the cluster's own certificate, and can stay.";
    match steps::to_remove(control_plane, control_plane.kubeadm()?, cluster) {
        Ok(left) if left.is_empty() => None,
        Ok(left) => {
            let introduction = format!("{harmless} To remove it, which restarts each API server:");
            Some(Step::Print(numbered(&introduction, &left)))
        }
        Err(Error { cause, fix, .. }) => {
            Some(Step::Advise(format!("{harmless} {cause}\n{}", cluster.qualify(&fix))))
        }
    }
}
