//! Why a cluster's API must not, or cannot, be given a certificate for some names.

use cluster::Query;
use k8s_openapi::api::core::v1::ConfigMap;
use model::sanitized;
use proxy_common::settings::HostName;

use crate::{
    Error, Result,
    control_plane::{
        ApiServerInstance, Caller, ControlPlane, Distribution,
        kubeadm::{self, CONFIG_MAP, Configuration, FLAG},
    },
};

/// What `serve` refuses, and `order` warns of.
pub fn check_servable(control_plane: &ControlPlane, hosts: &[HostName]) -> Result<()> {
    if let Distribution::K3s = control_plane.distribution {
        return Err(Error::new(
            format!(
                "k3s has a listener of its own before the API server, so --{FLAG} has no effect."
            ),
            "Give the Secret to a proxy in front of the API instead.",
        ));
    }
    // Without these, we could not tell which names nodes call.
    control_plane.objects.list(&Query::<ConfigMap>::all()).known()?;
    let mut callers = control_plane.callers.iter();
    if let Some(Caller { name, config_map, .. }) = callers.find(|it| hosts.contains(&it.name)) {
        return Err(Error::new(
            format!(
                "Nodes or kube-proxy call the API as {name}, says ConfigMap {config_map}. They \
                 trust only the cluster's CA, and would lose the API."
            ),
            "Give the API VIP a second name in DNS, and order for that name alone with \
             `proxy-operator certificate order --server URL --host NAME`.",
        ));
    }
    control_plane.kubeadm().map_or(Ok(()), |configuration| check_kubeadm(configuration, hosts))
}

/// The copier would pass over a certificate that lacks one of the names that are served now.
pub fn check_names_stay(control_plane: &ControlPlane, hosts: &[HostName]) -> Result<()> {
    let ours = control_plane.api_servers.iter().flat_map(ApiServerInstance::our_values);
    let stored = control_plane.kubeadm().into_iter().flat_map(Configuration::named_certificates);
    let ours = ours.chain(stored.filter(|value| kubeadm::names_our_file(value)));
    let lost = ours.flat_map(kubeadm::names_in).find(|name| !hosts.contains(name));
    lost.map_or(Ok(()), |lost| Err(Error::of_lost_name(lost)))
}

fn check_kubeadm(configuration: &Configuration, hosts: &[HostName]) -> Result<()> {
    let refuse = |why: String, fix: &str| {
        Err(Error::new(format!("ConfigMap kube-system/{CONFIG_MAP} {why}."), fix))
    };
    let folder = configuration.folder();
    if !folder.starts_with('/') || folder.contains([',', ':']) || sanitized(&folder) != folder {
        let why =
            format!("has a certificatesDir that --{FLAG} cannot name: {}", sanitized(&folder));
        return refuse(why, "Use a whole path with no comma or colon.");
    } else if configuration.is_rootless() {
        let why = "has RootlessControlPlane, so no API server could read a key that is root's";
        return refuse(why.into(), "Turn that feature gate off.");
    }
    let values = configuration.named_certificates().into_iter();
    for other in values.filter(|value| !kubeadm::names_our_file(value)) {
        let is_rival = kubeadm::names_in(other).any(|name| hosts.contains(&name));
        let why = format!("already has {FLAG} {}", sanitized(other));
        if is_rival {
            return refuse(why, "Remove that entry, as it is for the same name.");
        } else if !configuration.can_repeat_flags() {
            return refuse(why, "Upgrade to kubeadm 1.31 or later, which can give a flag twice.");
        }
    }
    Ok(())
}
