//! The path check: a request for a reserved token, to which the agent says whether a real
//! challenge could pass.
//!
//! A stranger who asks learns no name, address or version.

use strum::{EnumString, IntoStaticStr};

use crate::settings::Thumbprint;

/// Every HTTP-01 request has this path, followed by its token.
pub const CHALLENGE_PREFIX: &str = "/.well-known/acme-challenge/";

/// The reserved token. A CA's tokens are random, so none is ever this one.
pub const TOKEN: &str = "http01-proxy-path-check";

/// The response header that carries a [`Hint`].
pub const HINT_HEADER: &str = "http01-proxy-hint";

/// All that an agent can say to the reserved token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathCheck {
    /// The agent forwards, and the ingress replied. A hint here is only a warning.
    Passed(Option<Hint>),
    /// The agent forwards, and no challenge would reach a solver.
    IngressDown(Option<Hint>),
    /// The agent does not serve the Host that was asked for.
    UnknownHost,
    /// The agent had no room to ask the ingress. That says nothing about the ingress.
    Busy,
    /// The agent is in account mode, and has not been told the account yet.
    AccountPending,
    /// The agent answers for this account.
    Account(Thumbprint),
}

/// What the ingress's behaviour suggests is set up wrongly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Hint {
    ProxyProtocolMissing,
    ProxyProtocolUnexpected,
    RedirectsToHttps,
    Loop,
}

impl Hint {
    pub const fn explanation(self) -> &'static str {
        match self {
            Self::ProxyProtocolMissing => {
                "the ingress closes without a reply or answers 400, so it may expect the PROXY \
                 protocol, which the agent is not sending"
            }
            Self::ProxyProtocolUnexpected => {
                "the ingress closes without a reply or answers 400, so it may not expect the PROXY \
                 protocol, which the agent is sending"
            }
            Self::RedirectsToHttps => {
                "the ingress redirects to HTTPS on the same name, and a CA would follow that to \
                 port 443 of the API VIP, so the solver's own route must be exempt"
            }
            Self::Loop => "the ingress VIP leads back to an API VIP, so challenges would loop",
        }
    }
}

impl PathCheck {
    /// The response's status, its [`HINT_HEADER`] and its body.
    pub fn to_response(&self) -> (u16, Option<&'static str>, String) {
        let (status, hint, words) = match self {
            Self::Passed(hint) => (200, *hint, "the ingress answered"),
            Self::IngressDown(hint) => (502, *hint, "the ingress did not answer"),
            Self::UnknownHost => (403, None, "this host is not served"),
            Self::Busy => (503, None, "too busy to ask the ingress"),
            Self::AccountPending => (503, None, "the ACME account is not known yet"),
            Self::Account(thumbprint) => return (200, None, thumbprint.key_authorization(TOKEN)),
        };
        (status, hint.map(Into::into), format!("http01-proxy: {words}\n"))
    }

    /// `None` means that something other than an agent replied. An unknown hint is ignored.
    pub fn from_response(status: u16, hint: Option<&str>, body: &[u8]) -> Option<Self> {
        let (hint, body) = (hint.and_then(|hint| hint.parse().ok()), str::from_utf8(body).ok()?);
        let thumbprint = Thumbprint::of_key_authorization(TOKEN, body);
        let fixed = [
            Self::Passed(hint),
            Self::IngressDown(hint),
            Self::UnknownHost,
            Self::Busy,
            Self::AccountPending,
        ];
        fixed.into_iter().chain(thumbprint.map(Self::Account)).find(|candidate| {
            let (its_status, _, its_body) = candidate.to_response();
            its_status == status && its_body == body
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_answer_is_recognised_from_its_response() {
        for answer in [
            PathCheck::Passed(None),
            PathCheck::Passed(Some(Hint::RedirectsToHttps)),
            PathCheck::IngressDown(Some(Hint::Loop)),
            PathCheck::UnknownHost,
            PathCheck::Busy,
            PathCheck::AccountPending,
            PathCheck::Account("a".repeat(43).parse().unwrap()),
        ] {
            let (status, hint, body) = answer.to_response();
            assert_eq!(PathCheck::from_response(status, hint, body.as_bytes()), Some(answer));
            assert_eq!(PathCheck::from_response(404, hint, body.as_bytes()), None);
            assert_eq!(PathCheck::from_response(status, hint, (body + "\n").as_bytes()), None);
        }
    }
}
