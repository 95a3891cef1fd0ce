//! The cluster's own certificate, which nodes and pods go on calling. Nothing of ours renews it.

use model::{Chain, Problem, SERVICE_NAME, date, list};

use crate::{Checked, Reading, fail, skip};

const RENEW: &str = "run `kubeadm certs renew all` on each control-plane node, restart its static \
    pods, and take a new copy of admin.conf";

/// The one that the kubeconfig's server has, if it has expired. This needs no login, and so cannot
/// tell what made the cluster.
pub fn expired(reading: &Reading) -> Option<(&Chain, Problem)> {
    let own = reading.probes.own_certificate.as_ref();
    let own = own.filter(|own| own.not_after() < reading.snapshot.now)?;
    let end = date(own.not_after());
    let cause = format!(
        "The cluster's own certificate has expired. It expired on {end}, and we do not renew it."
    );
    Some((own, fail(cause, format!("Have your distribution renew it. On kubeadm, {RENEW}."))))
}

/// `None` unless the cluster is kubeadm's, where each node has its own and may be left behind.
pub fn on_each_node(Reading { control_plane, snapshot, .. }: &Reading) -> Option<Checked> {
    control_plane.kubeadm()?;
    let servers = control_plane.api_servers.iter();
    let ends = Vec::from_iter(
        servers.filter_map(|server| Some((server.served(SERVICE_NAME)?.not_after(), &server.name))),
    );
    let expired = list(ends.iter().filter(|(end, _)| *end < snapshot.now).map(|(_, node)| node));
    Some(match ends.iter().min() {
        None => Err(skip("No API server answers at its node's address.")),
        Some((end, _)) if expired.is_empty() => {
            Ok(format!("The cluster's own certificates are valid until {} or later.", date(*end)))
        }
        Some(_) => Err(fail(
            format!("The cluster's own certificate has expired on {expired}."),
            format!("As root, {RENEW}."),
        )),
    })
}
