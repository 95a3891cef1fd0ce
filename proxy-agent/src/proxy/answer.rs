//! The responses that the agent writes itself. None names an address, a host or a version.

use bytes::Bytes;
use hyper::{
    Response, StatusCode,
    header::{ALLOW, CONTENT_TYPE, HeaderValue},
};
use proxy_common::probe::Answer;

use super::{challenge::NotAChallenge, ingress::Failure};

pub fn refusal(reason: NotAChallenge) -> Response<Bytes> {
    match reason {
        NotAChallenge::Malformed => {
            text(StatusCode::BAD_REQUEST, "http01-proxy: the request is malformed\n")
        }
        NotAChallenge::Path => {
            text(StatusCode::FORBIDDEN, "http01-proxy: only ACME challenges are served\n")
        }
        NotAChallenge::Host => fixed(Answer::UnknownHost),
        NotAChallenge::Method => {
            let mut response = text(
                StatusCode::METHOD_NOT_ALLOWED,
                "http01-proxy: only GET and HEAD are served\n",
            );
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            response
        }
    }
}

pub fn failure(failure: Failure) -> Response<Bytes> {
    let status = match failure {
        Failure::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        Failure::Busy => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_GATEWAY,
    };
    text(status, format!("http01-proxy: {failure}\n"))
}

pub fn path_check(result: Result<StatusCode, Failure>) -> Response<Bytes> {
    fixed(if result.is_ok() { Answer::Passed } else { Answer::IngressDown })
}

fn fixed(answer: Answer) -> Response<Bytes> {
    text(StatusCode::from_u16(answer.status()).expect("an answer has a real status"), answer.body())
}

pub fn text(status: StatusCode, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
