//! The names by which nodes call the API. They trust only the cluster's own CA.

use http::Uri;
use proxy_common::settings::HostName;
use serde_json::Value;

use super::{config_map, kubeadm};
use crate::Objects;

/// The namespace, the name and the entry of each ConfigMap that has such a name.
pub const RECORDS: [(&str, &str, &str); 3] = [
    ("kube-system", kubeadm::CONFIG_MAP, kubeadm::ENTRY),
    ("kube-public", "cluster-info", "kubeconfig"),
    ("kube-system", "kube-proxy", "kubeconfig.conf"),
];

#[derive(Clone)]
pub struct Caller {
    pub name: HostName,
    pub port: Option<u16>,
    /// As in "kube-system/kube-proxy".
    pub config_map: String,
}

impl Caller {
    pub(super) fn all(objects: &Objects) -> Vec<Self> {
        let mut callers = Vec::new();
        for (namespace, name, entry) in RECORDS {
            let text = config_map(objects, namespace, name).and_then(|map| map.data?.remove(entry));
            let document: Value =
                serde_saphyr::from_str(&text.unwrap_or_default()).unwrap_or_default();
            let clusters = document["clusters"].as_array().into_iter().flatten();
            let servers = clusters.map(|named| &named["cluster"]).map(|cluster| {
                (
                    &cluster["server"],
                    cluster["tls-server-name"].as_str().filter(|it| !it.is_empty()),
                )
            });
            for (server, asks_for) in servers.chain([(&document["controlPlaneEndpoint"], None)]) {
                callers.extend(Self::new(server, asks_for, format!("{namespace}/{name}")));
            }
        }
        callers
    }

    /// `None` for an address, as no certificate of ours is served for one.
    fn new(server: &Value, asks_for: Option<&str>, config_map: String) -> Option<Self> {
        let url: Uri = server.as_str()?.trim().parse().ok()?;
        let name = asks_for.or(url.host())?.parse().ok()?;
        Some(Self { name, port: url.port_u16(), config_map })
    }
}
