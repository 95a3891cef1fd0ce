//! The request filter. Only it makes a [`Challenge`], and only a challenge can be forwarded.

use bytes::Bytes;
use hyper::{
    Method, Request, Uri, Version,
    header::{HOST, HeaderValue},
    http::uri::{Authority, Scheme},
};
use proxy_common::{
    probe::{self, CHALLENGE_PREFIX},
    settings::HostName,
};

const MAX_TOKEN: usize = 255;

/// The names whose challenges are forwarded, spelt as the ingress is sent them.
pub struct Hosts(Vec<HeaderValue>);

/// All that travels of a client's request.
#[derive(Clone, Debug)]
pub struct Challenge {
    method: Method,
    host: HeaderValue,
    path: Uri,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotAChallenge {
    Malformed,
    Method,
    Path,
    Host,
}

pub fn classify<B>(request: &Request<B>, hosts: &Hosts) -> Result<Challenge, NotAChallenge> {
    let authority = authority(request)?;
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return Err(NotAChallenge::Method);
    }
    let path = request.uri().path();
    if !path.strip_prefix(CHALLENGE_PREFIX).is_some_and(is_token) {
        return Err(NotAChallenge::Path);
    }
    Ok(Challenge {
        method: request.method().clone(),
        host: hosts.find(authority.ok_or(NotAChallenge::Host)?)?,
        // A copy: it leaves the query behind, and frees the buffer that the request was read into.
        path: Uri::from_maybe_shared(Bytes::copy_from_slice(path.as_bytes()))
            .map_err(|_| NotAChallenge::Malformed)?,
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
    (1..=MAX_TOKEN).contains(&token.len())
        && token.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
}

impl Hosts {
    pub fn new(names: &[HostName]) -> Self {
        Self(
            names.iter().map(|name| name.as_str().parse().expect("a host name is ASCII")).collect(),
        )
    }

    fn find(&self, authority: &[u8]) -> Result<HeaderValue, NotAChallenge> {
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
    pub fn request<B: Default>(&self) -> Request<B> {
        let mut request = Request::default();
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.path.clone();
        request.headers_mut().insert(HOST, self.host.clone());
        request
    }

    pub fn host(&self) -> &str {
        self.host.to_str().unwrap_or_default()
    }

    pub fn token(&self) -> &str {
        &self.path.path()[CHALLENGE_PREFIX.len()..]
    }

    pub fn is_head(&self) -> bool {
        self.method == Method::HEAD
    }

    pub fn is_path_check(&self) -> bool {
        self.token() == probe::TOKEN
    }
}
