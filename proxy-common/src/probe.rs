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

/// The response header that carries a [`Hint`]. Older operators compare the bodies exactly, so a
/// hint cannot go there.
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
        let fixed = |answer: Answer, hint: Option<Hint>| {
            (answer.status(), hint.map(Into::into), answer.body().to_owned())
        };
        match self {
            Self::Passed(hint) => fixed(Answer::Passed, *hint),
            Self::IngressDown(hint) => fixed(Answer::IngressDown, *hint),
            Self::UnknownHost => fixed(Answer::UnknownHost, None),
            Self::Busy => (503, None, "http01-proxy: too busy to ask the ingress\n".to_owned()),
            Self::AccountPending => {
                (503, None, "http01-proxy: the ACME account is not known yet\n".to_owned())
            }
            Self::Account(thumbprint) => (200, None, thumbprint.key_authorization(TOKEN)),
        }
    }

    /// `None` means that something other than an agent replied. An unknown hint is ignored.
    pub fn from_response(status: u16, hint: Option<&str>, body: &[u8]) -> Option<Self> {
        let (hint, body) = (hint.and_then(|hint| hint.parse().ok()), str::from_utf8(body).ok()?);
        let thumbprint = body.rsplit_once('.').and_then(|(_, last)| last.parse().ok());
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

/// The fixed responses of an agent that forwards. [`PathCheck`] has these and the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The ingress gave an HTTP reply. Any status will do, as no solver knows this token.
    Passed,
    /// No ingress VIP gave an HTTP reply.
    IngressDown,
    /// The agent does not serve the Host that was asked for.
    UnknownHost,
}

impl Answer {
    pub const fn status(self) -> u16 {
        match self {
            Self::Passed => 200,
            Self::IngressDown => 502,
            Self::UnknownHost => 403,
        }
    }

    pub const fn body(self) -> &'static str {
        match self {
            Self::Passed => "http01-proxy: the ingress answered\n",
            Self::IngressDown => "http01-proxy: the ingress did not answer\n",
            Self::UnknownHost => "http01-proxy: this host is not served\n",
        }
    }

    /// `None` means that something other than an agent replied.
    pub fn recognise(status: u16, body: &[u8]) -> Option<Self> {
        [Self::Passed, Self::IngressDown, Self::UnknownHost]
            .into_iter()
            .find(|answer| answer.status() == status && answer.body().as_bytes() == body)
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
