//! Fetches the certificate that the API serves, trusted or not.

use std::{net::IpAddr, sync::Arc, time::Duration};

use futures_util::future::join_all;
use kube::{Config, client::ConfigExt};
use model::{
    Chain, Handshake, NodeHandshakes,
    decide::{agents::Nodes, certificate::DEFAULT_PORT},
    sanitized,
};
use proxy_common::settings::HostName;
use tokio::{io::AsyncWriteExt, net::TcpStream, time::timeout};
use tokio_rustls::TlsConnector;
use tower::BoxError;

use crate::verifier::Verifier;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Asks for each host's certificate, at the first of the VIPs that answers.
#[derive(Clone, PartialEq)]
pub struct CertificateProbe {
    pub vips: Vec<IpAddr>,
    pub port: u16,
    pub hosts: Vec<HostName>,
}

impl CertificateProbe {
    pub async fn run(&self) -> Vec<Handshake> {
        let handshake = async |host: &HostName| Handshake {
            host: host.to_string(),
            result: self.fetch_from_any(host).await,
        };
        join_all(self.hosts.iter().map(handshake)).await
    }

    async fn fetch_from_any(&self, host: &HostName) -> Result<Chain, String> {
        let mut failures = Vec::new();
        for vip in &self.vips {
            match fetch(*vip, self.port, host.as_str()).await {
                Ok(chain) => return Ok(chain),
                Err(why) => failures.push(why),
            }
        }
        Err(failures.join("; "))
    }
}

/// Asks each of these nodes, as the VIP leads to only one API server.
#[derive(Clone, PartialEq)]
pub struct NodeProbe {
    pub nodes: Nodes,
    pub port: u16,
    pub hosts: Vec<HostName>,
}

impl NodeProbe {
    pub async fn run(&self) -> NodeHandshakes {
        let ask = async |(address, name): (&IpAddr, &String)| {
            let query =
                |port| CertificateProbe { vips: vec![*address], port, hosts: self.hosts.clone() };
            // Another port may be a load balancer's, which leads to any API server.
            let mut handshakes = query(DEFAULT_PORT).run().await;
            if self.port != DEFAULT_PORT && handshakes.iter().all(|one| one.result.is_err()) {
                handshakes = query(self.port).run().await;
            }
            (name.clone(), handshakes)
        };
        join_all(self.nodes.iter().map(ask)).await
    }
}

/// The chain that `server` presents to a client that asks for `name`.
async fn fetch(server: IpAddr, port: u16, name: &str) -> Result<Chain, String> {
    let attempt =
        async { handshake(TcpStream::connect((server, port)).await?, name, Proof::None).await };
    let late = |_| Err(format!("no reply in {HANDSHAKE_TIMEOUT:?}").into());
    let result = timeout(HANDSHAKE_TIMEOUT, attempt).await.unwrap_or_else(late);
    result.map_err(|error| format!("on port {port} of {server}, {}", sanitized(&error.to_string())))
}

/// How much a handshake proves. It never judges the chain.
#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    /// This works with any kind of key.
    None,
    /// The peer holds the leaf's key.
    Key,
}

/// It does not know who the peer is, so it offers no credentials and sends no request.
pub async fn handshake(stream: TcpStream, name: &str, proof: Proof) -> Result<Chain, BoxError> {
    let mut anonymous = Config::new(Default::default());
    anonymous.accept_invalid_certs = true;
    anonymous.root_cert = Some(Vec::new());
    let mut tls = anonymous.rustls_client_config()?;
    if proof == Proof::Key {
        let verifier = Verifier::of_any_chain(tls.crypto_provider());
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    let connection = TlsConnector::from(Arc::new(tls)).connect(name.to_owned().try_into()?, stream);
    let mut stream = timeout(HANDSHAKE_TIMEOUT, connection).await??;
    let certificates = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
    // Only a courtesy to the server, so it may fail.
    let _ = stream.shutdown().await;
    Ok(Chain::from_der(certificates)?)
}
