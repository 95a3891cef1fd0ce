//! Proves the path of a challenge with real requests, for the controller and for `check`.

pub mod cluster_proxy;
pub mod direct;
mod request;

use hyper::{Request, header::HOST};
use proxy_common::{
    probe::{CHALLENGE_PREFIX, TOKEN},
    settings::HostName,
};

/// The request for the reserved token. A forward proxy needs the `origin` in its target.
fn probe(origin: &str, host: &HostName) -> hyper::http::request::Builder {
    Request::get(format!("{origin}{CHALLENGE_PREFIX}{TOKEN}")).header(HOST, host.as_str())
}
