//! The control plane of a cluster that is not OpenShift: whether kubeadm made it, its API servers,
//! and our copier beside them.

mod api_server;
pub mod copiers;
mod defaults;
pub mod hand_edits;
pub mod kubeadm;
mod read;
mod static_pod;

use cluster::Query;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::ResourceExt;
use model::decide::{
    certificate::DEFAULT_PORT,
    copier::{Task, task_of},
};

pub use self::{api_server::ApiServerInstance, copiers::Copiers, static_pod::StaticPod};
use crate::Objects;

/// kubeadm puts it on each control-plane node. A kubelet cannot give it to its own node.
const ROLE: &str = "node-role.kubernetes.io/control-plane";

#[derive(Clone, Default)]
pub struct ControlPlane {
    /// All that was read. What the user may not read counts as absent below.
    pub objects: Objects,
    /// `None` if something else made the cluster.
    kubeadm: Option<kubeadm::Configuration>,
    pub api_servers: Vec<ApiServerInstance>,
    pub static_pods: Vec<StaticPod>,
    pub copiers: Copiers,
}

impl ControlPlane {
    /// `namespace` is the Secret's.
    pub fn new(objects: Objects, namespace: &str) -> Self {
        let nodes = objects.list(&Query::<Node>::all());
        let nodes = nodes.items();
        // A cluster that has moved from kubeadm may still have its ConfigMap.
        let may_be_kubeadms =
            nodes.iter().any(is_control_plane) && !nodes.iter().any(is_of_another_distribution);
        let stored = Query::<ConfigMap>::named(kubeadm::CONFIG_MAP).within("kube-system");
        let stored = objects.find(&stored).unwrap_or_default().filter(|_| may_be_kubeadms);
        let kubeadm = stored.as_ref().and_then(kubeadm::Configuration::new);
        let static_pods = StaticPod::all(&objects);
        let api_servers = match kubeadm {
            Some(_) => ApiServerInstance::on_nodes(nodes, &static_pods),
            None => ApiServerInstance::endpoints(&objects),
        };
        let copiers = Copiers::new(&objects, namespace);
        Self { objects, kubeadm, api_servers, static_pods, copiers }
    }

    pub fn kubeadm(&self) -> Option<&kubeadm::Configuration> {
        self.kubeadm.as_ref()
    }

    /// The port at which nodes call the API, unless that is the usual one or is unknown.
    pub fn api_port(&self) -> Option<u16> {
        let given = self.kubeadm.as_ref()?.endpoint().and_then(|endpoint| endpoint.port_u16());
        let bound = || self.api_servers.iter().find_map(|server| Some(server.address?.port()));
        given.or_else(bound).filter(|port| *port != DEFAULT_PORT)
    }

    /// The values of [`kubeadm::FLAG`] that an API server has, or will have after the next upgrade.
    pub fn named_certificates(&self) -> Vec<&str> {
        let running = self.api_servers.iter().flat_map(ApiServerInstance::named_certificates);
        let stored = self.kubeadm.iter().flat_map(kubeadm::Configuration::named_certificates);
        running.chain(stored).collect()
    }

    /// Those that lead to our file. One that goes through the slot does so only by a copier's work.
    pub fn values_in_use(&self) -> Vec<&str> {
        let is_copying =
            self.copiers.daemon_sets.iter().any(|copier| task_of(copier) == Task::Serve);
        let mut values = self.named_certificates();
        values.retain(|value| {
            kubeadm::needs_our_file(value) || (is_copying && kubeadm::is_ours(value))
        });
        values
    }

    /// Whether some API server could not start without our file, now or after the next upgrade.
    pub fn needs_our_file(&self) -> bool {
        self.named_certificates().into_iter().any(kubeadm::needs_our_file)
    }
}

fn is_control_plane(node: &Node) -> bool {
    node.labels().contains_key(ROLE)
}

/// These show themselves in a node's version or its system, as kubeadm does not.
fn is_of_another_distribution(node: &Node) -> bool {
    let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
    info.is_some_and(|info| {
        ["+k3s", "+rke2", "+k0s"].iter().any(|mark| info.kubelet_version.contains(mark))
            || info.os_image.starts_with("Talos")
    })
}
