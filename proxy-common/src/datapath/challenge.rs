//! Recognises a challenge in the plain form that validators send, and writes the account's response.
//!
//! The plain form is a GET in HTTP/1.1 with one Host, no body and no Via, in printable ASCII. The
//! agent's filter accepts all of it. Whatever is in doubt here is left for that filter to judge.

/// With a TCP header it fills 512 bytes. It has no room for the 101 headers that the agent refuses.
pub const MAX_REQUEST: usize = 492;
/// The longest that any CA is known to use.
pub const MAX_TOKEN: usize = 64;
pub const THUMBPRINT_LENGTH: usize = 43;

/// Room for the longest response, which fits in the smallest segment that any host accepts.
pub type Response = [u8; 208];
/// A Host header's value, in lower case and padded with zeros.
pub type HostKey = [u8; 264];

const START: &[u8] = b"GET /.well-known/acme-challenge/";
const VERSION: &[u8] = b"HTTP/1.1\r";
/// The agent's own, without the date.
const RESPONSE_START: [u8; 78] =
    *b"HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nconnection: close\r\ncontent-length: ";

/// Whether `byte` is in the alphabet of tokens and thumbprints.
#[inline(always)]
pub const fn is_base64url(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_'
}

/// The keys under which [`Matcher::host`] can give `name`, which is in lower case.
pub fn host_keys(name: &str) -> [HostKey; 4] {
    ["", ".", ":80", ".:80"].map(|ending| {
        let mut key = [0; _];
        key.iter_mut()
            .zip(name.bytes().chain(ending.bytes()))
            .for_each(|(slot, byte)| *slot = byte);
        key
    })
}

/// The part of the request that the next byte belongs to.
#[repr(u8)]
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Start,
    Token,
    Version,
    LineFeed,
    Name,
    Host,
    Value,
    LastLineFeed,
    End,
    Refused,
}

/// Takes a request one byte at a time. The verifier then checks one step, where it would have to
/// follow every way through a parser's loops.
#[repr(C, align(8))]
pub struct Matcher {
    host: HostKey,
    token: [u8; MAX_TOKEN],
    /// The start of the current header's name, in lower case.
    name: [u8; 8],
    /// How many bytes of the current part have been seen.
    seen: usize,
    token_length: u8,
    has_host: bool,
    part: Part,
}

impl Matcher {
    pub const NEW: Self = Self {
        host: [0; _],
        token: [0; _],
        name: [0; _],
        seen: 0,
        token_length: 0,
        has_host: false,
        part: Part::Start,
    };

    /// A matcher that has seen `request`, if that is one plain challenge and nothing more.
    pub fn matching(request: &[u8]) -> Option<Self> {
        let mut matcher = Self::NEW;
        let is_plain =
            request.len() <= MAX_REQUEST && request.iter().all(|&byte| matcher.push(byte));
        (is_plain && matcher.is_whole()).then_some(matcher)
    }

    /// Says whether the request can still be plain. The caller keeps it within [`MAX_REQUEST`].
    #[inline(always)]
    pub fn push(&mut self, byte: u8) -> bool {
        let next = self.step(byte).unwrap_or(Part::Refused);
        self.seen = if next == self.part { self.seen + 1 } else { 0 };
        self.part = next;
        next != Part::Refused
    }

    #[inline(always)]
    fn step(&mut self, byte: u8) -> Option<Part> {
        let (part, at) = (self.part, self.seen);
        let literal = |text: &[u8], next| {
            (byte == *text.get(at)?).then_some(if at + 1 == text.len() { next } else { part })
        };
        match (part, at, byte) {
            (Part::Start, ..) => return literal(START, Part::Token),
            (Part::Token, 1.., b' ') => {
                self.token_length = at as u8;
                return Some(Part::Version);
            }
            (Part::Token, ..) if is_base64url(byte) => *self.token.get_mut(at)? = byte,
            (Part::Version, ..) => return literal(VERSION, Part::LineFeed),
            (Part::LineFeed, _, b'\n') => {
                self.name = [0; _];
                return Some(Part::Name);
            }
            (Part::Name, 0, b'\r') => return Some(Part::LastLineFeed),
            (Part::Name, 1.., b':') => return self.value_part(),
            (Part::Name, ..) if is_base64url(byte) => {
                if let Some(slot) = self.name.get_mut(at) {
                    *slot = byte.to_ascii_lowercase();
                }
            }
            (Part::Host | Part::Value, 0, b' ') | (Part::Value, 1.., b' '..=b'~') => {}
            (Part::Host, 1.., b'!'..=b'~') => {
                *self.host.get_mut(at - 1)? = byte.to_ascii_lowercase()
            }
            (Part::Host | Part::Value, 1.., b'\r') => return Some(Part::LineFeed),
            (Part::LastLineFeed, _, b'\n') => return Some(Part::End),
            _ => return None,
        }
        Some(part)
    }

    #[inline(always)]
    fn value_part(&mut self) -> Option<Part> {
        match &self.name {
            b"host\0\0\0\0" => {
                (!core::mem::replace(&mut self.has_host, true)).then_some(Part::Host)
            }
            // A loop, or a body by Content-Length or Transfer-Encoding.
            b"via\0\0\0\0\0" | b"content-" | b"transfer" => None,
            _ => Some(Part::Value),
        }
    }

    #[inline(always)]
    pub fn is_whole(&self) -> bool {
        self.part == Part::End && self.has_host
    }

    /// It is for the caller to find this among the [`host_keys`] of the names that it serves.
    #[inline(always)]
    pub fn host(&self) -> &HostKey {
        &self.host
    }

    /// Writes the response to a whole request, followed by zeros, and gives its length.
    #[inline(always)]
    pub fn respond(
        &self,
        thumbprint: &[u8; THUMBPRINT_LENGTH],
        response: &mut Response,
    ) -> Option<usize> {
        let token_length = usize::from(self.token_length).min(MAX_TOKEN);
        let body_length = token_length + 1 + THUMBPRINT_LENGTH;
        let digit = |unit: usize| b'0' + (body_length / unit % 10) as u8;
        *response = [0; _];
        // The verifier wants copies of a fixed size, so a short part is overwritten by the next.
        let at = put(response, 0, &RESPONSE_START)?;
        put(response, at, b"1")?;
        // `black_box` keeps this a division. As a comparison, it sends the verifier of Linux 6.1
        // down a branch that cannot be taken, where it loses its bounds.
        let at = at + core::hint::black_box(body_length) / 100 % 2;
        let at = put(response, at, &[digit(10), digit(1), b'\r', b'\n', b'\r', b'\n'])?;
        put(response, at, &self.token)?;
        let at = put(response, at + token_length, b".")?;
        put(response, at, thumbprint)
    }
}

/// Gives the place after the part.
#[inline(always)]
fn put<const N: usize>(response: &mut Response, at: usize, part: &[u8; N]) -> Option<usize> {
    *response.get_mut(at..)?.first_chunk_mut()? = *part;
    Some(at + N)
}
