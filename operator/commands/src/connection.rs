//! A command's connection to the cluster, and the certificates that the API shows from here.

use std::net::{IpAddr, SocketAddr};

use cluster::{
    Cluster,
    probe::certificate::{Proof, handshake},
};
use futures_util::future::join_all;
use http::Uri;
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::Config;
use model::{
    ApiError, Chain, Der, Handshake, Problem, Reason, SERVICE_NAME, Seen, root_cause, sanitized,
};

use crate::{
    ClusterOptions, Result, fail,
    kubeconfig::{self, Kubeconfig},
};

pub const OTHER_ALGORITHM: &str = "Have the CA sign with RSA, or by ECDSA with SHA-256 or SHA-384. \
    Or add its root to kubeconfigs by hand, and run this command with one whose tls-server-name is \
    kubernetes.default.svc.";

pub struct Connection {
    pub cluster: Cluster,
    pub kubeconfig: Kubeconfig,
    /// Why the kubeconfig does not work as it is.
    pub error: Option<ApiError>,
    /// The name by which the API was verified in spite of that.
    pub internal_name: Option<String>,
    config: Config,
}

/// OpenShift's nodes call `api.<cluster>` by the name `api-int.<cluster>`.
pub fn usual_internal_name(host: &str) -> Option<String> {
    Some(format!("api-int.{}", host.strip_prefix("api.")?))
}

/// rustls's error arrives inside several that cannot be looked into, so its words must do.
pub fn is_distrust(error: &ApiError) -> bool {
    ["invalid peer certificate", "HandshakeFailure"].iter().any(|words| error.cause.contains(words))
}

/// Says so if our TLS library has refused a certificate of the API's that kubectl accepts.
pub fn limitation(ApiError { cause, .. }: &ApiError) -> Option<Problem> {
    let (what, fix) = if cause.contains("CaUsedAsEndEntity") {
        let fix = "Add that certificate itself to the kubeconfig's certificate-authority-data, or \
                   reissue it with CA:FALSE.";
        ("marked as a CA", fix)
    } else if cause.contains("UnsupportedSignatureAlgorithm") {
        ("signed with an algorithm such as ECDSA with SHA-512 or P-521", OTHER_ALGORITHM)
    } else if cause.contains("HandshakeFailure") {
        ("for a key such as P-521", "Give the Certificate an RSA, P-256 or P-384 key.")
    } else {
        return None;
    };
    let cause = format!("The API's certificate is {what}, and here we are stricter than kubectl.");
    Some(fail(cause, fix))
}

impl Connection {
    /// For handshakes alone, so it needs no login and no CA.
    pub async fn anonymous(options: &ClusterOptions) -> Result<Self> {
        let kubeconfig = Kubeconfig::load(options).await?;
        let mut config = kubeconfig.config.clone();
        (config.auth_info, config.root_cert) = (Default::default(), Some(Vec::new()));
        Ok(Self {
            cluster: connect(&config)?,
            kubeconfig,
            error: None,
            internal_name: None,
            config,
        })
    }

    /// If the API's certificate is expired or untrusted, asks for the cluster's own by an internal
    /// name, and verifies that against the kubeconfig's CAs or else `spare_roots`.
    pub async fn open(options: &ClusterOptions, spare_roots: &[Der]) -> Result<Self> {
        let kubeconfig = Kubeconfig::load(options).await?;
        let (cluster, config) = (connect(&kubeconfig.config)?, kubeconfig.config.clone());
        let mut this = Self { cluster, kubeconfig, error: None, internal_name: None, config };
        this.error = this.first_request().await.err();
        if let Some(error) = this.error.clone().filter(is_distrust) {
            this.trust(spare_roots)?;
            this.recover(&error).await?;
        }
        Ok(this)
    }

    /// Goes over to an internal name, if that mends this error.
    pub async fn recover(&mut self, error: &ApiError) -> Result<()> {
        if !is_distrust(error) {
            return Ok(());
        }
        let usual = usual_internal_name(&self.kubeconfig.server.name);
        for name in usual.into_iter().chain([SERVICE_NAME.to_owned()]) {
            self.config.tls_server_name = Some(name.clone());
            self.cluster = connect(&self.config)?;
            if self.first_request().await.is_ok() {
                self.internal_name = Some(name);
                break;
            }
        }
        Ok(())
    }

    /// Makes later requests trust these CAs too.
    pub fn trust(&mut self, roots: &[Der]) -> Result<()> {
        self.config
            .root_cert
            .get_or_insert_default()
            .extend(roots.iter().map(|root| root.to_vec()));
        self.cluster = connect(&self.config)?;
        Ok(())
    }

    /// What the API serves for each name, trusted or not. It listens on `port` of `vips` too. If no
    /// API server can be found, each handshake has failed, and the problem says why.
    pub async fn served(
        &self,
        names: &[String],
        vips: &[IpAddr],
        port: u16,
    ) -> (Vec<Handshake>, Option<Problem>) {
        let api = self.find_api(names, vips, port).await;
        let fetch = async |name: &String| {
            let result = match &api {
                Ok(url) => self.fetch(url.clone(), name, Proof::None).await,
                Err(problem) => Err(problem.cause.trim_end_matches('.').to_owned()),
            };
            Handshake { host: name.clone(), result }
        };
        (join_all(names.iter().map(fetch)).await, api.err())
    }

    /// The chain that the kubeconfig's server presents, trusted or not, if it holds the leaf's key.
    pub async fn presented(&self) -> Result<Chain> {
        let (url, name) = (self.config.cluster_url.clone(), &self.kubeconfig.server.name);
        self.fetch(url, name, Proof::Key).await.map_err(|why| no_handshake(name, &why))
    }

    /// Where TLS ends at an API server, and not at a proxy such as Rancher's.
    async fn find_api(&self, names: &[String], vips: &[IpAddr], port: u16) -> Result<Uri> {
        let server = &self.config.cluster_url;
        let direct =
            vips.iter().flat_map(|vip| format!("https://{}", SocketAddr::new(*vip, port)).parse());
        for url in [server.clone()].into_iter().chain(direct) {
            let chain = self.fetch(url.clone(), SERVICE_NAME, Proof::None).await;
            if chain.is_ok_and(|chain| chain.name_covering(SERVICE_NAME).is_some()) {
                return Ok(url);
            }
        }
        // A certificate that was made by hand may lack that name.
        let name = &self.kubeconfig.server.name;
        let shown = self.fetch(server.clone(), name, Proof::None).await;
        let shown = shown.map_err(|why| no_handshake(name, &why))?.names();
        if server.path() == "/" && names.iter().any(|name| shown.contains(name)) {
            return Ok(server.clone());
        }
        Err(Reason::OutOfReach.problem(
            "The API's certificate cannot be seen from here, as the kubeconfig's server is a proxy \
             that ends TLS, and no API VIP answers.",
            "Run this command where the API can be reached directly.",
        ))
    }

    async fn fetch(&self, url: Uri, name: &str, proof: Proof) -> Result<Chain, String> {
        let fetch = async { handshake(cluster::dial(&self.config, url).await?, name, proof).await };
        fetch.await.map_err(|error| sanitized(&root_cause(&*error)))
    }

    async fn first_request(&self) -> Result<(), ApiError> {
        match self.cluster.serves::<DaemonSet>().await {
            Seen::Failed(error) => Err(error),
            _ => Ok(()),
        }
    }
}

pub fn no_handshake(name: &str, why: &str) -> Problem {
    let cause = format!("The handshake with {} failed: {why}.", sanitized(name));
    Reason::APIUnavailable
        .problem(cause, "Check the kubeconfig's server, and the network from here.")
}

fn connect(config: &Config) -> Result<Cluster> {
    Cluster::connect(config).map_err(|error| match root_cause(&error) {
        why if why.contains("UnsupportedCertVersion") => fail(
            "The kubeconfig's client certificate is of X.509 version 1, and here we are stricter \
             than kubectl.",
            "Reissue it as version 3, which any extension makes it, or use a token.",
        ),
        why => kubeconfig::unusable(why),
    })
}
