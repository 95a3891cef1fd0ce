//! The responses that callers get. Those that the agent writes name no address, host or version.

use bytes::Bytes;
use hyper::{
    Response, StatusCode,
    header::{
        ALLOW, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderName, HeaderValue,
        X_CONTENT_TYPE_OPTIONS,
    },
};
use proxy_common::probe::{HINT_HEADER, Hint, PathCheck};

use super::{challenge::NotAChallenge, ingress::Failure};

pub fn refusal(reason: NotAChallenge) -> Response<Bytes> {
    match reason {
        NotAChallenge::Malformed => {
            text(StatusCode::BAD_REQUEST, "http01-proxy: the request is malformed\n")
        }
        NotAChallenge::Path => {
            text(StatusCode::FORBIDDEN, "http01-proxy: only ACME challenges are served\n")
        }
        NotAChallenge::Host => path_check(&PathCheck::UnknownHost),
        NotAChallenge::Method => {
            let body = "http01-proxy: only GET and HEAD are served\n";
            with(text(StatusCode::METHOD_NOT_ALLOWED, body), ALLOW, "GET, HEAD")
        }
        NotAChallenge::Loop => {
            let body = "http01-proxy: this request was already forwarded once\n";
            with_hint(text(StatusCode::LOOP_DETECTED, body), Some(Hint::Loop.into()))
        }
    }
}

pub fn failure(failure: Failure, hint: Option<Hint>) -> Response<Bytes> {
    let status = match failure {
        Failure::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        Failure::Busy => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_GATEWAY,
    };
    let hint = hint.map(|hint| format!(" ({})", hint.explanation())).unwrap_or_default();
    text(status, format!("http01-proxy: {failure}{hint}\n"))
}

/// A browser that opens the ingress's page must not run it under the API's name.
pub fn relayed(reply: Response<Bytes>) -> Response<Bytes> {
    let reply = with(reply, X_CONTENT_TYPE_OPTIONS, "nosniff");
    with(reply, CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'")
}

pub fn key_authorization(answer: String) -> Response<Bytes> {
    with(Response::new(answer.into()), CONTENT_TYPE, "text/plain")
}

pub fn path_check(answer: &PathCheck) -> Response<Bytes> {
    let (status, hint, body) = answer.to_response();
    with_hint(text(StatusCode::from_u16(status).expect("an answer has a real status"), body), hint)
}

pub fn text(status: StatusCode, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    with(response, CONTENT_TYPE, "text/plain; charset=utf-8")
}

fn with_hint(response: Response<Bytes>, hint: Option<&'static str>) -> Response<Bytes> {
    match hint {
        Some(hint) => with(response, HeaderName::from_static(HINT_HEADER), hint),
        None => response,
    }
}

fn with(mut response: Response<Bytes>, name: HeaderName, value: &'static str) -> Response<Bytes> {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}
