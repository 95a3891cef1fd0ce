//! When the certificate that the API serves expires, trusted or not.

use std::{
    error::Error,
    sync::Arc,
    time::{Duration, SystemTime},
};

use k8s_openapi::jiff::Timestamp;
use kube::{Config, client::ConfigExt};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::TlsConnector;
use x509_cert::{Certificate, der::Decode, time::Validity};

use super::{Checked, Finding};

const HANDSHAKE: Duration = Duration::from_secs(10);
const FORTNIGHT: Duration = Duration::from_hours(14 * 24);

/// The name or address in the kubeconfig.
pub fn server(config: &Config) -> &str {
    config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub async fn check(config: &Config, name: &str) -> Checked {
    let validity = timeout(HANDSHAKE, fetch(config, name)).await.unwrap_or_else(|e| Err(e.into()));
    let validity = validity.map_err(|error| {
        Finding::skip(format!("Cannot fetch the certificate of {name}: {error}."))
    })?;
    let (from, until) = (validity.not_before.to_system_time(), validity.not_after.to_system_time());
    let date = Timestamp::try_from(until).unwrap_or(Timestamp::MAX).strftime("%F %R UTC");
    // cert-manager renews with a third of the lifetime left, so a fifth means that it has failed.
    let margin = (until.duration_since(from).unwrap_or_default() / 5).min(FORTNIGHT);
    let fix = "Mend the other failures here, then run `cmctl renew` on its Certificate. Check that \
               the API server is given that Certificate's Secret.";
    match until.duration_since(SystemTime::now()) {
        Err(_) => Err(Finding::fail(format!("The certificate of {name} expired on {date}."), fix)),
        Ok(left) if left < margin => {
            Err(Finding::fail(format!("The certificate of {name} expires soon, on {date}."), fix))
        }
        Ok(_) => Ok(Finding::pass(format!("The certificate of {name} is valid until {date}."))),
    }
}

/// Shakes hands without verifying, so it offers no credentials and sends no request.
async fn fetch(config: &Config, name: &str) -> Result<Validity, Box<dyn Error>> {
    let mut anonymous = Config::new(config.cluster_url.clone());
    anonymous.accept_invalid_certs = true;
    anonymous.root_cert = Some(Vec::new());
    let connector = TlsConnector::from(Arc::new(anonymous.rustls_client_config()?));
    let port = config.cluster_url.port_u16().unwrap_or(443);
    let stream = TcpStream::connect((server(config), port)).await?;
    let stream = connector.connect(name.to_owned().try_into()?, stream).await?;
    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
    let leaf = chain.first().ok_or("the server sent none")?;
    Ok(Certificate::from_der(leaf)?.tbs_certificate.validity)
}
