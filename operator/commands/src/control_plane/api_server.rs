//! One API server: where it listens, how it was started, and what it serves.

use std::{collections::BTreeMap, net::SocketAddr};

use k8s_openapi::api::{core::v1::Node, discovery::v1::EndpointSlice};
use kube::ResourceExt;
use model::{Chain, Handshake, sanitized};

use super::{
    StaticPod, is_control_plane,
    kubeadm::{self, Entry},
    static_pod::Component,
};

#[derive(Clone, Default)]
pub struct ApiServerInstance {
    /// Its node on kubeadm, and elsewhere its address.
    pub name: String,
    pub address: Option<SocketAddr>,
    /// `None` if the API shows no pod for it.
    pub pod: Option<StaticPod>,
    pub handshakes: Vec<Handshake>,
}

impl ApiServerInstance {
    /// One for each node that has an API server's static pod, or should have one.
    pub(super) fn on_nodes(nodes: &[Node], pods: &[StaticPod]) -> Vec<Self> {
        let names = nodes.iter().filter(|node| is_control_plane(node)).map(Node::name_any);
        let mut by_node = BTreeMap::from_iter(names.map(|name| (sanitized(&name), None)));
        for pod in pods.iter().filter(|pod| pod.component == Component::ApiServer) {
            by_node.insert(pod.node.clone(), Some(pod.clone()));
        }
        let server = |(name, pod): (String, Option<StaticPod>)| {
            let address = pod.as_ref().and_then(|pod| pod.address);
            Self { name, address, pod, handshakes: Vec::new() }
        };
        by_node.into_iter().map(server).collect()
    }

    /// Those behind the `kubernetes` Service, which every distribution has.
    pub(super) fn endpoints(slices: &[EndpointSlice]) -> Vec<Self> {
        let mut servers = Vec::new();
        for slice in slices {
            let port = slice.ports.iter().flatten().find_map(|port| port.port?.try_into().ok());
            for name in slice.endpoints.iter().flat_map(|endpoint| &endpoint.addresses) {
                let address =
                    name.parse().ok().zip(port).map(|(ip, port)| SocketAddr::new(ip, port));
                servers.push(Self { name: sanitized(name), address, ..Self::default() });
            }
        }
        servers
    }

    /// The values of its [`kubeadm::FLAG`].
    pub fn named_certificates(&self) -> impl Iterator<Item = &str> {
        self.pod.iter().flat_map(|pod| kubeadm::named_certificates(&pod.flags))
    }

    pub fn has(&self, entry: &Entry) -> bool {
        self.pod.as_ref().is_some_and(|pod| entry.is_among(&pod.flags, &pod.volumes))
    }

    /// Whether it has a flag of ours, for whichever names.
    pub fn has_our_flag(&self) -> bool {
        self.named_certificates().any(kubeadm::is_ours)
    }

    pub fn needs_our_file(&self) -> bool {
        self.named_certificates().any(kubeadm::needs_our_file)
    }

    /// `None` if it did not answer.
    pub fn served(&self, name: &str) -> Option<&Chain> {
        self.handshakes.iter().find(|handshake| handshake.host == name)?.result.as_ref().ok()
    }
}
