//! One connection to the ingress, read by hyper's client. A reply is whole before it is relayed.

use std::{cell::Cell, error::Error as _, io, rc::Rc};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::{
    StatusCode,
    body::{Body, Incoming},
    client::conn::http1::{Builder, SendRequest},
    header::{CONTENT_TYPE, HeaderValue, LOCATION},
};
use hyper_util::rt::TokioIo;
use proxy_common::probe::{HINT_HEADER, Hint};
use tokio::{
    net::TcpStream,
    sync::OwnedSemaphorePermit,
    task::{AbortHandle, spawn_local},
};

use super::{
    failure::Failure,
    metered::{MAX_RECEIVED, Metered},
};
use crate::proxy::{challenge::Challenge, response::Response};

const MAX_HEADERS: usize = 64;
const MAX_HEAD: usize = 16 * 1024;
const MAX_BODY: usize = 64 * 1024;

pub struct Upstream {
    sender: SendRequest<Empty<Bytes>>,
    /// The task in which hyper reads and writes. It holds the socket and the pool's permit.
    connection: AbortHandle,
    received: Rc<Cell<usize>>,
}

impl Upstream {
    pub async fn new(stream: TcpStream, permit: OwnedSemaphorePermit) -> Result<Self, Failure> {
        let received = Rc::new(Cell::new(0));
        let (sender, connection) = Builder::new()
            .title_case_headers(true)
            .max_headers(MAX_HEADERS)
            .max_buf_size(MAX_HEAD)
            .handshake(TokioIo::new(Metered { stream, received: received.clone() }))
            .await
            .map_err(|_| Failure::NoReply)?;
        let task = spawn_local(async move {
            // Its errors reach the request as well.
            let _ = connection.await;
            drop(permit);
        });
        Ok(Self { sender, connection: task.abort_handle(), received })
    }

    /// Also true once the ingress has spoken out of turn, as with a 408.
    pub fn has_closed(&self) -> bool {
        self.sender.is_closed()
    }

    /// Gives the ingress's status, body, Content-Type and Location, and nothing else of its reply.
    pub async fn send(&mut self, challenge: &Challenge) -> Result<Response, Failure> {
        let Self { sender, received, .. } = self;
        received.set(0);
        let explain = |error| failure(&error, received.get());
        sender.ready().await.map_err(explain)?;
        let response = sender.send_request(challenge.to_request()).await.map_err(explain)?;
        let (head, body) = response.into_parts();
        let hint = head.headers.get(HINT_HEADER);
        if head.status == StatusCode::LOOP_DETECTED
            && hint.is_some_and(|hint| hint == <&str>::from(Hint::Loop))
        {
            return Err(Failure::Loop);
        }
        // hyper skips every other 1xx, but hands over a 101, which nobody asked for.
        if head.status.is_informational() {
            return Err(Failure::NotHttp);
        }
        let mut reply = Response::new(head.status, read_body(body, explain).await?);
        for name in [CONTENT_TYPE, LOCATION] {
            // A copy, because a clone would keep hyper's whole read buffer alive.
            let copy = |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).ok();
            if let Some(value) = head.headers.get(&name).and_then(copy) {
                reply.headers.push((name, value));
            }
        }
        Ok(reply)
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

/// Copies each chunk as it comes. Keeping them would cost some 40 bytes for a chunk of one.
async fn read_body(
    mut body: Incoming,
    explain: impl Fn(hyper::Error) -> Failure,
) -> Result<Vec<u8>, Failure> {
    let mut whole = Vec::new();
    loop {
        if whole.len() as u64 + body.size_hint().lower() > MAX_BODY as u64 {
            return Err(Failure::TooLarge);
        }
        let Some(frame) = body.frame().await else { return Ok(whole) };
        whole.extend_from_slice(&frame.map_err(&explain)?.into_data().unwrap_or_default());
    }
}

fn failure(error: &hyper::Error, received: usize) -> Failure {
    use io::ErrorKind::{InvalidData, InvalidInput};
    // hyper reports a badly framed chunk as an I/O error of one of these kinds.
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    let is_bad_chunk =
        cause.is_some_and(|cause| matches!(cause.kind(), InvalidData | InvalidInput));
    match received {
        0 => Failure::NoReply,
        _ if received > MAX_RECEIVED || error.is_parse_too_large() => Failure::TooLarge,
        _ if error.is_parse() || is_bad_chunk => Failure::NotHttp,
        _ => Failure::CutShort,
    }
}
