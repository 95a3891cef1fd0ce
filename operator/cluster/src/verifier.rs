//! Trusts a server's certificate that a kubeconfig lists as its own authority.
//!
//! kubectl accepts that, and `openssl req -x509` makes such certificates. rustls wants a chain that
//! ends in another certificate, and refuses a server whose certificate is marked as a CA.

use std::sync::Arc;

use model::{Chain, Der, x509::unix_time};
use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

#[derive(Debug)]
pub struct ListedOrSigned {
    listed: Vec<Der>,
    usual: Arc<WebPkiServerVerifier>,
}

impl ListedOrSigned {
    /// `None` if no certificate in the list can be used.
    pub fn new(authorities: &[Vec<u8>], provider: Arc<CryptoProvider>) -> Option<Self> {
        let listed = Vec::from_iter(authorities.iter().cloned().map(Der::from));
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.clone());
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        Some(Self { listed, usual: usual.ok()? })
    }
}

impl ServerCertVerifier for ListedOrSigned {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(listed) = self.listed.iter().find(|listed| *listed == leaf) else {
            return self.usual.verify_server_cert(leaf, intermediates, name, ocsp_response, now);
        };
        // Being listed replaces the chain, but not the name or the dates.
        verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        let chain =
            Chain::from_der(vec![listed.clone()]).map_err(|_| CertificateError::BadEncoding)?;
        let (not_before, not_after) = (unix_time(chain.not_before()), unix_time(chain.not_after()));
        if now < not_before {
            Err(CertificateError::NotValidYetContext { time: now, not_before }.into())
        } else if now > not_after {
            Err(CertificateError::ExpiredContext { time: now, not_after }.into())
        } else {
            Ok(ServerCertVerified::assertion())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
