//! The CA, as the URL of its ACME directory.

use std::{fmt, str::FromStr};

use http::Uri;
use proxy_common::settings::HostName;

use crate::sanitized;

const SHORT_NAMES: [(&str, &str); 2] = [
    ("letsencrypt", "https://acme-v02.api.letsencrypt.org/directory"),
    ("letsencrypt-staging", "https://acme-staging-v02.api.letsencrypt.org/directory"),
];

/// What a CAA record holds in place of a CA's domain that we do not know.
pub const UNKNOWN_DOMAIN: &str = "CA_DOMAIN";

/// In one spelling, so that two of them can be compared.
#[derive(Clone, Debug, PartialEq)]
pub struct Directory {
    host: String,
    port: u16,
    path: String,
}

impl FromStr for Directory {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "give letsencrypt, letsencrypt-staging or the https:// URL of an ACME \
                             directory";
        let text = text.trim();
        let known = SHORT_NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        let url: Uri = known.map_or(text, |(_, url)| url).parse().map_err(|_| FORMS)?;
        let authority =
            url.authority().filter(|_| url.scheme_str() == Some("https")).ok_or(FORMS)?;
        if authority.as_str().contains('@') {
            return Err("an ACME directory's URL takes no user name or password");
        }
        let port = match authority.as_str().strip_prefix(authority.host()) {
            Some("") => 443,
            _ => authority.port_u16().ok_or("its port must be a number up to 65535")?,
        };
        let host = authority.host().trim_end_matches('.').to_ascii_lowercase();
        Ok(Self { host, port, path: url.path_and_query().ok_or(FORMS)?.to_string() })
    }
}

impl fmt::Display for Directory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { host, port: 443, path } => write!(f, "https://{host}{path}"),
            Self { host, port, path } => write!(f, "https://{host}:{port}{path}"),
        }
    }
}

impl Directory {
    /// Whether this is a CA for rehearsals, going by the names of Let's Encrypt's and Google's.
    pub fn is_staging(&self) -> bool {
        let mut words = self.host.split(['.', '-']).chain(self.path.split(['/', '-']));
        words.any(|word| word == "staging") || self.host.ends_with(".test-api.pki.goog")
    }

    pub fn is_lets_encrypt(&self) -> bool {
        self.host.ends_with(".api.letsencrypt.org")
    }

    /// The DNS record that lets this account alone get a certificate for `host` (RFC 8657).
    pub fn caa_record(&self, host: &HostName, account_uri: &str) -> String {
        let mut domains = ["letsencrypt.org", "pki.goog"].into_iter();
        let domain = domains.find(|domain| self.host.ends_with(&format!(".{domain}")));
        // The URI comes from the CA. These characters would end the parameter or the record.
        let account = sanitized(account_uri).replace(['"', '\\', ';', ' '], "");
        format!(
            "{host}. CAA 0 issue \"{}; accounturi={account}; validationmethods=http-01\"",
            domain.unwrap_or(UNKNOWN_DOMAIN)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn directory(text: &str) -> Directory {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_directory_agree() {
        for text in [" LetsEncrypt\r\n", "HTTPS://ACME-v02.api.letsencrypt.org.:443/directory"] {
            assert_eq!(directory(text).to_string(), SHORT_NAMES[0].1);
        }
        let private = "https://[2001:db8::1]:14000/Acme/dir";
        assert_eq!(directory(private).to_string(), private);
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, cause) in [
            ("", "https://"),
            ("lets-encrypt", "letsencrypt-staging"),
            ("ca.example/dir", "https://"),
            ("http://ca.example/dir", "https://"),
            ("https://me:secret@ca.example/dir", "password"),
            ("https://ca.example:99999/dir", "port"),
        ] {
            assert!(text.parse::<Directory>().unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn a_staging_ca_is_known_by_its_name() {
        assert!(directory("letsencrypt-staging").is_staging());
        assert!(!directory("letsencrypt").is_staging());
        assert!(!directory("https://ca.backstaging.example/dir").is_staging());
    }

    #[test]
    fn the_caa_record_names_the_ca_the_account_and_the_method() {
        let host = "api.cluster.example".parse().unwrap();
        assert_eq!(
            directory("letsencrypt").caa_record(&host, "https://ca.example/acct/7\"\n;"),
            "api.cluster.example. CAA 0 issue \"letsencrypt.org; \
             accounturi=https://ca.example/acct/7; validationmethods=http-01\""
        );
        assert!(directory("https://ca.example/dir").caa_record(&host, "").contains(UNKNOWN_DOMAIN));
    }
}
