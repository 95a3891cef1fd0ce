//! Why a cluster's API must not, or cannot, be given a certificate for some names.

use model::{SERVICE_NAME, covers, sanitized};
use proxy_common::settings::HostName;

use crate::{
    Reading, Result,
    control_plane::kubeadm::{self, CONFIG_MAP, Configuration, FLAG},
    fail,
};

/// Gives kubeadm's configuration, unless `serve` must refuse.
pub fn check_servable<'a>(reading: &'a Reading, hosts: &[HostName]) -> Result<&'a Configuration> {
    reading.control_plane.known()?;
    check_kubeadm(reading, hosts)?;
    reading.control_plane.kubeadm().ok_or_else(|| {
        fail(
            "This cluster is neither OpenShift nor kubeadm's, so this command cannot go further.",
            format!(
                "cert-manager keeps {} renewed. Give it to the API servers in the way that your \
                 distribution documents, or to a proxy in front of them.",
                reading.secret_title()
            ),
        )
    })
}

/// What `serve` refuses on kubeadm, and `order` warns of.
pub fn check_kubeadm(reading: &Reading, hosts: &[HostName]) -> Result<()> {
    let Some(stored) = reading.control_plane.kubeadm() else { return Ok(()) };
    check_names_are_free(reading, stored, hosts)?;
    let refuse =
        |why: &str, fix: &str| Err(fail(format!("ConfigMap kube-system/{CONFIG_MAP} {why}."), fix));
    let dir = stored.certificates_dir();
    if !dir.starts_with('/') || dir.contains([',', ':']) || sanitized(dir) != dir {
        let why = format!("has a certificatesDir that --{FLAG} cannot name: {}", sanitized(dir));
        return refuse(&why, "Use a whole path with no comma or colon.");
    } else if stored.is_rootless() {
        let why = "has RootlessControlPlane, so no API server could read a key that is root's";
        return refuse(why, "Turn that feature gate off.");
    }
    let values = reading.control_plane.named_certificates().into_iter();
    for other in values.filter(|value| !kubeadm::is_ours(value)) {
        let cause = format!("The API servers are given --{FLAG}={} already.", sanitized(other));
        if kubeadm::names_in(other).any(|name| hosts.contains(&name)) {
            let fix = format!(
                "Remove that flag from ConfigMap kube-system/{CONFIG_MAP} and from each API \
                 server, as it is for the same name."
            );
            return Err(fail(cause, fix));
        } else if !stored.can_repeat_flags() {
            let fix = "Upgrade to kubeadm 1.31 or later, which can give a flag twice.";
            return Err(fail(cause, fix));
        }
    }
    Ok(())
}

/// Whoever trusts only the cluster's CA can be using just the names in the cluster's own certificate.
fn check_names_are_free(
    reading: &Reading,
    stored: &Configuration,
    hosts: &[HostName],
) -> Result<()> {
    let control_plane = &reading.control_plane;
    let servers = control_plane.api_servers.iter();
    let own = servers.filter_map(|server| server.served(SERVICE_NAME));
    let own = own.chain(reading.served(SERVICE_NAME).ok()).flat_map(|chain| chain.names());
    let own = Vec::from_iter(own.chain(stored.own_names()));

    // A name that every API server gives our certificate already has lost whom it could lose.
    let in_use = control_plane.values_in_use();
    let is_new = |host: &&HostName| {
        let lists =
            |value| in_use.contains(&value) && kubeadm::names_in(value).any(|name| name == **host);
        !control_plane.api_servers.iter().all(|server| server.named_certificates().any(lists))
    };
    for host in hosts.iter().filter(is_new) {
        let Some(name) = own.iter().find(|name| covers(name, host.as_str())) else { continue };
        let mut fix = "Give the API VIP a second name in DNS, and order for that name alone with \
                       `proxy-operator certificate order --host NAME`."
            .to_owned();
        if !stored.endpoint().is_some_and(|endpoint| covers(endpoint.host(), host.as_str())) {
            fix += &format!(
                " Or, if nothing needs it, take {} out of apiServer.certSANs in ConfigMap \
                 kube-system/{CONFIG_MAP}, and make apiserver.crt anew on each control-plane node.",
                sanitized(name)
            );
        }
        let cause = format!(
            "The cluster's own certificate covers {host}, so a kubelet or a network plugin may \
             call the API by that name. It would trust only the cluster's CA, and lose the API."
        );
        return Err(fail(cause, fix));
    }
    Ok(())
}
