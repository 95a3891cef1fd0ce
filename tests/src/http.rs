//! An HTTP client that sends exactly the bytes it is given.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{IpAddr, SocketAddr, TcpStream},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use proxy_common::probe::CHALLENGE_PREFIX;
use socket2::{Domain, Socket, Type};

use crate::{Host, lan::API_NAME, solver};

/// How long validators wait.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// A GET after which the server closes.
pub fn request(host: &str, path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
}

pub fn challenge_request(token: &str) -> String {
    request(API_NAME, &format!("{CHALLENGE_PREFIX}{token}"))
}

/// Connects from the calling thread's host, optionally from a chosen address.
pub fn connect(from: Option<SocketAddr>, to: SocketAddr) -> Result<TcpStream> {
    connect_within(REPLY_TIMEOUT, from, to)
}

/// Like [`connect`], with another timeout for connecting and for each read.
pub fn connect_within(
    timeout: Duration,
    from: Option<SocketAddr>,
    to: SocketAddr,
) -> Result<TcpStream> {
    let socket = socket(from, to)?;
    socket.connect_timeout(&to.into(), timeout).with_context(|| format!("cannot reach {to}"))?;
    socket.set_read_timeout(Some(timeout))?;
    Ok(socket.into())
}

/// Sends the SYN and returns. The socket does not block, and a failure shows when it is used.
pub fn begin_connection(from: SocketAddr, to: SocketAddr) -> Result<Socket> {
    let socket = socket(Some(from), to)?;
    socket.set_nonblocking(true)?;
    let _in_progress = socket.connect(&to.into());
    Ok(socket)
}

fn socket(from: Option<SocketAddr>, to: SocketAddr) -> Result<Socket> {
    let socket = Socket::new(Domain::for_address(to), Type::STREAM, None)?;
    if let Some(from) = from {
        socket.set_reuse_address(true)?;
        if from.is_ipv6() {
            socket.set_freebind_v6(true)?;
        }
        socket.bind(&from.into())?;
    }
    Ok(socket)
}

/// Reads up to the blank line that ends a request's or a reply's head.
pub fn read_head(stream: &mut impl BufRead) -> Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(stream.read_line(&mut head)? > 0, "the connection closed after {head:?}");
    }
    Ok(head)
}

/// Sends `request` and reads one reply, whose body ends at its stated length or at the close.
pub fn exchange(mut stream: &TcpStream, request: &str) -> Result<Reply> {
    stream.write_all(request.as_bytes())?;
    let mut reader = BufReader::new(stream);
    let head = read_head(&mut reader)?;
    let mut slots = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Response::new(&mut slots);
    parsed.parse(head.as_bytes())?;
    let headers = parsed.headers.iter().map(|header| {
        (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into_owned())
    });
    let headers = headers.collect();
    let mut reply =
        Reply { status: parsed.code.context("no status")?, headers, body: String::new() };
    let length = reply.header("content-length").map_or(Ok(u64::MAX), str::parse)?;
    reader.take(length).read_to_string(&mut reply.body)?;
    Ok(reply)
}

/// One request on a new connection from `host`.
pub fn send(host: &Host, to: impl Into<SocketAddr>, request: &str) -> Result<Reply> {
    let to = to.into();
    host.enter(|| exchange(&connect(None, to)?, request))
}

/// Asks for `token` on `stream`, and demands the [`solver`]'s answer to it.
pub fn pass_challenge(stream: &TcpStream, token: &str) -> Result<()> {
    let reply = exchange(stream, &challenge_request(token))?;
    ensure!(reply.status == 200 && reply.body == solver::answer(token), "got {reply:?}");
    Ok(())
}

/// Does what a validator on `host` does.
pub fn validate(host: &Host, vip: IpAddr, token: &str) -> Result<()> {
    host.enter(|| pass_challenge(&connect(None, (vip, 80).into())?, token))
        .with_context(|| format!("the challenge from {} to {vip} failed", host.name))
}
