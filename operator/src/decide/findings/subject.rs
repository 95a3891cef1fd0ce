//! What is to be checked, when the cluster may say only part of it.

use std::collections::BTreeSet;

use kube::ResourceExt;
use proxy_common::settings::HostName;

use super::deployment;
use crate::{
    decide::{Mode, Target},
    kinds::{is_host, openshift::CONFIG_NAMESPACE},
    snapshot::{Seen, Snapshot, Workstation},
};

/// Without a plan or a record of one, the kubeconfig still gives the API's name. The VIPs are then
/// left empty, for DNS to fill.
pub fn target(snapshot: &Snapshot, workstation: &Workstation) -> Target {
    let planned = deployment::plan(snapshot, workstation).ok().map(|plan| Target::planned(&plan));
    planned.or_else(|| Target::last_good(snapshot)).unwrap_or_else(|| Target {
        api_vips: Vec::new(),
        hosts: workstation.server.parse().into_iter().collect(),
        mode: Mode::Unknown,
    })
}

/// The namespace of the API's Certificate, if the user has not named it.
pub fn home_namespace(snapshot: &Snapshot, hosts: &[HostName]) -> Option<String> {
    if let Some(issuer) = snapshot.proxy.found().and_then(|proxy| proxy.issuer()) {
        return Some(issuer.namespace);
    }
    if let Seen::Found(_) | Seen::Forbidden(_) = snapshot.admin.routes {
        return Some(CONFIG_NAMESPACE.to_owned());
    }
    let certificates = snapshot.admin.certificates.items().iter();
    let for_hosts = certificates
        .filter(|it| it.names().any(|name| hosts.iter().any(|host| is_host(name, host))));
    let mut namespaces: BTreeSet<_> = for_hosts.flat_map(ResourceExt::namespace).collect();
    namespaces.pop_first().filter(|_| namespaces.is_empty())
}
