//! One API server: where it listens, how it was started, and what it serves.

use std::{collections::BTreeMap, net::SocketAddr};

use cluster::Query;
use k8s_openapi::api::{
    core::v1::{Node, Pod},
    discovery::v1::EndpointSlice,
};
use kube::ResourceExt;
use model::{Chain, Handshake, sanitized, strings};

use super::{
    is_control_plane,
    kubeadm::{self, FLAG},
};
use crate::{Objects, pod::flag_values};

const ADDRESS_ANNOTATION: &str = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";

#[derive(Clone, Default)]
pub struct ApiServerInstance {
    /// Its node on kubeadm, and elsewhere its address.
    pub name: String,
    pub address: Option<SocketAddr>,
    /// Whether its node has the role by which the copier finds it.
    pub has_role: bool,
    /// The values of its [`FLAG`]. `None` if the API shows no pod for it.
    pub named_certificates: Option<Vec<String>>,
    pub handshakes: Vec<Handshake>,
}

impl ApiServerInstance {
    /// One for each node that has an API server's static pod, or should have one.
    pub(super) fn static_pods(objects: &Objects) -> Vec<Self> {
        let mut by_node = BTreeMap::<String, Self>::new();
        let nodes = objects.list(&Query::<Node>::all());
        for node in nodes.items().iter().filter(|node| is_control_plane(node)) {
            by_node.entry(node.name_any()).or_default().has_role = true;
        }
        let pods = objects.list(&Query::<Pod>::all().within("kube-system"));
        for pod in pods.items() {
            let (Some(spec), Some(address)) =
                (&pod.spec, pod.annotations().get(ADDRESS_ANNOTATION))
            else {
                continue;
            };
            let words = spec.containers.iter().flat_map(|it| it.command.iter().chain(&it.args));
            let server = by_node.entry(spec.node_name.clone().unwrap_or_default()).or_default();
            server.named_certificates =
                Some(strings(flag_values(FLAG, words.flatten().map(String::as_str))));
            server.address = address.parse().ok();
        }
        by_node
            .into_iter()
            .map(|(name, server)| Self { name: sanitized(&name), ..server })
            .collect()
    }

    /// Those behind the `kubernetes` Service, which every distribution has.
    pub(super) fn endpoints(objects: &Objects) -> Vec<Self> {
        let mut servers = Vec::new();
        for slice in objects.list(&Query::<EndpointSlice>::all()).items() {
            let port = slice.ports.iter().flatten().find_map(|it| it.port?.try_into().ok());
            for name in slice.endpoints.iter().flat_map(|endpoint| &endpoint.addresses) {
                let address =
                    name.parse().ok().zip(port).map(|(ip, port)| SocketAddr::new(ip, port));
                servers.push(Self { name: sanitized(name), address, ..Self::default() });
            }
        }
        servers
    }

    pub fn has_flag(&self, value: &str) -> bool {
        self.named_certificates.iter().flatten().any(|given| given == value)
    }

    /// The values of its [`FLAG`] that name a file of ours.
    pub fn our_values(&self) -> impl Iterator<Item = &str> {
        let values = self.named_certificates.iter().flatten().map(String::as_str);
        values.filter(|value| kubeadm::names_our_file(value))
    }

    pub fn names_our_file(&self) -> bool {
        self.our_values().next().is_some()
    }

    /// `None` if it did not answer.
    pub fn served(&self, name: &str) -> Option<&Chain> {
        self.handshakes.iter().find(|handshake| handshake.host == name)?.result.as_ref().ok()
    }
}
