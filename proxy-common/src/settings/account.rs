//! The ACME accounts that an agent answers for, or forwards for.

use std::{fmt, str::FromStr};

use crate::datapath::challenge::{THUMBPRINT_LENGTH as LENGTH, is_base64url};

/// The SHA-256 hash of an account's public key, in base64url (RFC 7638). It is no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thumbprint(String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Account {
    /// Not known yet. Challenges get a 503, and none is forwarded.
    Pending,
    Known(Thumbprint),
}

/// Whose answers a forwarding agent passes on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AllowedAccount {
    /// Everyone's: the ingress's reply is relayed unchecked.
    Any,
    /// [`Account::Pending`] allows nobody, and so says that no account is known yet.
    Only(Account),
}

/// It does not repeat the text, which may be a private key that was pasted by mistake.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "this is not an account's thumbprint: {why}. A thumbprint is {LENGTH} letters, digits, \
     hyphens and underscores. `certbot show_account` and `acme.sh --register-account` print it, \
     and in a cert-manager Challenge it is the part of spec.key after the dot"
)]
pub struct BadThumbprint {
    why: String,
}

const ANY: &str = "any";
const PENDING: &str = "pending";

impl Thumbprint {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The right answer to a challenge (RFC 8555, section 8.1).
    pub fn key_authorization(&self, token: &str) -> String {
        [token, ".", &self.0].concat()
    }

    /// The account that this is the right answer of, if it is one for this token at all.
    pub fn of_key_authorization(token: &str, answer: &str) -> Option<Self> {
        let text = answer.strip_prefix(token)?.strip_prefix('.')?;
        let is_thumbprint = text.len() == LENGTH && text.bytes().all(is_base64url);
        (is_thumbprint && !token.is_empty()).then(|| Self(text.to_owned()))
    }
}

impl FromStr for Thumbprint {
    type Err = BadThumbprint;

    /// Letter case matters here, so only the spaces around it are ignored.
    fn from_str(text: &str) -> Result<Self, BadThumbprint> {
        let text = text.trim();
        let why = match text.chars().find(|&c| !u8::try_from(c).is_ok_and(is_base64url)) {
            _ if text.contains("://") => "it is a URL".to_owned(),
            Some(character) => format!("it contains {character:?}"),
            None if text.len() != LENGTH => format!("it has {} characters", text.len()),
            None => return Ok(Self(text.to_owned())),
        };
        Err(BadThumbprint { why })
    }
}

impl FromStr for Account {
    type Err = BadThumbprint;

    fn from_str(text: &str) -> Result<Self, BadThumbprint> {
        if text.trim().eq_ignore_ascii_case(PENDING) {
            return Ok(Self::Pending);
        }
        text.parse().map(Self::Known)
    }
}

impl FromStr for AllowedAccount {
    type Err = BadThumbprint;

    fn from_str(text: &str) -> Result<Self, BadThumbprint> {
        if text.trim().eq_ignore_ascii_case(ANY) {
            return Ok(Self::Any);
        }
        text.parse().map(Self::Only)
    }
}

impl fmt::Display for AllowedAccount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str(ANY),
            Self::Only(account) => account.fmt(f),
        }
    }
}

impl fmt::Display for Thumbprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pending => f.write_str(PENDING),
            Self::Known(thumbprint) => thumbprint.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "-_0123456789abcdefghijklmnopqrstuvwxyzABCDE";

    #[test]
    fn a_thumbprint_keeps_its_case_and_loses_the_spaces_around_it() {
        let thumbprint: Thumbprint = format!(" {GOOD}\r\n").parse().unwrap();
        assert_eq!(thumbprint.key_authorization("token"), format!("token.{GOOD}"));
        assert_eq!(" Pending".parse(), Ok(Account::Pending));
        assert_eq!("ANY ".parse(), Ok(AllowedAccount::Any));
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, cause) in [
            ("", "it has 0 characters"),
            (&GOOD[1..], "it has 42 characters"),
            (&format!("{GOOD}A"), "it has 44 characters"),
            (&format!("{GOOD}="), "it contains '='"),
            (&format!("token.{GOOD}"), "it contains '.'"),
            (&GOOD.replace('-', "+"), "it contains '+'"),
            (&GOOD.replace("-_", "é"), "it contains 'é'"),
            ("https://ca.example/acme/acct/1", "it is a URL"),
        ] {
            let error = text.parse::<Thumbprint>().unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains("43 letters"), "{error}");
        }
    }
}
