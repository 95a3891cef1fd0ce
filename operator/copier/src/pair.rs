//! A certificate with its key, and whether it should take the place of what the node has.

use jiff::Timestamp;
use model::{Chain, date, x509};
use pem::{EncodeConfig, LineEnding, Pem};
use proxy_common::settings::HostName;

/// cert-manager signs a temporary certificate with a CA of this name, whose key it throws away.
const TEMPORARY_ISSUER: &str = "CN=cert-manager.local";

/// An API server can start with it, whatever its dates and names.
#[derive(Clone, PartialEq)]
pub struct Pair {
    pub chain: Chain,
    pub pem: String,
}

/// What the node's file holds.
pub enum Present {
    /// There is no file, or none that an API server could start with.
    Nothing,
    /// It may be a good one.
    Unreadable,
    Pair(Box<Pair>),
}

impl Pair {
    /// An error completes "The Secret is not copied, as ...".
    pub fn new(certificates: &[u8], key: &[u8]) -> Result<Self, String> {
        let unusable = |entry, why| format!("its {entry} is unusable: {why}");
        let certificates =
            x509::certificates(certificates).map_err(|why| unusable("tls.crt", why))?;
        let keys = pem::parse_many(key).unwrap_or_default().into_iter();
        let key = keys.filter(|block| block.tag().ends_with("PRIVATE KEY")).take(1);

        // We read PEM more leniently than an API server does, so it is given none as it came.
        let blocks = certificates.iter().map(|der| Pem::new("CERTIFICATE", der.to_vec()));
        let blocks = blocks.chain(key.map(|key| Pem::new(key.tag(), key.contents())));
        let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
        let pem = String::from_iter(blocks.map(|block| pem::encode_config(&block, config)));

        let chain = Chain::from_der(certificates).map_err(|why| unusable("tls.crt", why))?;
        chain.check_key(pem.as_bytes()).map_err(|why| unusable("tls.key", why))?;
        Ok(Self { chain, pem })
    }

    /// Gives itself if the file should hold it, and otherwise why not.
    pub fn in_place_of(
        self,
        present: &Present,
        hosts: &[HostName],
        now: Timestamp,
    ) -> Result<Self, String> {
        match (self.fault(hosts, now), present) {
            (_, Present::Nothing) => Ok(self),
            (_, Present::Pair(old)) if **old == self => Ok(self),
            (Some(fault), _) => Err(format!("its certificate {fault}")),
            (None, Present::Pair(old)) if !old.is_from_a_ca() => Ok(self),
            (None, _) if self.is_from_a_ca() => Ok(self),
            (None, _) => Err("its certificate is self-signed or temporary".into()),
        }
    }

    fn is_from_a_ca(&self) -> bool {
        !self.chain.is_self_signed() && self.chain.issuer() != TEMPORARY_ISSUER
    }

    fn fault(&self, hosts: &[HostName], now: Timestamp) -> Option<String> {
        let chain = &self.chain;
        if chain.not_after() < now {
            Some(format!("expired on {}", date(chain.not_after())))
        } else if chain.not_before() > now {
            Some(format!("is not valid before {}", date(chain.not_before())))
        } else {
            let missing = hosts.iter().find(|host| chain.name_covering(host.as_str()).is_none());
            missing.map(|host| format!("does not cover {host}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DnType, Issuer, KeyPair, date_time_ymd};

    use super::*;

    const HOST: &str = "api.example.com";

    fn issue(name: &str, years: [i32; 2]) -> [String; 2] {
        issue_by(Some("a CA"), name, years)
    }

    /// With no CA, it is self-signed.
    fn issue_by(ca: Option<&str>, name: &str, [first, last]: [i32; 2]) -> [String; 2] {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        (params.not_before, params.not_after) =
            (date_time_ymd(first, 1, 1), date_time_ymd(last, 1, 1));
        let key = KeyPair::generate().unwrap();
        let certificate = match ca {
            None => params.self_signed(&key),
            Some(ca) => {
                let mut issuer = CertificateParams::default();
                issuer.distinguished_name.push(DnType::CommonName, ca);
                params.signed_by(&key, &Issuer::new(issuer, KeyPair::generate().unwrap()))
            }
        };
        [certificate.unwrap().pem(), key.serialize_pem()]
    }

    fn pair(name: &str, years: [i32; 2]) -> Pair {
        let [certificate, key] = issue(name, years);
        Pair::new(certificate.as_bytes(), key.as_bytes()).unwrap()
    }

    #[test]
    fn a_faulty_pair_is_written_only_where_there_is_certainly_no_other() {
        let (hosts, now) = ([HOST.parse().unwrap()], "2030-06-01T00:00:00Z".parse().unwrap());
        let good = Present::Pair(pair(HOST, [2030, 2031]).into());
        for (offered, fault) in [
            (pair(HOST, [2030, 2032]), None),
            (pair("*.example.com", [2030, 2032]), None),
            (pair(HOST, [2029, 2030]), Some("expired on 2030-01-01 00:00 UTC")),
            (pair(HOST, [2031, 2032]), Some("is not valid before 2031-01-01 00:00 UTC")),
            (pair("shop.example", [2030, 2032]), Some("does not cover api.example.com")),
        ] {
            let refusal = |present| offered.clone().in_place_of(present, &hosts, now).err();
            let expected = fault.map(|fault| format!("its certificate {fault}"));
            assert_eq!(refusal(&good), expected);
            assert_eq!(refusal(&Present::Unreadable), expected);
            assert_eq!(refusal(&Present::Nothing), None);
        }
    }

    #[test]
    fn a_certificate_that_no_ca_stands_behind_replaces_only_its_like() {
        let (hosts, now) = ([HOST.parse().unwrap()], "2030-06-01T00:00:00Z".parse().unwrap());
        let from = |ca| {
            let [certificate, key] = issue_by(ca, HOST, [2030, 2031]);
            Pair::new(certificate.as_bytes(), key.as_bytes()).unwrap()
        };
        let replaces =
            |new, old| from(new).in_place_of(&Present::Pair(from(old).into()), &hosts, now).is_ok();
        for untrusted in [None, Some("cert-manager.local")] {
            assert!(!replaces(untrusted, Some("a CA")), "{untrusted:?}");
            assert!(replaces(Some("a CA"), untrusted) && replaces(untrusted, None));
        }
        assert!(replaces(Some("another CA"), Some("a CA")));
    }

    #[test]
    fn the_file_has_plain_pem_and_only_the_matching_key() {
        let ([certificate, key], [_, stray]) =
            (issue(HOST, [1999, 2000]), issue(HOST, [1999, 2000]));
        let untidy = format!("\u{feff}{}{stray}", certificate.replace('\n', "\r\n  "));
        let pair = Pair::new(untidy.as_bytes(), key.trim().as_bytes()).unwrap();
        assert_eq!(pair.pem, certificate.clone() + &key);
        for (certificate, key, words) in [
            (&*certificate, &*stray, "does not match"),
            (&certificate, "", "tls.key is unusable"),
            (&certificate[..200], &key, "tls.crt is unusable"),
            ("", &key, "tls.crt is unusable"),
        ] {
            let refusal = Pair::new(certificate.as_bytes(), key.as_bytes()).err().unwrap();
            assert!(refusal.contains(words), "{refusal}");
        }
    }
}
