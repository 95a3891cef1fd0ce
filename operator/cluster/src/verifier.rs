//! Judges a server in two ways that rustls does not offer. Both check the handshake's signature.

use std::sync::Arc;

use model::{Chain, Der, x509::unix_time};
use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

#[derive(Debug)]
pub struct Verifier {
    chains: Chains,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
enum Chains {
    Any,
    ListedOrSigned(Vec<Der>, Arc<WebPkiServerVerifier>),
}

impl Verifier {
    /// Trusts what these authorities have signed and, as kubectl does, each of them as a server's
    /// own certificate, which is what `openssl req -x509` makes. `None` if none can be used.
    pub fn of_kubeconfig(authorities: &[Vec<u8>], provider: &Arc<CryptoProvider>) -> Option<Self> {
        let listed = Vec::from_iter(authorities.iter().cloned().map(Der::from));
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.clone());
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
        let chains = Chains::ListedOrSigned(listed, usual.build().ok()?);
        Some(Self { chains, ..Self::of_any_chain(provider) })
    }

    /// For a caller that judges the chain afterwards.
    pub fn of_any_chain(provider: &CryptoProvider) -> Self {
        Self { chains: Chains::Any, algorithms: provider.signature_verification_algorithms }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Chains::ListedOrSigned(listed, usual) = &self.chains else {
            return Ok(ServerCertVerified::assertion());
        };
        let Some(listed) = listed.iter().find(|listed| *listed == leaf) else {
            return usual.verify_server_cert(leaf, intermediates, name, ocsp_response, now);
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
        crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, leaf, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
