//! A server's certificate chain: the names that it covers, its dates, and who vouches for it.

mod trust;

use std::{iter, time::SystemTime};

use jiff::Timestamp;
use rustls::{
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
    sign::CertifiedKey,
};
use x509_cert::{
    Certificate, TbsCertificate,
    der::Decode,
    ext::pkix::{SubjectAltName, name::GeneralName},
};

pub use self::trust::{Distrust, describe, fingerprint};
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
    #[error("one of its certificates is cut short, or has a label such as TRUSTED CERTIFICATE")]
    UnreadCertificate,
    #[error("it holds no private key in PEM form")]
    NoKey,
    #[error("its key does not match its certificate")]
    OtherKey,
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

/// The same for a file that someone has put together by hand, in which none may go unread.
pub fn bundle(pem: &[u8]) -> Result<Vec<Der>, BadPem> {
    // `cat` runs two files together if the first has no last line end, and keeps byte order marks.
    let text =
        String::from_utf8_lossy(pem).replace('\u{feff}', "").replace("-----BEGIN", "\n-----BEGIN");
    let found = certificates(text.replace('\r', "\n").as_bytes())?;
    // Each has two such markers, whatever its label begins with.
    let is_whole = text.matches("CERTIFICATE-----").count() == 2 * found.len();
    if is_whole { Ok(found) } else { Err(BadPem::UnreadCertificate) }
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
        Ok(Self { leaf: parse(leaf).ok_or(BadPem::DamagedCertificate)?, certificates })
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

    pub fn is_self_signed(&self) -> bool {
        self.leaf.subject == self.leaf.issuer
    }

    /// Who issued the top of the chain, whether or not that root came with it.
    pub fn root_name(&self) -> String {
        let sent = Vec::from_iter(self.certificates.iter().filter_map(parse));
        let issuer_of =
            |name: &_| sent.iter().find(|link| link.subject == *name).map(|link| &link.issuer);
        // Certificates may come in any order, and may vouch for each other in a circle.
        let issuers = iter::successors(Some(&self.leaf.issuer), |name| issuer_of(name));
        sanitized(&issuers.take(sent.len()).last().unwrap_or(&self.leaf.issuer).to_string())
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

    /// Whether an API server can start with this chain and this key.
    pub fn check_key(&self, pem: &[u8]) -> Result<(), BadPem> {
        let key = PrivateKeyDer::from_pem_slice(pem).map_err(|_| BadPem::NoKey)?;
        // Go loads keys that ring cannot: P-521, and RSA of 1,024 or over 4,096 bits. Each of those
        // repeats its public half, less the four bytes of an RSA header.
        let public = self.leaf.subject_public_key_info.subject_public_key.raw_bytes();
        let is_repeated =
            |half: &[u8]| key.secret_der().windows(half.len()).any(|part| part == half);
        if matches!(public.len(), 133..200 | 600..) && is_repeated(&public[4..]) {
            return Ok(());
        }
        match CertifiedKey::from_der(self.certificates.clone(), key, &provider()) {
            Ok(_) => Ok(()),
            Err(rustls::Error::InvalidCertificate(_)) => Err(BadPem::DamagedCertificate),
            Err(_) => Err(BadPem::OtherKey),
        }
    }
}

fn parse(certificate: &Der) -> Option<TbsCertificate> {
    Some(Certificate::from_der(certificate).ok()?.tbs_certificate)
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
    fn every_certificate_of_a_bundle_is_read_or_the_bundle_is_refused() {
        let block =
            |base64| format!("-----BEGIN CERTIFICATE-----\n{base64}\n-----END CERTIFICATE-----");
        let (first, second) = (block("AQID"), block("BAUG"));
        for between in
            ["", " ", "\r", "\r\n", "\u{feff}", "\n\u{feff}", "# The next\n", "\n# The next: "]
        {
            let found = bundle(format!("{first}{between}{second}").as_bytes()).unwrap();
            assert_eq!(found, [vec![1, 2, 3], vec![4, 5, 6]].map(Der::from), "{between:?}");
        }
        for damaged in [&second[5..], &second[..33], &second.replace(" CERT", " TRUSTED CERT")] {
            for text in [format!("{first}\n{damaged}"), format!("{damaged}\n{first}")] {
                assert!(bundle(text.as_bytes()).is_err(), "{text}");
            }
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
