//! On kubeadm: the copier, and the entry by which each API server finds its file.

use model::{ProxyObject, Reason, Verdict, decide::copier, list};
use proxy_common::settings::HostName;

use crate::{
    Checked, Reading,
    control_plane::{
        ControlPlane,
        kubeadm::{CONFIG_MAP, Configuration, Entry, FLAG},
    },
    fail, from_verdict, warn,
};

/// `None` where there should be none.
pub fn copier(reading: &Reading) -> Option<Checked> {
    reading.control_plane.kubeadm()?;
    Some(match copier::judge(&reading.snapshot)? {
        // Someone may be copying each renewal by hand.
        Verdict::Bad(problem) if problem.reason == Reason::CopierNotKept => {
            Err(warn(problem.cause, problem.fix))
        }
        verdict => from_verdict(verdict),
    })
}

/// `None` unless the API should serve our certificate.
pub fn flag(reading: &Reading, hosts: &[HostName]) -> Option<Checked> {
    let is_serving =
        reading.snapshot.proxy.found().is_some_and(ProxyObject::api_serves_certificate);
    let stored = reading.control_plane.kubeadm().filter(|_| is_serving)?;
    Some(has_entry(&reading.control_plane, stored, &stored.entry(hosts)))
}

/// Only this entry will do: with another path or other names, some caller misses each renewal.
fn has_entry(control_plane: &ControlPlane, stored: &Configuration, entry: &Entry) -> Checked {
    control_plane.known()?;
    let running = control_plane.api_servers.iter().filter(|server| server.pod.is_some());
    let lacking = list(running.filter(|server| !server.has(entry)).map(|server| &server.name));
    let fix = "Run `proxy-operator certificate serve`, and the steps that it prints.";
    let map = format!("ConfigMap kube-system/{CONFIG_MAP}");
    if control_plane.needs_our_file() {
        let cause = format!(
            "--{FLAG} names our file directly, so an API server cannot start on a node that lacks it."
        );
        Err(warn(cause, fix))
    } else if stored.named_certificates().any(|value| value == entry.flag.value)
        && !stored.has(entry)
    {
        let fact = format!("{map} has our --{FLAG} without our volume");
        Err(fail(format!("{fact}, so the API server of a node that joins cannot start."), fix))
    } else if !lacking.is_empty() {
        Err(warn(format!("The API server on {lacking} lacks our --{FLAG} or its volume."), fix))
    } else if !stored.has(entry) {
        Err(warn(format!("{map} lacks our --{FLAG}, so kubeadm's next upgrade removes it."), fix))
    } else {
        Ok(format!("Each API server has our --{FLAG}, and kubeadm keeps it through an upgrade."))
    }
}
