//! A request's head, as httparse reads it. That is the parser inside hyper.
//!
//! hyper's server is built for bodies and for many requests on a connection. We have neither, and
//! it would add 16 KiB to each connection.

use std::mem::MaybeUninit;

use httparse::{Header, Status};
use hyper::Uri;

pub const MAX_LENGTH: usize = 8 * 1024;
const MAX_HEADERS: usize = 100;

pub struct Head<'a> {
    pub method: &'a str,
    pub target: Uri,
    pub is_http_10: bool,
    headers: Vec<Header<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadHead {
    Malformed,
    TooLarge,
}

/// Whether the bytes after the first `seen` end a blank line that follows a line of text. Asking
/// this first spares parsing a head again for each byte that trickles in.
pub fn may_have_ended(bytes: &[u8], seen: usize) -> bool {
    (seen..bytes.len()).any(|last| {
        let text = without_line_end(&bytes[..=last]).and_then(without_line_end);
        text.and_then(<[u8]>::last).is_some_and(|&byte| byte != b'\n')
    })
}

fn without_line_end(bytes: &[u8]) -> Option<&[u8]> {
    bytes.strip_suffix(b"\r\n").or_else(|| bytes.strip_suffix(b"\n"))
}

impl<'a> Head<'a> {
    /// `None` means that more must be read.
    pub fn parse(bytes: &'a [u8]) -> Result<Option<Self>, BadHead> {
        let mut slots = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut []);
        match parsed.parse_with_uninit_headers(bytes, &mut slots) {
            Ok(Status::Complete(_)) => {}
            Ok(Status::Partial) if bytes.len() < MAX_LENGTH => return Ok(None),
            Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                return Err(BadHead::TooLarge);
            }
            Err(_) => return Err(BadHead::Malformed),
        }
        let head = Self {
            method: parsed.method.unwrap_or_default(),
            target: parsed.path.unwrap_or_default().parse().map_err(|_| BadHead::Malformed)?,
            is_http_10: parsed.version == Some(0),
            headers: parsed.headers.to_vec(),
        };
        if head.has_clear_length() { Ok(Some(head)) } else { Err(BadHead::Malformed) }
    }

    /// The value of each header with this name.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let named = self.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
        named.map(|header| header.value)
    }

    /// A body is never read, but one of unclear length must be refused (RFC 9112, section 6.3).
    fn has_clear_length(&self) -> bool {
        if let Some(codings) = self.values("transfer-encoding").last() {
            let last = codings.rsplit(|&byte| byte == b',').next().unwrap_or_default();
            return last.trim_ascii().eq_ignore_ascii_case(b"chunked") && !self.is_http_10;
        }
        let mut lengths = self.values("content-length").map(decimal);
        lengths.next().is_none_or(|first| first.is_some() && lengths.all(|other| other == first))
    }
}

fn decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_head_is_seen_wherever_the_packets_are_cut() {
        for text in ["GET / HTTP/1.1\r\nA: b\r\n\r\n", "\n\r\n\nGET / HTTP/1.1\nA: b\n\n"] {
            let bytes = text.as_bytes();
            for cut in 1..bytes.len() {
                assert!(!may_have_ended(&bytes[..cut], 0) && may_have_ended(bytes, cut), "{cut}");
                assert!(matches!(Head::parse(&bytes[..cut]), Ok(None)), "{cut}");
            }
        }
    }
}
