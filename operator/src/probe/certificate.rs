//! Fetches the certificate that the API serves, trusted or not.

use std::{error::Error, sync::Arc, time::Duration};

use kube::{Config, client::ConfigExt};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::TlsConnector;
use x509_cert::{Certificate, der::Decode};

use crate::snapshot::Validity;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// The name or address in the kubeconfig.
pub fn server(config: &Config) -> &str {
    config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub async fn fetch(config: &Config, name: &str) -> Result<Validity, String> {
    let result = timeout(HANDSHAKE_TIMEOUT, handshake(config, name)).await;
    result.unwrap_or_else(|late| Err(late.into())).map_err(|error| error.to_string())
}

/// Shakes hands without verifying, so it offers no credentials and sends no request.
async fn handshake(config: &Config, name: &str) -> Result<Validity, Box<dyn Error>> {
    let mut anonymous = Config::new(config.cluster_url.clone());
    anonymous.accept_invalid_certs = true;
    anonymous.root_cert = Some(Vec::new());
    let connector = TlsConnector::from(Arc::new(anonymous.rustls_client_config()?));
    let port = config.cluster_url.port_u16().unwrap_or(443);
    let stream = TcpStream::connect((server(config), port)).await?;
    let stream = connector.connect(name.to_owned().try_into()?, stream).await?;
    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
    let leaf = chain.first().ok_or("the server sent none")?;
    let validity = Certificate::from_der(leaf)?.tbs_certificate.validity;
    let time = |time: x509_cert::time::Time| {
        time.to_system_time().try_into().unwrap_or(k8s_openapi::jiff::Timestamp::MAX)
    };
    Ok(Validity { not_before: time(validity.not_before), not_after: time(validity.not_after) })
}
