//! The control plane of a cluster that is not OpenShift: what made it, its API servers, and our
//! copier beside them.

mod api_server;
mod callers;
pub mod copier;
pub mod kubeadm;
mod read;

use cluster::Query;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::ResourceExt;

pub use self::{api_server::ApiServerInstance, callers::Caller, copier::Copier};
use crate::Objects;

/// kubeadm puts it on each control-plane node. A kubelet cannot give it to its own node.
const ROLE: &str = "node-role.kubernetes.io/control-plane";

#[derive(Clone, Default)]
pub struct ControlPlane {
    /// All that was read. What the user may not read counts as absent below.
    pub objects: Objects,
    pub distribution: Distribution,
    pub api_servers: Vec<ApiServerInstance>,
    pub callers: Vec<Caller>,
    pub copier: Copier,
}

#[derive(Clone, Default)]
pub enum Distribution {
    Kubeadm(kubeadm::Configuration),
    K3s,
    #[default]
    Other,
}

impl ControlPlane {
    /// `namespace` is the Secret's.
    pub fn new(objects: Objects, namespace: &str) -> Self {
        let nodes = objects.list(&Query::<Node>::all());
        let stored = config_map(&objects, "kube-system", kubeadm::CONFIG_MAP);
        let has_own_nodes = nodes.items().iter().any(is_control_plane);
        // A cluster that has moved from kubeadm may still have its ConfigMap.
        let distribution = nodes.items().iter().find_map(marked_distribution).or_else(|| {
            let configuration = kubeadm::Configuration::new(&stored.filter(|_| has_own_nodes)?);
            configuration.map(Distribution::Kubeadm)
        });
        let distribution = distribution.unwrap_or_default();
        let api_servers = match distribution {
            Distribution::Kubeadm(_) => ApiServerInstance::static_pods(&objects),
            Distribution::K3s | Distribution::Other => ApiServerInstance::endpoints(&objects),
        };
        let (callers, copier) = (Caller::all(&objects), Copier::new(&objects, namespace));
        Self { objects, distribution, api_servers, callers, copier }
    }

    pub fn kubeadm(&self) -> Option<&kubeadm::Configuration> {
        match &self.distribution {
            Distribution::Kubeadm(configuration) => Some(configuration),
            Distribution::K3s | Distribution::Other => None,
        }
    }

    /// Whether an API server has our flag, or will have it after kubeadm's next upgrade.
    pub fn names_our_file(&self) -> bool {
        self.kubeadm().is_some_and(kubeadm::Configuration::names_our_file)
            || self.api_servers.iter().any(ApiServerInstance::names_our_file)
    }
}

fn is_control_plane(node: &Node) -> bool {
    node.labels().contains_key(ROLE)
}

/// The distribution that a node shows in its version or its system, as kubeadm's nodes do not.
fn marked_distribution(node: &Node) -> Option<Distribution> {
    let info = node.status.as_ref()?.node_info.as_ref()?;
    let is_built_by = |mark| info.kubelet_version.contains(mark);
    if is_built_by("+k3s") {
        return Some(Distribution::K3s);
    }
    let is_other =
        is_built_by("+rke2") || is_built_by("+k0s") || info.os_image.starts_with("Talos");
    is_other.then_some(Distribution::Other)
}

fn config_map(objects: &Objects, namespace: &str, name: &str) -> Option<ConfigMap> {
    objects.find(&Query::named(name).within(namespace)).ok()?
}
