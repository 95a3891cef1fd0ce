//! The request filter. Only it makes a [`Challenge`], and only a challenge can be forwarded.

use std::rc::Rc;

use hyper::{
    Method, Request, Version,
    header::HOST,
    http::uri::{Authority, Scheme},
};
use proxy_common::{
    probe::{self, CHALLENGE_PREFIX},
    settings::HostName,
};

const MAX_TOKEN: usize = 255;

/// The names whose challenges are forwarded, spelt as the ingress is sent them.
pub struct Hosts(Vec<Rc<str>>);

/// All that travels of a client's request.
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
}

pub fn classify<B>(request: &Request<B>, hosts: &Hosts) -> Result<Challenge, NotAChallenge> {
    let authority = authority(request)?;
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return Err(NotAChallenge::Method);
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
    (1..=MAX_TOKEN).contains(&token.len())
        && token.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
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
    pub fn write_request(&self, out: &mut Vec<u8>) {
        let method = if self.is_head { "HEAD " } else { "GET " };
        for part in
            [method, CHALLENGE_PREFIX, &self.token, " HTTP/1.1\r\nHost: ", &self.host, "\r\n\r\n"]
        {
            out.extend_from_slice(part.as_bytes());
        }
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
