//! What callers are told. The answers that the agent writes name no address, host or version.

use hyper::{
    StatusCode,
    header::{ALLOW, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderName, X_CONTENT_TYPE_OPTIONS},
};
use proxy_common::probe::{HINT_HEADER, Hint, PathCheck};

use super::{challenge::NotAChallenge, ingress::Failure, response::Response};

const MALFORMED: &str = "http01-proxy: the request is malformed\n";

/// Whether an agent refused a request that was meant for the ingress. This is how a loop shows
/// when our requests begin with a PROXY header, which keeps that agent from reading their Via.
pub fn is_from_an_agent(reply: &Response) -> bool {
    reply.status == StatusCode::BAD_REQUEST && reply.body == MALFORMED.as_bytes()
}

pub fn refusal(reason: NotAChallenge) -> Response {
    match reason {
        NotAChallenge::Malformed => text(StatusCode::BAD_REQUEST, MALFORMED),
        NotAChallenge::HeadTooLarge => text(
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            "http01-proxy: the request's head is too large\n",
        ),
        NotAChallenge::Path => {
            text(StatusCode::FORBIDDEN, "http01-proxy: only ACME challenges are served\n")
        }
        NotAChallenge::Host => path_check(&PathCheck::UnknownHost),
        NotAChallenge::Method => {
            let body = "http01-proxy: only GET and HEAD are served\n";
            text(StatusCode::METHOD_NOT_ALLOWED, body).with(ALLOW, "GET, HEAD")
        }
        NotAChallenge::Loop => {
            let body = "http01-proxy: this request was already forwarded once\n";
            with_hint(text(StatusCode::LOOP_DETECTED, body), Some(Hint::Loop.into()))
        }
    }
}

pub fn failure(failure: Failure, hint: Option<Hint>) -> Response {
    let status = match failure {
        Failure::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        Failure::Busy => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_GATEWAY,
    };
    let hint = hint.map(|hint| format!(" ({})", hint.explanation())).unwrap_or_default();
    text(status, format!("http01-proxy: {failure}{hint}\n"))
}

/// In place of a reply that is not passed on.
pub fn withheld(status: StatusCode, why: &str) -> Response {
    let body = format!("http01-proxy: the ingress answered {}, {why}\n", status.as_u16());
    text(StatusCode::BAD_GATEWAY, body)
}

/// A browser that opens the ingress's page must not run it under the API's name.
pub fn relayed(reply: Response) -> Response {
    reply
        .with(X_CONTENT_TYPE_OPTIONS, "nosniff")
        .with(CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'")
}

pub fn key_authorization(answer: String) -> Response {
    Response::new(StatusCode::OK, answer).with(CONTENT_TYPE, "text/plain")
}

pub fn path_check(answer: &PathCheck) -> Response {
    let (status, hint, body) = answer.to_response();
    with_hint(text(StatusCode::from_u16(status).expect("an answer has a real status"), body), hint)
}

fn text(status: StatusCode, body: impl Into<Vec<u8>>) -> Response {
    Response::new(status, body).with(CONTENT_TYPE, "text/plain; charset=utf-8")
}

fn with_hint(response: Response, hint: Option<&'static str>) -> Response {
    match hint {
        Some(hint) => response.with(HeaderName::from_static(HINT_HEADER), hint),
        None => response,
    }
}
