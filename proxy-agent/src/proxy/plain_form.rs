//! Holds the data path's matcher against the agent's filter: what it answers, the agent would too.

use std::time::SystemTime;

use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestRunner},
};
use proxy_common::{
    datapath::challenge::{MAX_REQUEST, Matcher, host_keys},
    settings::Thumbprint,
};

use super::{
    answers,
    challenge::{Hosts, classify},
    head::Head,
    response::Form,
};

const HOST: &str = "a";
const THUMBPRINT: &[u8; 43] = b"-_0123456789abcdefghijklmnopqrstuvwxyzABCDE";
const START: &str = "GET /.well-known/acme-challenge/";

fn from_data_path(request: &[u8]) -> Option<String> {
    let matcher =
        Matcher::matching(request).filter(|found| host_keys(HOST).contains(found.host()))?;
    let mut response = [0; _];
    let length = matcher.respond(THUMBPRINT, &mut response).unwrap();
    Some(String::from_utf8(response[..length].to_vec()).unwrap())
}

/// Without the date, which the data path has no clock for.
fn from_agent(request: &[u8]) -> Option<String> {
    let head = Head::parse(request).ok()??;
    let challenge = classify(&head, &Hosts::new(&[HOST.parse().unwrap()])).ok()?;
    let thumbprint: Thumbprint = str::from_utf8(THUMBPRINT).unwrap().parse().unwrap();
    let form = Form { is_http_10: head.is_http_10, is_head: head.method == "HEAD" };
    let response = answers::key_authorization(thumbprint.key_authorization(challenge.token()));
    let response = String::from_utf8(response.into_bytes(form, SystemTime::UNIX_EPOCH)).unwrap();
    Some(response.replace("date: Thu, 01 Jan 1970 00:00:00 GMT\r\n", ""))
}

#[test]
fn whatever_the_data_path_answers_the_agent_answers_alike() {
    #[rustfmt::skip]
    const HEADERS: &[&str] = &[
        "Accept: */*", "Connection: close", "A: ", "x_y: ~", "Host: a", "Via: 1.1 http01-proxy",
        "Content-Length: 0", "content-length: x", "Transfer-Encoding: gzip",
    ];
    let token = prop::collection::vec(select(&b"azAZ09-_"[..]), 0..70);
    let headers = || prop::collection::vec(select(HEADERS), 0..2);
    let host = select(&["Host: a", "HOST: A.:80", "host: a.", "Host: b"][..]);
    let byte = prop_oneof![select(&b"\r\n\0 \t/.%:@?#-a\x7f\xff"[..]), any::<u8>()];
    let edits = prop::collection::vec((any::<Index>(), 0..2usize, prop::option::of(byte)), 0..3);
    let config = Config {
        cases: 20_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let answered = std::cell::Cell::new(0);
    let inputs = (token, headers(), host, headers(), edits);
    let result = TestRunner::new(config).run(&inputs, |(token, before, host, after, edits)| {
        let rest = [&[" HTTP/1.1"], &before[..], &[host], &after, &["\r\n"]].concat().join("\r\n");
        let mut request = [START.as_bytes(), &token, rest.as_bytes()].concat();
        for (at, removed, added) in edits {
            let at = at.index(request.len());
            request.splice(at..at + removed, added);
        }
        if let Some(response) = from_data_path(&request) {
            answered.update(|count| count + 1);
            prop_assert_eq!(Some(response), from_agent(&request));
        }
        Ok(())
    });
    result.unwrap();
    assert!((2000..18_000).contains(&answered.get()), "{answered:?} were answered");
}

#[test]
fn the_most_headers_that_fit_are_within_the_agents_limit() {
    let start = format!("{START}t HTTP/1.1\r\nHost: {HOST}\r\n");
    let request = |count| format!("{start}{}\r\n", "a: \r\n".repeat(count)).into_bytes();
    let most = (MAX_REQUEST - start.len() - 2) / 5;
    assert!(
        from_data_path(&request(most)).is_some() && from_data_path(&request(most + 1)).is_none()
    );
    assert_eq!(from_data_path(&request(most)), from_agent(&request(most)));
}
