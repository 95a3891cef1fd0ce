//! One connection to the ingress. A reply is read whole, within limits, before any of it is relayed.

use std::{
    future::poll_fn,
    pin::pin,
    task::{Context, Waker},
};

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::{BodyExt, Empty};
use hyper::{
    Response,
    body::{Body, Incoming},
    client::conn::http1::{Builder, Connection, SendRequest},
    header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION},
};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::{challenge::Challenge, ingress::Failure};

const MAX_HEAD: usize = 16 * 1024;
const MAX_BODY: usize = 64 * 1024;

pub struct Upstream {
    sender: SendRequest<Empty<Bytes>>,
    /// Dropped when it ends, which fails whatever still waits on it.
    driver: Option<Connection<TokioIo<TcpStream>, Empty<Bytes>>>,
}

impl Upstream {
    pub async fn over(stream: TcpStream) -> Result<Self, Failure> {
        let (sender, driver) = Builder::new()
            .max_buf_size(MAX_HEAD)
            .writev(false)
            .handshake(TokioIo::new(stream))
            .await?;
        Ok(Self { sender, driver: Some(driver) })
    }

    pub fn is_reusable(&self) -> bool {
        self.sender.is_ready()
    }

    pub async fn ask(&mut self, challenge: &Challenge) -> Result<Response<Bytes>, Failure> {
        let sent = self.sender.send_request(challenge.request());
        let mut reply = pin!(async { relay(sent.await?, challenge).await });
        // The driver runs here. In a task of its own it would cost two hand-offs a request.
        poll_fn(|cx| {
            self.driver.take_if(|driver| driver.poll_unpin(cx).is_ready());
            // Only the driver moves the reply on, so the reply needs no wake-up of its own.
            reply.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        })
        .await
    }
}

/// The response for the client: the ingress's status, body, Content-Type and Location.
async fn relay(
    reply: Response<Incoming>,
    challenge: &Challenge,
) -> Result<Response<Bytes>, Failure> {
    let (head, mut frames) = reply.into_parts();
    if head.status.is_informational() {
        return Err(Failure::NotHttp);
    }
    let mut body = Vec::new();
    loop {
        if (body.len() as u64).saturating_add(frames.size_hint().lower()) > MAX_BODY as u64 {
            return Err(Failure::TooLarge);
        }
        let Some(frame) = frames.frame().await else { break };
        body.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    let mut response = Response::new(body.into());
    *response.status_mut() = head.status;
    let length = challenge.is_head().then_some(CONTENT_LENGTH);
    for name in [CONTENT_TYPE, LOCATION].into_iter().chain(length) {
        if let Some(value) = head.headers.get(&name) {
            response.headers_mut().insert(name, value.clone());
        }
    }
    Ok(response)
}

impl From<hyper::Error> for Failure {
    fn from(error: hyper::Error) -> Self {
        match error {
            _ if error.is_parse_too_large() => Self::TooLarge,
            _ if error.is_parse() => Self::NotHttp,
            _ => Self::Closed,
        }
    }
}
