//! Whatever the request filter accepts is a well-formed challenge, with nothing else of the request.

#![no_main]

#[path = "../../proxy-agent/src/proxy/challenge.rs"]
mod challenge;

use hyper::{Request, Version};
use libfuzzer_sys::fuzz_target;
use proxy_common::probe::{CHALLENGE_PREFIX, TOKEN};

const HOST: &str = "api.example";
const BASE64URL: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

fuzz_target!(|bytes: &[u8]| {
    let Some(request) = parse(bytes) else { return };
    let hosts = challenge::Hosts::new(&[HOST.parse().unwrap()]);
    let Ok(challenge) = challenge::classify(&request, &hosts) else { return };

    let (token, forwarded) = (challenge.token(), challenge.to_request());
    assert!((1..=255).contains(&token.len()) && token.chars().all(|c| BASE64URL.contains(c)));
    let method = if challenge.is_head() { "HEAD" } else { "GET" };
    assert_eq!([request.method(), forwarded.method()], [method; 2]);
    assert_eq!(forwarded.uri().to_string(), format!("{CHALLENGE_PREFIX}{token}"));
    assert_eq!(
        format!("{:?}", forwarded.headers()),
        format!(r#"{{"host": "{HOST}", "via": "1.1 http01-proxy"}}"#)
    );
    assert_eq!((challenge.host(), challenge.is_path_check()), (HOST, token == TOKEN));
    assert!(String::from_utf8_lossy(bytes).to_ascii_lowercase().contains(HOST));
});

/// With the parser and the types that hyper uses.
fn parse(bytes: &[u8]) -> Option<Request<()>> {
    let mut slots = [httparse::EMPTY_HEADER; 100];
    let mut head = httparse::Request::new(&mut slots);
    head.parse(bytes).ok().filter(httparse::Status::is_complete)?;
    let version = if head.version? == 0 { Version::HTTP_10 } else { Version::HTTP_11 };
    let start = Request::builder().method(head.method?).uri(head.path?).version(version);
    head.headers
        .iter()
        .fold(start, |request, field| request.header(field.name, field.value))
        .body(())
        .ok()
}
