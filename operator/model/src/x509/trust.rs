//! Which CAs a client must list in order to trust a chain, now and after its renewals.

use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use rustls::pki_types::ServerName;
use webpki::{EndEntityCert, KeyUsage, anchor_from_trusted_cert};
use x509_cert::{
    TbsCertificate, Version,
    der::{
        Decode, SliceReader,
        oid::{ObjectIdentifier, db::DB},
    },
    ext::pkix::BasicConstraints,
};

use super::{Chain, Der, parse, provider, timestamp, unix_time};
use crate::sanitized;

/// Why no CA vouches for a chain. Each completes "The certificate ...".
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Distrust {
    #[error("leads to none of these roots")]
    UnknownRoot,
    #[error("leads to the root {0}, which has expired or is not valid yet")]
    RootOutOfDate(String),
    #[error("or one of its CAs has expired, or is not valid yet")]
    OutOfDate,
    #[error("or one of its CAs is signed with {0}, which this command cannot verify")]
    Algorithm(String),
    #[error("does not verify ({0})")]
    Invalid(String),
}

/// The subject and the fingerprint.
pub fn describe(certificate: &Der) -> String {
    let subject = parse(certificate).map(|fields| fields.subject.to_string()).unwrap_or_default();
    format!("{}\n  SHA-256 {}", sanitized(&subject), fingerprint(certificate))
}

/// As `openssl x509 -fingerprint -sha256` writes it.
pub fn fingerprint(certificate: &Der) -> String {
    let hash = digest(&SHA256, certificate);
    Vec::from_iter(hash.as_ref().iter().map(|byte| format!("{byte:02X}"))).join(":")
}

impl Chain {
    /// Whether the leaf is for this host name or address.
    pub fn is_for(&self, name: &str) -> bool {
        let leaf = EndEntityCert::try_from(&self.certificates[0]);
        let (Ok(leaf), Ok(name)) = (leaf, ServerName::try_from(name)) else { return false };
        leaf.verify_is_valid_for_subject_name(&name).is_ok()
    }

    /// Whether a client that lists these accepts the chain. To list the leaf itself counts only if
    /// no CA has issued it, as a CA's next leaf would not be accepted.
    pub fn is_trusted_by(&self, listed: &[Der], now: Timestamp) -> bool {
        let is_own_authority = self.is_self_signed() && is_valid(&self.leaf, now);
        (is_own_authority && listed.contains(&self.certificates[0]))
            || self.authorities(listed, now).is_ok()
    }

    /// Each of the roots that the chain leads to, and then each CA above the issuing one, or that
    /// one if it is the only one. Any may be a new root, which the CA will one day send without the old one's signature.
    pub fn authorities(&self, roots: &[Der], now: Timestamp) -> Result<Vec<Der>, Distrust> {
        let (mut found, mut longest, mut why) = (Vec::new(), Vec::new(), Distrust::UnknownRoot);
        for root in roots {
            match self.path_to(root, now) {
                Ok(path) => {
                    found.extend((!found.contains(root)).then(|| root.clone()));
                    longest = if path.len() > longest.len() { path } else { longest };
                }
                Err(Distrust::UnknownRoot) => {}
                Err(other) => why = other,
            }
        }
        let above = usize::from(longest.len() > 1);
        for authority in longest.into_iter().skip(above).rev() {
            if !found.contains(&authority) {
                found.push(authority);
            }
        }
        if found.is_empty() { Err(why) } else { Ok(found) }
    }

    /// The CAs between the leaf and `root`, lowest first.
    fn path_to(&self, root: &Der, now: Timestamp) -> Result<Vec<Der>, Distrust> {
        let (leaf, sent) = (&self.certificates[0], &self.certificates[1..]);
        let fields = parse(root).filter(|fields| root != leaf && is_authority(fields));
        let fields = fields.ok_or(Distrust::UnknownRoot)?;
        let anchors = [anchor_from_trusted_cert(root).map_err(|_| Distrust::UnknownRoot)?];
        let (leaf, usage) = (EndEntityCert::try_from(leaf)?, KeyUsage::server_auth());
        let (algorithms, time) = (provider().signature_verification_algorithms.all, unix_time(now));
        let path = leaf.verify_for_usage(algorithms, &anchors, sent, time, usage, None, None)?;
        // webpki ignores a root's dates, and kubectl does not.
        if !is_valid(&fields, now) {
            return Err(Distrust::RootOutOfDate(sanitized(&fields.subject.to_string())));
        }
        Ok(path.intermediate_certificates().map(|authority| authority.der().into_owned()).collect())
    }
}

/// X.509 version 1 had no way to mark a CA.
fn is_authority(fields: &TbsCertificate) -> bool {
    fields.version == Version::V1
        || matches!(fields.get(), Ok(Some((_, BasicConstraints { ca: true, .. }))))
}

fn is_valid(TbsCertificate { validity, .. }: &TbsCertificate, now: Timestamp) -> bool {
    let [first, last] = [validity.not_before, validity.not_after];
    (timestamp(first.to_system_time())..=timestamp(last.to_system_time())).contains(&now)
}

impl From<webpki::Error> for Distrust {
    fn from(error: webpki::Error) -> Self {
        use webpki::Error::*;
        match error {
            UnknownIssuer => Self::UnknownRoot,
            CertExpired { .. } | CertNotValidYet { .. } => Self::OutOfDate,
            UnsupportedSignatureAlgorithmContext(context) => {
                Self::Algorithm(algorithm_name(&context.signature_algorithm_id))
            }
            UnsupportedSignatureAlgorithmForPublicKeyContext(context) => {
                let name = algorithm_name(&context.signature_algorithm_id);
                Self::Algorithm(format!("{name} and a key that is not RSA, P-256 or P-384"))
            }
            other => Self::Invalid(sanitized(&other.to_string())),
        }
    }
}

/// `identifier` is an OID in DER, and then any parameters.
fn algorithm_name(identifier: &[u8]) -> String {
    match SliceReader::new(identifier).and_then(|mut it| ObjectIdentifier::decode(&mut it)) {
        Ok(oid) => DB.by_oid(&oid).map_or(oid.to_string(), str::to_owned),
        Err(_) => "an unknown algorithm".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;

    /// The shape of Let's Encrypt's chain for an ECDSA key.
    #[test]
    fn every_ca_above_the_issuing_one_is_listed() {
        let mut issued: Vec<CertifiedIssuer<KeyPair>> = Vec::new();
        for name in ["X1", "X2", "Root YE", "YE1", "leaf"] {
            let mut params = CertificateParams::default();
            params.distinguished_name.push(DnType::CommonName, name);
            if name != "leaf" {
                params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            }
            let key = KeyPair::generate().unwrap();
            issued.push(match issued.last() {
                Some(issuer) => CertifiedIssuer::signed_by(params, key, issuer).unwrap(),
                None => CertifiedIssuer::self_signed(params, key).unwrap(),
            });
        }
        let all = Vec::from_iter(issued.iter().map(|certificate| certificate.der().clone()));
        let chain = Chain::from_der(all[1..].iter().rev().cloned().collect()).unwrap();
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        assert_eq!(chain.authorities(&all[..1], now).unwrap(), all[..3]);
    }
}
