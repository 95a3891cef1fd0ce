//! Whatever the request filter accepts is a well-formed challenge, with nothing else of the request.
//! Whatever the data path's matcher answers, that filter accepts, with the same token.

#![no_main]

#[path = "../../proxy-agent/src/proxy/challenge.rs"]
mod challenge;
#[path = "../../proxy-agent/src/proxy/head.rs"]
mod head;

use libfuzzer_sys::fuzz_target;
use proxy_common::{
    datapath::challenge::{Matcher, host_keys},
    probe::{CHALLENGE_PREFIX, TOKEN},
};

const HOST: &str = "api.example";
const BASE64URL: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

fuzz_target!(|bytes: &[u8]| {
    let plain = Matcher::matching(bytes).filter(|found| host_keys(HOST).contains(found.host()));
    let Ok(Some(request)) = head::Head::parse(bytes) else { return assert!(plain.is_none()) };
    assert!(head::may_have_ended(bytes, 0));
    let hosts = challenge::Hosts::new(&[HOST.parse().unwrap()]);
    let Ok(challenge) = challenge::classify(&request, &hosts) else {
        return assert!(plain.is_none());
    };
    if let Some(plain) = plain {
        let mut response = [0; _];
        let length = plain.respond(&[b'T'; _], &mut response).unwrap();
        let body = format!("{}.{}", challenge.token(), "T".repeat(43));
        assert!(response[..length].ends_with(format!(": {}\r\n\r\n{body}", body.len()).as_bytes()));
        assert!(request.method == "GET" && !request.is_http_10);
    }

    let (token, forwarded) = (challenge.token(), challenge.to_request());
    assert!((1..=255).contains(&token.len()) && token.chars().all(|c| BASE64URL.contains(c)));
    assert!(matches!(request.method, "GET" | "HEAD") && forwarded.method() == "GET");
    assert_eq!(forwarded.uri().to_string(), format!("{CHALLENGE_PREFIX}{token}"));
    assert_eq!(
        format!("{:?}", forwarded.headers()),
        format!(r#"{{"host": "{HOST}", "via": "1.1 http01-proxy"}}"#)
    );
    assert_eq!((challenge.host(), challenge.is_path_check()), (HOST, token == TOKEN));
    assert!(String::from_utf8_lossy(bytes).to_ascii_lowercase().contains(HOST));
});
