//! Hands the copier of 0.3.0, which `certificate serve` made itself, to the operator.
//!
//! The flag of 0.3.0 names the copier's file directly. The file is still the same, so that flag
//! serves each renewal for as long as it is left.

use model::decide::copier::{Settings, is_the_operators};

use crate::{
    ClusterOptions, Error, Result,
    certificate::{
        installation::Installation,
        plain::{CopierWait, serve::push_copier, steps},
        plan::{Plan, Step},
        wait::Awaited,
    },
    control_plane::kubeadm,
};

pub fn hand_over(found: &Installation, plan: &mut Plan) -> Result<()> {
    let control_plane = &found.control_plane;
    let Some(stored) = control_plane.kubeadm().filter(|_| found.proxy.is_some()) else {
        return Ok(());
    };
    let copiers = &control_plane.copiers;
    let earlier = copiers.in_namespace(&found.namespace).or(copiers.daemon_sets.first());
    let earlier = earlier.filter(|_| !copiers.daemon_sets.iter().all(is_the_operators));
    let Some(earlier) = earlier.and_then(Settings::from_daemon_set) else { return Ok(()) };
    control_plane.objects.all_known()?;
    let settings = Settings {
        certificates_dir: stored.certificates_dir().to_owned(),
        secret: found.secret_name().to_owned(),
        hosts: earlier.hosts,
    };
    push_copier(found, &settings, plan)?;
    plan.steps.push(Step::Wait(Awaited::Copier(CopierWait::Serving(settings))));
    Ok(())
}

/// The steps to today's flag. Where there is no copier, `certificate serve` must start one first.
pub fn advice(found: &Installation, cluster: &ClusterOptions) -> Option<Step> {
    let control_plane = &found.control_plane;
    let mut values = control_plane.named_certificates().into_iter();
    let earlier = values.find(|value| kubeadm::needs_our_file(value))?;
    let stored = control_plane.kubeadm()?;
    let why = "The API servers' flag goes on working, but with it one cannot start on a node that \
               lacks our file.";
    if control_plane.copiers.daemon_sets.is_empty() {
        let serve = cluster.command("proxy-operator certificate serve");
        return Some(Step::Advise(format!("{why} To change it, run `{serve}`.")));
    }
    let entry = stored.entry(&Vec::from_iter(kubeadm::names_in(earlier)));
    Some(match steps::to_add(control_plane, stored, &entry, cluster) {
        Ok(left) => Step::Print(steps::numbered(&format!("{why} To change it:"), &left)),
        Err(Error { cause, fix, .. }) => {
            Step::Advise(format!("{why} {cause}\n{}", cluster.qualify(&fix)))
        }
    })
}
