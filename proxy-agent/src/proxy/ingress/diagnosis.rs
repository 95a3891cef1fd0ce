//! Recognises the replies that come from a common mistake in the setup.

use hyper::{StatusCode, Uri, header::LOCATION, http::uri::Scheme};
use proxy_common::probe::Hint;

use super::failure::Failure;
use crate::proxy::response::Response;

pub fn diagnose(
    reply: &Result<Response, Failure>,
    host: &str,
    sends_proxy_protocol: bool,
) -> Option<Hint> {
    let proxy_protocol = match sends_proxy_protocol {
        true => Hint::ProxyProtocolUnexpected,
        false => Hint::ProxyProtocolMissing,
    };
    match reply {
        Err(Failure::Loop) => Some(Hint::Loop),
        Err(Failure::NoReply) => Some(proxy_protocol),
        // Our requests are always well formed, so it is the start of the connection that it dislikes.
        Ok(reply) if reply.status == StatusCode::BAD_REQUEST => Some(proxy_protocol),
        Ok(reply) if reply.status.is_redirection() => {
            let (_, location) = reply.headers.iter().find(|(name, _)| name == LOCATION)?;
            let target = Uri::try_from(location.as_bytes()).ok()?;
            let is_same_name = target.host()?.trim_end_matches('.').eq_ignore_ascii_case(host);
            let is_https = target.scheme() == Some(&Scheme::HTTPS)
                && target.port_u16().is_none_or(|port| port == 443);
            (is_same_name && is_https).then_some(Hint::RedirectsToHttps)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_redirect_to_port_443_of_the_same_name_is_a_warning() {
        for (location, is_warning) in [
            ("https://api.example/.well-known/acme-challenge/t", true),
            ("HTTPS://API.Example.:443/", true),
            ("https://api.example:8443/", false),
            ("https://other.example/", false),
            ("http://api.example/", false),
            ("/moved", false),
        ] {
            let reply = Response::new(StatusCode::FOUND, "").with(LOCATION, location);
            let hint = diagnose(&Ok(reply), "api.example", false);
            assert_eq!(hint, is_warning.then_some(Hint::RedirectsToHttps), "{location}");
        }
    }
}
