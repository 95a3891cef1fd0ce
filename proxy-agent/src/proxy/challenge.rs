//! The request filter. Only it makes a [`Challenge`], and only a challenge is answered.

use std::rc::Rc;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::{
    Request, Uri,
    header::{HOST, HeaderValue, VIA},
    http::uri::{Authority, Scheme},
};
use proxy_common::{
    probe::{self, CHALLENGE_PREFIX},
    settings::{HostName, is_base64url},
};

use super::head::{BadHead, Head};

const MAX_TOKEN: usize = 255;
/// Marks the requests that an agent sends, so that one which comes back is recognised.
const OUR_VIA: &str = "1.1 http01-proxy";

/// The names whose challenges are served, spelt as the ingress is sent them.
pub struct Hosts(Vec<Rc<Host>>);

struct Host {
    name: HostName,
    header: HeaderValue,
}

/// The only parts of a caller's request that are used.
pub struct Challenge {
    host: Rc<Host>,
    /// The challenges' prefix and a token, and nothing else.
    path: Uri,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotAChallenge {
    Malformed,
    HeadTooLarge,
    Method,
    Path,
    Host,
    /// An agent has forwarded it already.
    Loop,
}

impl From<BadHead> for NotAChallenge {
    fn from(bad: BadHead) -> Self {
        match bad {
            BadHead::Malformed => Self::Malformed,
            BadHead::TooLarge => Self::HeadTooLarge,
        }
    }
}

pub fn classify(head: &Head, hosts: &Hosts) -> Result<Challenge, NotAChallenge> {
    let authority = authority(head)?;
    if !matches!(head.method, "GET" | "HEAD") {
        return Err(NotAChallenge::Method);
    }
    if head.values("via").flat_map(str::from_utf8).any(|hops| hops.contains(OUR_VIA)) {
        return Err(NotAChallenge::Loop);
    }
    // The path alone, without any scheme, authority, query or fragment.
    let path = head.target.path().parse().ok().filter(|path| token_of(path).is_some_and(is_token));
    Ok(Challenge {
        path: path.ok_or(NotAChallenge::Path)?,
        host: hosts.find(authority.ok_or(NotAChallenge::Host)?)?,
    })
}

/// Whom the request is for. An absolute target outranks Host (RFC 9112, section 3.2.2).
fn authority<'a>(head: &'a Head) -> Result<Option<&'a [u8]>, NotAChallenge> {
    let mut fields = head.values("host");
    let field = match (fields.next(), fields.next()) {
        (Some(field), None) => Some(field),
        (None, _) if head.is_http_10 => None,
        _ => return Err(NotAChallenge::Malformed),
    };
    Ok(match head.target.scheme() {
        None => field,
        Some(scheme) if *scheme == Scheme::HTTP => {
            head.target.authority().map(|name| name.as_str().as_bytes())
        }
        Some(_) => None,
    })
}

fn token_of(path: &Uri) -> Option<&str> {
    path.path().strip_prefix(CHALLENGE_PREFIX)
}

fn is_token(token: &str) -> bool {
    (1..=MAX_TOKEN).contains(&token.len()) && token.bytes().all(is_base64url)
}

impl Hosts {
    pub fn new(names: &[HostName]) -> Self {
        let host = |name: &HostName| {
            let header = name.as_str().parse().expect("a host name is plain ASCII");
            Rc::new(Host { name: name.clone(), header })
        };
        Self(names.iter().map(host).collect())
    }

    fn find(&self, authority: &[u8]) -> Result<Rc<Host>, NotAChallenge> {
        let name = authority.strip_suffix(b":80").unwrap_or(authority);
        let name = name.strip_suffix(b".").unwrap_or(name);
        match self.0.iter().find(|host| host.header.as_bytes().eq_ignore_ascii_case(name)) {
            Some(host) => Ok(host.clone()),
            None if Authority::try_from(authority).is_ok() => Err(NotAChallenge::Host),
            None => Err(NotAChallenge::Malformed),
        }
    }
}

impl Challenge {
    /// The request that the ingress gets. It is a GET even for a HEAD, as the body must be checked.
    pub fn to_request(&self) -> Request<Empty<Bytes>> {
        let mut request = Request::new(Empty::new());
        *request.uri_mut() = self.path.clone();
        request.headers_mut().insert(HOST, self.host.header.clone());
        request.headers_mut().insert(VIA, const { HeaderValue::from_static(OUR_VIA) });
        request
    }

    pub fn host(&self) -> &str {
        self.host.name.as_str()
    }

    pub fn token(&self) -> &str {
        token_of(&self.path).unwrap_or_default()
    }

    pub fn is_path_check(&self) -> bool {
        self.token() == probe::TOKEN
    }
}
