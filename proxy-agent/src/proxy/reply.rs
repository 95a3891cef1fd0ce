//! Turns the ingress's bytes into the response for the client, within limits.
//!
//! httparse reads the syntax, and this finds where the body ends (RFC 9112, section 6.3). hyper's
//! client would do both, but its channels, which are for streaming, cost more than the rest of a request.

use bytes::Bytes;
use httparse::{EMPTY_HEADER, Header, Status};
use hyper::{
    Response, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, LOCATION},
};

const MAX_HEADERS: usize = 64;
const MAX_HEAD: usize = 16 * 1024;
const MAX_BODY: usize = 64 * 1024;
/// With interim replies, the sizes of chunks, and trailers.
const MAX_IN_ALL: usize = 2 * MAX_BODY;

pub struct Reply {
    /// The ingress's status, body, Content-Type and Location.
    pub response: Response<Bytes>,
    /// The connection cannot carry another.
    pub is_last: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum BadReply {
    #[error("the ingress closed the connection before the end of its reply")]
    CutShort,
    #[error("the ingress's reply is not HTTP")]
    NotHttp,
    #[error("the ingress's reply is too large")]
    TooLarge,
}
use BadReply::{CutShort, NotHttp, TooLarge};

/// `None` while more bytes are needed.
type Parsed<T> = Result<Option<T>, BadReply>;

/// `bytes` is all that has come since the request, and `has_ended` says that no more will.
pub fn parse(bytes: &[u8], is_head: bool, has_ended: bool) -> Parsed<Reply> {
    match parse_final(bytes, is_head, has_ended)? {
        None if has_ended => Err(CutShort),
        None if bytes.len() > MAX_IN_ALL => Err(TooLarge),
        parsed => Ok(parsed),
    }
}

fn parse_final(mut bytes: &[u8], is_head: bool, has_ended: bool) -> Parsed<Reply> {
    let mut slots = [EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Response::new(&mut slots);
    let status = loop {
        match head.parse(&bytes[..bytes.len().min(MAX_HEAD)])? {
            Status::Complete(length) => bytes = &bytes[length..],
            Status::Partial if bytes.len() < MAX_HEAD => return Ok(None),
            Status::Partial => return Err(TooLarge),
        }
        match head.code.map(StatusCode::from_u16) {
            Some(Ok(status)) if !status.is_informational() => break status,
            Some(Ok(StatusCode::CONTINUE | StatusCode::PROCESSING | StatusCode::EARLY_HINTS)) => {
                head = httparse::Response::new(&mut slots)
            }
            _ => return Err(NotHttp),
        }
    };
    let length = only(head.headers, "content-length")?.map(decimal).transpose()?;
    let body = match (only(head.headers, "transfer-encoding")?, length) {
        _ if is_head || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) => {
            Some((Bytes::new(), bytes))
        }
        (Some(coding), None) if coding.eq_ignore_ascii_case(b"chunked") => chunks(bytes)?,
        (Some(_), _) => return Err(NotHttp),
        (None, _) if length.unwrap_or(bytes.len()) > MAX_BODY => return Err(TooLarge),
        (None, _) => length
            .or(has_ended.then_some(bytes.len()))
            .and_then(|length| bytes.split_at_checked(length))
            .map(|(body, rest)| (Bytes::copy_from_slice(body), rest)),
    };
    let Some((body, rest)) = body else { return Ok(None) };

    let mut response = Response::new(body);
    *response.status_mut() = status;
    for name in [CONTENT_TYPE, LOCATION].into_iter().chain(is_head.then_some(CONTENT_LENGTH)) {
        let found = values(head.headers, name.as_str()).next();
        if let Some(value) = found {
            response
                .headers_mut()
                .insert(name, HeaderValue::from_bytes(value).map_err(|_| NotHttp)?);
        }
    }
    let mut options =
        values(head.headers, "connection").flat_map(|list| list.split(|&byte| byte == b','));
    let closes = head.version != Some(1)
        || options.any(|option| option.trim_ascii().eq_ignore_ascii_case(b"close"));
    // Bytes past the end would be taken for the start of the next reply.
    Ok(Some(Reply { response, is_last: closes || has_ended || !rest.is_empty() }))
}

/// A chunked body, and what follows its trailers.
fn chunks(mut bytes: &[u8]) -> Parsed<(Bytes, &[u8])> {
    let mut body = Vec::new();
    loop {
        let Status::Complete((start, size)) =
            httparse::parse_chunk_size(bytes).map_err(|_| NotHttp)?
        else {
            return Ok(None);
        };
        if size > (MAX_BODY - body.len()) as u64 {
            return Err(TooLarge);
        }
        bytes = &bytes[start..];
        if size == 0 {
            let Status::Complete((end, _)) =
                httparse::parse_headers(bytes, &mut [EMPTY_HEADER; MAX_HEADERS])?
            else {
                return Ok(None);
            };
            return Ok(Some((body.into(), &bytes[end..])));
        }
        let Some((chunk, rest)) = bytes.split_at_checked(size as usize + 2) else {
            return Ok(None);
        };
        body.extend_from_slice(chunk.strip_suffix(b"\r\n").ok_or(NotHttp)?);
        bytes = rest;
    }
}

fn values<'a>(headers: &[Header<'a>], name: &str) -> impl Iterator<Item = &'a [u8]> {
    headers
        .iter()
        .filter(|header| header.name.eq_ignore_ascii_case(name))
        .map(|header| header.value)
}

/// Two headers that each say where the body ends cannot both be believed.
fn only<'a>(headers: &[Header<'a>], name: &str) -> Parsed<&'a [u8]> {
    let mut values = values(headers, name);
    let first = values.next();
    if values.next().is_some() { Err(NotHttp) } else { Ok(first) }
}

fn decimal(digits: &[u8]) -> Result<usize, BadReply> {
    let text = str::from_utf8(digits).ok().filter(|text| !text.starts_with('+'));
    text.and_then(|text| text.parse().ok()).ok_or(NotHttp)
}

impl From<httparse::Error> for BadReply {
    fn from(error: httparse::Error) -> Self {
        if error == httparse::Error::TooManyHeaders { TooLarge } else { NotHttp }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` ends a line.
    fn read(text: &str, has_ended: bool) -> Parsed<(Bytes, bool)> {
        let reply = parse(text.replace('|', "\r\n").as_bytes(), false, has_ended)?;
        Ok(reply.map(|reply| (reply.response.into_body(), reply.is_last)))
    }

    #[test]
    fn a_reply_is_whole_at_its_last_byte_and_not_before() {
        for (text, body, is_last) in [
            ("HTTP/1.1 200 OK|CONTENT-LENGTH: 2 ||ok", "ok", false),
            ("HTTP/1.1 200 OK|Transfer-Encoding: Chunked||1;a=b|o|1|k|0|Trailer: c||", "ok", false),
            (
                "HTTP/1.1 103 Early Hints|Link: a||HTTP/1.1 200 OK|Content-Length: 2||ok",
                "ok",
                false,
            ),
            ("HTTP/1.1 204 No Content||", "", false),
            ("HTTP/1.1 200 OK|Connection: TE, Close|Content-Length: 2||ok", "ok", true),
            ("HTTP/1.0 200 OK|Content-Length: 2||ok", "ok", true),
        ] {
            assert_eq!(read(text, false), Ok(Some((body.into(), is_last))), "{text}");
            assert_eq!(read(&format!("{text}x"), false), Ok(Some((body.into(), true))), "{text}");
            for start in (0..text.len()).map(|length| &text[..length]) {
                assert_eq!(
                    (read(start, false), read(start, true)),
                    (Ok(None), Err(CutShort)),
                    "{start}"
                );
            }
        }
    }

    #[test]
    fn a_reply_whose_end_is_doubtful_or_too_far_is_refused_at_once() {
        for (rest, error) in [
            ("200 OK|Content-Length: 1|Content-Length: 2||", NotHttp),
            ("200 OK|Content-Length: 1|Transfer-Encoding: chunked||", NotHttp),
            ("200 OK|Content-Length: +1||", NotHttp),
            ("200 OK|Transfer-Encoding: gzip||", NotHttp),
            ("200 OK|Transfer-Encoding: chunked||1|ok|", NotHttp),
            ("101 Switching Protocols||", NotHttp),
            ("200 OK|Content-Length: 65537||", TooLarge),
            ("200 OK|Transfer-Encoding: chunked||1|x|10000|", TooLarge),
            (&"100 Continue||HTTP/1.1 ".repeat(6000), TooLarge),
        ] {
            assert_eq!(read(&format!("HTTP/1.1 {rest}"), false), Err(error), "{rest:.60}");
        }
    }
}
