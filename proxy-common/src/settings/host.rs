//! Host names, in the one spelling that the ingress is sent.

use std::{fmt, str::FromStr};

/// A DNS name in lower case, without a final dot.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostName(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a host name: {why}")]
pub struct BadHost {
    text: String,
    why: &'static str,
}

impl HostName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for HostName {
    type Err = BadHost;

    fn from_str(text: &str) -> Result<Self, BadHost> {
        let name = text.trim();
        let name = name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase();
        match fault(&name) {
            Some(why) => Err(BadHost { text: text.to_owned(), why }),
            None => Ok(Self(name)),
        }
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn fault(name: &str) -> Option<&'static str> {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            && !label.starts_with('-')
            && !label.ends_with('-')
    };
    Some(if name.contains('/') {
        "it is a URL, so give only its name, as in api.example.com"
    } else if super::parse_address(name).is_ok() {
        "it is an address, so give the DNS name that the certificate is for"
    } else if name.contains(':') {
        "leave out the port"
    } else if name.contains('*') {
        "HTTP-01 cannot validate a wildcard"
    } else if !name.is_ascii() {
        "write an international name in its xn-- form"
    } else if name.len() > 253 {
        "it is longer than 253 characters"
    } else if !name.split('.').all(is_label) {
        "each part must be 1 to 63 letters, digits or inner hyphens"
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_name_agree() {
        for text in ["api.example.com", "API.Example.COM", " api.example.com.\r\n"] {
            assert_eq!(text.parse::<HostName>().unwrap().as_str(), "api.example.com");
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, cause) in [
            ("https://api.example.com:6443", "URL"),
            ("api.example.com:6443", "port"),
            ("192.0.2.1", "address"),
            ("2001:db8::1", "address"),
            ("*.example.com", "wildcard"),
            ("api.bücher.example", "xn--"),
            ("api..example.com", "each part"),
            ("-api.example.com", "each part"),
            ("", "each part"),
            (&"a.".repeat(130), "253"),
        ] {
            let error = text.parse::<HostName>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
