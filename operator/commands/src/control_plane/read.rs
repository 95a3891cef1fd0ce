//! Reads a [`ControlPlane`].

use cluster::{Cluster, Query, probe::certificate::CertificateProbe};
use futures_util::future::join_all;
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{ConfigMap, Node, Pod},
    discovery::v1::EndpointSlice,
    rbac::v1::{Role, RoleBinding},
};
use model::{NAME_LABEL, SERVICE_NAME, decide::copier::NAME};
use proxy_common::settings::HostName;

use super::{
    ApiServerInstance, ControlPlane, copiers::is_in, is_control_plane, is_of_another_distribution,
    kubeadm::CONFIG_MAP,
};
use crate::{FilteredQuery, Location, Objects};

impl ControlPlane {
    pub async fn read(cluster: &Cluster, location: &Location) -> Self {
        if location.is_openshift {
            return Self::default();
        }
        let namespace = location.namespace_to_write();
        let matters = |node: &Node| is_control_plane(node) || is_of_another_distribution(node);
        let endpoints = "kubernetes.io/service-name=kubernetes";
        let sources = [
            FilteredQuery::new(Query::all(), matters),
            Query::<ConfigMap>::named(CONFIG_MAP).within("kube-system").into(),
            Query::<Pod>::all().within("kube-system").labels("tier=control-plane").into(),
            Query::<EndpointSlice>::all().within("default").labels(endpoints).into(),
            // In every namespace, as the Certificate may have moved.
            Query::<DaemonSet>::named(NAME).into(),
            Query::<Pod>::all().labels(&format!("{NAME_LABEL}={NAME}")).into(),
            FilteredQuery::new(Query::<ConfigMap>::named(NAME), |map| is_in(map, namespace)),
            FilteredQuery::new(Query::<Role>::named(NAME), |role| is_in(role, namespace)),
            FilteredQuery::new(Query::<RoleBinding>::named(NAME), |binding| {
                is_in(binding, namespace)
            }),
        ];
        let mut objects = Objects::default();
        objects.read_all(cluster, sources).await;
        Self::new(objects, namespace)
    }

    /// Asks each API server for the cluster's own certificate, and for that of each host.
    pub async fn shake_hands(&mut self, hosts: &[HostName]) {
        let hosts = Vec::from_iter(hosts.iter().cloned().chain(SERVICE_NAME.parse()));
        let ask = async |server: &mut ApiServerInstance| {
            let Some(address) = server.address else { return };
            let (vips, port, hosts) = (vec![address.ip()], address.port(), hosts.clone());
            server.handshakes = CertificateProbe { vips, port, hosts }.run().await;
        };
        join_all(self.api_servers.iter_mut().map(ask)).await;
    }
}
