//! The request filter. Only it makes a [`Challenge`], and only a challenge is answered.

use std::rc::Rc;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::{
    Method, Request, Version,
    header::{HOST, HeaderValue, VIA},
    http::uri::{Authority, Scheme},
};
use proxy_common::{
    probe::{self, CHALLENGE_PREFIX},
    settings::{HostName, is_base64url},
};

const MAX_TOKEN: usize = 255;
/// Marks the requests that an agent sends, so that one which comes back is recognised.
const OUR_VIA: &str = "1.1 http01-proxy";

/// The names whose challenges are served, spelt as the ingress is sent them.
pub struct Hosts(Vec<Rc<str>>);

/// The only parts of a caller's request that are used.
pub struct Challenge {
    is_head: bool,
    host: Rc<str>,
    token: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotAChallenge {
    Malformed,
    Method,
    Path,
    Host,
    /// An agent has forwarded it already.
    Loop,
}

pub fn classify<B>(request: &Request<B>, hosts: &Hosts) -> Result<Challenge, NotAChallenge> {
    let authority = authority(request)?;
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return Err(NotAChallenge::Method);
    }
    let mut hops = request.headers().get_all(VIA).iter().flat_map(HeaderValue::to_str);
    if hops.any(|hops| hops.contains(OUR_VIA)) {
        return Err(NotAChallenge::Loop);
    }
    let token = request.uri().path().strip_prefix(CHALLENGE_PREFIX).filter(|token| is_token(token));
    Ok(Challenge {
        is_head: request.method() == Method::HEAD,
        token: token.ok_or(NotAChallenge::Path)?.to_owned(),
        host: hosts.find(authority.ok_or(NotAChallenge::Host)?)?,
    })
}

/// Whom the request is for. An absolute target outranks Host (RFC 9112, section 3.2.2).
fn authority<B>(request: &Request<B>) -> Result<Option<&[u8]>, NotAChallenge> {
    let mut fields = request.headers().get_all(HOST).iter();
    let field = match (fields.next(), fields.next()) {
        (Some(field), None) => Some(field.as_bytes()),
        (None, _) if request.version() == Version::HTTP_10 => None,
        _ => return Err(NotAChallenge::Malformed),
    };
    Ok(match request.uri().scheme() {
        None => field,
        Some(scheme) if *scheme == Scheme::HTTP => {
            request.uri().authority().map(|name| name.as_str().as_bytes())
        }
        Some(_) => None,
    })
}

fn is_token(token: &str) -> bool {
    (1..=MAX_TOKEN).contains(&token.len()) && token.bytes().all(is_base64url)
}

impl Hosts {
    pub fn new(names: &[HostName]) -> Self {
        Self(names.iter().map(|name| name.as_str().into()).collect())
    }

    fn find(&self, authority: &[u8]) -> Result<Rc<str>, NotAChallenge> {
        let name = authority.strip_suffix(b":80").unwrap_or(authority);
        let name = name.strip_suffix(b".").unwrap_or(name);
        match self.0.iter().find(|host| host.as_bytes().eq_ignore_ascii_case(name)) {
            Some(host) => Ok(host.clone()),
            None if Authority::try_from(authority).is_ok() => Err(NotAChallenge::Host),
            None => Err(NotAChallenge::Malformed),
        }
    }
}

impl Challenge {
    /// The request that the ingress gets.
    pub fn to_request(&self) -> Request<Empty<Bytes>> {
        Request::builder()
            .method(if self.is_head { Method::HEAD } else { Method::GET })
            .uri([CHALLENGE_PREFIX, &self.token].concat())
            .header(HOST, &*self.host)
            .header(VIA, const { HeaderValue::from_static(OUR_VIA) })
            .body(Empty::new())
            .expect("the token and the host were checked")
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn is_head(&self) -> bool {
        self.is_head
    }

    pub fn is_path_check(&self) -> bool {
        self.token == probe::TOKEN
    }
}
