//! Reads a [`ControlPlane`].

use cluster::{Cluster, Query, probe::certificate::CertificateProbe};
use futures_util::future::join_all;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{ConfigMap, Event, Namespace, Node, Pod},
    discovery::v1::EndpointSlice,
};
use model::{NAME_LABEL, OPERATOR, SERVICE_NAME};
use proxy_common::settings::HostName;

use super::{
    ApiServerInstance, ControlPlane, callers, copier, is_control_plane, marked_distribution,
};
use crate::{FilteredQuery, Location, Objects};

impl ControlPlane {
    pub async fn read(cluster: &Cluster, location: &Location) -> Self {
        if location.is_openshift {
            return Self::default();
        }
        let namespace = location.namespace_to_write();
        let matters = |node: &Node| is_control_plane(node) || marked_distribution(node).is_some();
        let (api_servers, endpoints) =
            ("component=kube-apiserver", "kubernetes.io/service-name=kubernetes");
        let copiers = format!("{NAME_LABEL}={}", copier::NAME);
        let refusals = format!("involvedObject.name={},reason=FailedCreate", copier::NAME);
        let mut sources = vec![
            FilteredQuery::new(Query::all(), matters),
            Query::<Pod>::all().within("kube-system").labels(api_servers).into(),
            Query::<EndpointSlice>::all().within("default").labels(endpoints).into(),
            Query::<Namespace>::named(namespace).into(),
            Query::<DaemonSet>::named(copier::NAME).within(namespace).into(),
            Query::<Pod>::all().within(namespace).labels(&copiers).into(),
            Query::<Event>::all().within(namespace).fields(&refusals).into(),
        ];
        for (namespace, name, _) in callers::RECORDS {
            sources.push(Query::<ConfigMap>::named(name).within(namespace).into());
        }
        if let Some(namespace) = &location.operator_namespace {
            sources.push(Query::<Deployment>::named(OPERATOR).within(namespace).into());
        }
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
