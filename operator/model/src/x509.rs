//! A server's certificate chain: the names that it covers, its dates, and who vouches for it.

use std::time::SystemTime;

use jiff::Timestamp;
use rustls::{
    RootCertStore,
    client::verify_server_cert_signed_by_trust_anchor,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::CertifiedKey,
};
use x509_cert::{
    Certificate, TbsCertificate,
    der::Decode,
    ext::pkix::{SubjectAltName, name::GeneralName},
};

use crate::sanitized;

pub type Der = CertificateDer<'static>;

/// A leaf certificate, and the intermediates that came with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Chain {
    certificates: Vec<Der>,
    leaf: TbsCertificate,
}

#[derive(Debug, thiserror::Error)]
pub enum BadPem {
    #[error("it holds no certificate in PEM form")]
    NoCertificate,
    #[error("it holds a damaged certificate")]
    DamagedCertificate,
    #[error("it holds no RSA, P-256, P-384 or Ed25519 key in PEM form")]
    NoKey,
}

/// Every certificate in a PEM file, of which there is at least one. Keys and text are left out.
pub fn certificates(pem: &[u8]) -> Result<Vec<Der>, BadPem> {
    // People indent what they paste from YAML, and some editors begin a file with a byte order mark.
    let text = String::from_utf8_lossy(pem);
    let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().map(str::trim).collect();
    let found: Result<Vec<_>, _> = Der::pem_slice_iter(lines.join("\n").as_bytes()).collect();
    let found = found.map_err(|_| BadPem::DamagedCertificate)?;
    if found.is_empty() { Err(BadPem::NoCertificate) } else { Ok(found) }
}

/// Whether a name in a certificate, which may be a wildcard, matches `host`.
pub fn covers(pattern: &str, host: &str) -> bool {
    let pattern = pattern.trim().trim_end_matches('.');
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, parent))) => domain.eq_ignore_ascii_case(parent),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

impl Chain {
    pub fn from_pem(pem: &[u8]) -> Result<Self, BadPem> {
        Self::from_der(certificates(pem)?)
    }

    pub fn from_der(certificates: Vec<Der>) -> Result<Self, BadPem> {
        let leaf = certificates.first().ok_or(BadPem::NoCertificate)?;
        let leaf = Certificate::from_der(leaf).map_err(|_| BadPem::DamagedCertificate)?;
        Ok(Self { certificates, leaf: leaf.tbs_certificate })
    }

    pub fn has_same_leaf(&self, other: &Self) -> bool {
        self.certificates[0] == other.certificates[0]
    }

    /// The leaf's names and wildcards. Clients ignore the common name, as we do.
    pub fn names(&self) -> Vec<String> {
        let Ok(Some((_, SubjectAltName(names)))) = self.leaf.get() else { return Vec::new() };
        let dns_name = |name| match name {
            GeneralName::DnsName(name) => Some(name.to_string()),
            _ => None,
        };
        names.into_iter().filter_map(dns_name).collect()
    }

    /// The leaf's name or wildcard that matches `host`.
    pub fn name_covering(&self, host: &str) -> Option<String> {
        self.names().into_iter().find(|name| covers(name, host))
    }

    pub fn issuer(&self) -> String {
        sanitized(&self.leaf.issuer.to_string())
    }

    pub fn serial_number(&self) -> String {
        self.leaf.serial_number.to_string()
    }

    pub fn not_before(&self) -> Timestamp {
        timestamp(self.leaf.validity.not_before.to_system_time())
    }

    pub fn not_after(&self) -> Timestamp {
        timestamp(self.leaf.validity.not_after.to_system_time())
    }

    pub fn matches_key(&self, pem: &[u8]) -> Result<bool, BadPem> {
        let key = PrivateKeyDer::from_pem_slice(pem).map_err(|_| BadPem::NoKey)?;
        match CertifiedKey::from_der(self.certificates.clone(), key, &provider()) {
            Ok(_) => Ok(true),
            Err(rustls::Error::InconsistentKeys(_)) => Ok(false),
            Err(rustls::Error::InvalidCertificate(_)) => Err(BadPem::DamagedCertificate),
            Err(_) => Err(BadPem::NoKey),
        }
    }

    /// Whether a client that trusts `root` accepts this chain, for the names that it covers.
    pub fn leads_to(&self, root: &Der, now: Timestamp) -> bool {
        let (leaf, intermediates) = (&self.certificates[0], &self.certificates[1..]);
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates([root.clone()]);
        let algorithms = provider().signature_verification_algorithms.all;
        let verify = |leaf| {
            let now = unix_time(now);
            verify_server_cert_signed_by_trust_anchor(&leaf, &store, intermediates, now, algorithms)
        };
        // kubectl also accepts a certificate that is itself listed as an authority.
        leaf == root || ParsedCertificate::try_from(leaf).and_then(verify).is_ok()
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, and we exchange no keys here")]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

pub fn unix_time(time: Timestamp) -> UnixTime {
    UnixTime::since_unix_epoch(time.as_duration().try_into().unwrap_or_default())
}

fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp::try_from(time).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_covers_one_label() {
        for (pattern, expected) in [
            ("api-int.cluster.example", true),
            ("API-INT.Cluster.Example.", true),
            ("*.cluster.example", true),
            ("*.example", false),
            ("*.api-int.cluster.example", false),
            ("api.cluster.example", false),
        ] {
            assert_eq!(covers(pattern, "api-int.cluster.example"), expected, "{pattern}");
        }
    }

    #[test]
    fn pem_is_read_as_people_save_it() {
        let clean = "-----BEGIN CERTIFICATE-----\nAQID\n-----END CERTIFICATE-----\n";
        for saved in [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', " \n    "),
            format!("\u{feff}{}", clean.trim()),
            format!("subject=CN = root\n{clean}{}", clean.replace("CERTIFICATE", "PRIVATE KEY")),
        ] {
            assert_eq!(certificates(saved.as_bytes()).unwrap(), [Der::from(vec![1, 2, 3])]);
        }
        assert!(matches!(certificates(b"roots"), Err(BadPem::NoCertificate)));
        assert!(matches!(Chain::from_pem(clean.as_bytes()), Err(BadPem::DamagedCertificate)));
    }
}
