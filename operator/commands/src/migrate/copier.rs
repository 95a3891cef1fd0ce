//! Hands the copier of 0.3.0, which `certificate serve` made itself, to the operator.
//!
//! The flag of 0.3.0 names the copier's file directly. The file is still the same, so that flag
//! serves each renewal for as long as it is left.

use model::{
    Problem,
    decide::copier::{Settings, is_the_operators},
};

use crate::{
    ClusterOptions, Plan, Reading, Result, Step,
    certificate::kubeadm::{serve::start_copier, steps},
    control_plane::kubeadm,
};

pub fn hand_over(reading: &Reading, plan: &mut Plan) -> Result<()> {
    let control_plane = &reading.control_plane;
    let Some(stored) = control_plane.kubeadm().filter(|_| reading.proxy().is_some()) else {
        return Ok(());
    };
    let copiers = &control_plane.copiers;
    let earlier = copiers.in_namespace(reading.namespace()).or(copiers.daemon_sets.first());
    let earlier = earlier.filter(|_| !copiers.daemon_sets.iter().all(is_the_operators));
    let Some(earlier) = earlier.and_then(Settings::from_daemon_set) else { return Ok(()) };
    control_plane.known()?;
    let settings = Settings {
        certificates_dir: stored.certificates_dir().to_owned(),
        secret: reading.secret_name().to_owned(),
        hosts: earlier.hosts,
    };
    start_copier(reading, settings, plan)
}

/// The steps to today's flag. Where there is no copier, `certificate serve` must start one first.
pub fn advice(reading: &Reading, cluster: &ClusterOptions) -> Option<Step> {
    let control_plane = &reading.control_plane;
    let mut values = control_plane.named_certificates().into_iter();
    let earlier = values.find(|value| kubeadm::needs_our_file(value))?;
    let stored = control_plane.kubeadm()?;
    let why = "The API servers' flag goes on working, but with it one cannot start on a node that \
               lacks our file.";
    if control_plane.copiers.daemon_sets.is_empty() {
        return Some(Step::Say(format!(
            "{why} To change it, run `proxy-operator certificate serve`."
        )));
    }
    let entry = stored.entry(&Vec::from_iter(kubeadm::names_in(earlier)));
    Some(match steps::to_add(control_plane, stored, &entry, cluster) {
        Ok(left) => Step::Print(steps::numbered(&format!("{why} To change it:"), &left)),
        Err(Problem { cause, fix, .. }) => Step::Say(format!("{why} {cause}\n{fix}")),
    })
}
