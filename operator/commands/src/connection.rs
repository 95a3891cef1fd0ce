//! A command's connection to the cluster, and the certificates that the API shows from here.

use std::net::{IpAddr, SocketAddr};

use cluster::{Cluster, probe::certificate::handshake};
use futures_util::future::join_all;
use http::Uri;
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::Config;
use model::{ApiError, Chain, Der, Handshake, Seen, root_cause, sanitized};

use crate::{ClusterOptions, Error, Result, kubeconfig::Kubeconfig};

/// Every cluster's own certificates include this name.
pub const SERVICE_NAME: &str = "kubernetes.default.svc";
/// Why a [`Handshake`] has no certificate, and will have none later.
pub const OUT_OF_REACH: &str = "it cannot be seen from here, as the kubeconfig's server is a proxy \
                                that ends TLS, and no API VIP answers";

pub struct Connection {
    pub cluster: Cluster,
    pub kubeconfig: Kubeconfig,
    /// Why the kubeconfig does not work as it is.
    pub error: Option<ApiError>,
    /// The name by which the API was verified in spite of that.
    pub detour: Option<String>,
    config: Config,
}

/// OpenShift's nodes call `api.<cluster>` by the name `api-int.<cluster>`.
pub fn usual_internal_name(host: &str) -> Option<String> {
    Some(format!("api-int.{}", host.strip_prefix("api.")?))
}

/// rustls's error arrives inside several that cannot be looked into, so its words must do.
pub fn is_distrust(error: &ApiError) -> bool {
    error.cause.contains("invalid peer certificate")
}

impl Connection {
    /// If the API's certificate is expired or untrusted, asks for the cluster's own by an internal
    /// name, and verifies that against the kubeconfig's CAs or else `spare_roots`.
    pub async fn open(options: &ClusterOptions, spare_roots: &[Der]) -> Result<Self> {
        let kubeconfig = Kubeconfig::load(options).await?;
        let usual = usual_internal_name(&kubeconfig.server_name());
        let (cluster, config) = (connect(&kubeconfig.config)?, kubeconfig.config.clone());
        let mut this = Self { cluster, kubeconfig, error: None, detour: None, config };
        this.error = this.first_request().await.err();
        if this.error.as_ref().is_some_and(is_distrust) {
            for name in usual.into_iter().chain([SERVICE_NAME.to_owned()]) {
                this.config.tls_server_name = Some(name.clone());
                this.trust(spare_roots)?;
                if this.first_request().await.is_ok() {
                    return Ok(Self { detour: Some(name), ..this });
                }
            }
        }
        Ok(this)
    }

    /// Makes later requests trust these CAs too.
    pub fn trust(&mut self, roots: &[Der]) -> Result<()> {
        self.config.root_cert.get_or_insert_default().extend(roots.iter().map(|it| it.to_vec()));
        self.cluster = connect(&self.config)?;
        Ok(())
    }

    /// What the API serves for each name, trusted or not. It listens on `port` of `vips` too.
    pub async fn served(&self, names: &[String], vips: &[IpAddr], port: u16) -> Vec<Handshake> {
        let api = self.find_api(names, vips, port).await;
        let fetch = async |name: &String| Handshake {
            host: name.clone(),
            result: async { self.fetch(api.clone()?, name).await }.await,
        };
        join_all(names.iter().map(fetch)).await
    }

    /// Where TLS ends at an API server, and not at a proxy such as Rancher's.
    async fn find_api(&self, names: &[String], vips: &[IpAddr], port: u16) -> Result<Uri, String> {
        let server = &self.config.cluster_url;
        let direct =
            vips.iter().flat_map(|vip| format!("https://{}", SocketAddr::new(*vip, port)).parse());
        for url in [server.clone()].into_iter().chain(direct) {
            let chain = self.fetch(url.clone(), SERVICE_NAME).await;
            if chain.is_ok_and(|chain| chain.name_covering(SERVICE_NAME).is_some()) {
                return Ok(url);
            }
        }
        // A certificate that was made by hand may lack that name.
        let shown = self.fetch(server.clone(), &self.kubeconfig.server_name()).await?.names();
        let is_api = server.path() == "/" && names.iter().any(|name| shown.contains(name));
        is_api.then(|| server.clone()).ok_or(OUT_OF_REACH.to_owned())
    }

    async fn fetch(&self, url: Uri, name: &str) -> Result<Chain, String> {
        let fetch = async { handshake(cluster::dial(&self.config, url).await?, name).await };
        fetch.await.map_err(|error| sanitized(&root_cause(&*error)))
    }

    async fn first_request(&self) -> Result<(), ApiError> {
        match self.cluster.serves::<DaemonSet>().await {
            Seen::Failed(error) => Err(error),
            _ => Ok(()),
        }
    }
}

fn connect(config: &Config) -> Result<Cluster> {
    Cluster::connect(config).map_err(|error| Error::of_kubeconfig(root_cause(&error)))
}
