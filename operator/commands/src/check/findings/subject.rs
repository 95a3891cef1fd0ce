//! What is to be checked, when the cluster may say only part of it.

use std::collections::BTreeSet;

use kube::ResourceExt;
use model::{Target, decide::Mode};
use proxy_common::settings::HostName;

use super::deployment;
use crate::Reading;

/// Without a plan or a record of one, the kubeconfig still gives the API's name. The VIPs are then
/// left empty, for DNS to fill.
pub fn target(reading: &Reading) -> Target {
    let mut planned = deployment::plan(reading).ok().map(|plan| Target::planned(&plan));
    // Until `migrate` has run, the agents go by an object that is not read here.
    if let (Some(planned), [_, ..]) = (&mut planned, reading.earlier_groups.items()) {
        planned.mode = Mode::Unknown;
    }
    planned.or_else(|| Target::last_good(&reading.snapshot)).unwrap_or_else(|| Target {
        api_vips: Vec::new(),
        hosts: reading.workstation.server.name.parse().into_iter().collect(),
        mode: Mode::Unknown,
    })
}

/// Where nothing records it, the only namespace with a Certificate for the API is a guess that is
/// good enough to read by. A tenant can sway it, so no command writes by it.
pub fn certificate_namespace(reading: &Reading, hosts: &[HostName]) -> Option<String> {
    let for_hosts = reading
        .surroundings
        .certificates
        .items()
        .iter()
        .filter(|certificate| certificate.is_for(hosts));
    let mut namespaces: BTreeSet<_> = for_hosts.flat_map(ResourceExt::namespace).collect();
    let guess = namespaces.pop_first().filter(|_| namespaces.is_empty());
    reading.location.certificate_namespace.clone().or(guess)
}
