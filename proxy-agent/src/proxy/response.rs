//! A whole response, which is the last thing on its connection, and its bytes on the wire.

use std::{io::Write, time::SystemTime};

use httpdate::HttpDate;
use hyper::{
    StatusCode,
    header::{HeaderName, HeaderValue},
};

pub struct Response {
    pub status: StatusCode,
    /// These types cannot hold a line break, so the ingress's values cannot add a header.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub body: Vec<u8>,
}

/// What a request decides about the form of its response.
#[derive(Clone, Copy)]
pub struct Form {
    pub is_http_10: bool,
    pub is_head: bool,
}

impl Response {
    pub fn new(status: StatusCode, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub fn with(mut self, name: HeaderName, value: &'static str) -> Self {
        self.headers.push((name, HeaderValue::from_static(value)));
        self
    }

    pub fn into_bytes(self, form: Form, now: SystemTime) -> Vec<u8> {
        let Self { status, headers, body } = self;
        let mut bytes = Vec::with_capacity(256 + body.len());
        let mut add = |parts: &[&[u8]]| parts.iter().for_each(|part| bytes.extend_from_slice(part));
        let version = if form.is_http_10 { b"HTTP/1.0 " } else { b"HTTP/1.1 " };
        let reason = status.canonical_reason().unwrap_or_default();
        add(&[version, status.as_str().as_bytes(), b" ", reason.as_bytes(), b"\r\n"]);
        for (name, value) in &headers {
            add(&[name.as_ref(), b": ", value.as_bytes(), b"\r\n"]);
        }
        add(&[b"connection: close\r\n"]);
        let is_bodiless = matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        if !is_bodiless {
            // Writing to a Vec cannot fail.
            let _ = write!(bytes, "content-length: {}\r\n", body.len());
        }
        let _ = write!(bytes, "date: {}\r\n\r\n", HttpDate::from(now));
        if !form.is_head {
            bytes.extend_from_slice(&body);
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_length_and_the_body_are_sent_only_where_http_allows() {
        let get = Form { is_head: false, is_http_10: false };
        let head = Form { is_head: true, is_http_10: true };
        for (status, body, form, expected) in [
            (200, "ok", get, "HTTP/1.1 200 OK|…|content-length: 2|date||ok"),
            (200, "ok", head, "HTTP/1.0 200 OK|…|content-length: 2|date||"),
            (299, "", get, "HTTP/1.1 299 |…|content-length: 0|date||"),
            (204, "", get, "HTTP/1.1 204 No Content|…|date||"),
            (204, "", head, "HTTP/1.0 204 No Content|…|date||"),
            (304, "", get, "HTTP/1.1 304 Not Modified|…|date||"),
        ] {
            let response = Response::new(StatusCode::from_u16(status).unwrap(), body);
            let response = response.with(hyper::header::ALLOW, "GET");
            let expected = expected
                .replace('…', "allow: GET|connection: close")
                .replace("date", "date: Thu, 01 Jan 1970 00:00:00 GMT")
                .replace('|', "\r\n");
            assert_eq!(response.into_bytes(form, SystemTime::UNIX_EPOCH), expected.as_bytes());
        }
    }
}
