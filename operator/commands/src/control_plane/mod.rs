//! The control plane of a cluster that is not OpenShift: whether kubeadm made it, its API servers,
//! and our copier beside them.

mod api_server;
pub mod copiers;
mod defaults;
pub mod hand_edits;
pub mod kubeadm;
mod static_pod;

use k8s_openapi::api::{
    core::v1::{ConfigMap, Node, Pod},
    discovery::v1::EndpointSlice,
};
use kube::ResourceExt;
use model::{
    ApiError,
    decide::{
        certificate::DEFAULT_PORT,
        copier::{Task, task_of},
    },
};

pub use self::{api_server::ApiServerInstance, copiers::Copiers, static_pod::StaticPod};

/// kubeadm puts it on each control-plane node. A kubelet cannot give it to its own node.
const ROLE: &str = "node-role.kubernetes.io/control-plane";

#[derive(Clone, Default)]
pub struct ControlPlane {
    /// The first read that failed. What could not be read counts as absent below.
    pub error: Option<ApiError>,
    /// `None` if something else made the cluster.
    kubeadm: Option<kubeadm::Configuration>,
    pub api_servers: Vec<ApiServerInstance>,
    pub static_pods: Vec<StaticPod>,
    pub copiers: Copiers,
}

impl ControlPlane {
    pub fn new(
        nodes: &[Node],
        stored: Option<&ConfigMap>,
        pods: &[Pod],
        endpoints: &[EndpointSlice],
    ) -> Self {
        // A cluster that has moved from kubeadm may still have its ConfigMap.
        let may_be_kubeadms =
            nodes.iter().any(is_control_plane) && !nodes.iter().any(is_of_another_distribution);
        let kubeadm = stored.filter(|_| may_be_kubeadms).and_then(kubeadm::Configuration::new);
        let static_pods = Vec::from_iter(pods.iter().filter_map(StaticPod::new));
        let api_servers = match kubeadm {
            Some(_) => ApiServerInstance::on_nodes(nodes, &static_pods),
            None => ApiServerInstance::endpoints(endpoints),
        };
        Self { kubeadm, api_servers, static_pods, ..Self::default() }
    }

    pub fn known(&self) -> Result<(), ApiError> {
        self.error.clone().map_or(Ok(()), Err)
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

/// Whether a node says anything about the control plane.
pub fn is_telling(node: &Node) -> bool {
    is_control_plane(node) || is_of_another_distribution(node)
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
