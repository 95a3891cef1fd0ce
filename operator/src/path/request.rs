//! One HTTP request on a new connection, bounded in time and size, with the way it failed.

use std::{io, pin::pin, time::Duration};

use bytes::Bytes;
use futures_util::future::{Either, select};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{client::conn::http1, header::USER_AGENT, http::request::Builder};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpStream, ToSocketAddrs},
    time::timeout,
};

/// Long enough for three SYNs, and for ARP to give up.
const CONNECT: Duration = Duration::from_secs(4);
/// What validators allow. An agent answers sooner, whatever the ingress does.
const REPLY: Duration = Duration::from_secs(10);
const MAX_BODY: usize = 64 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    #[error("the connection opened, but no HTTP reply came")]
    NoReply,
}

pub async fn send(to: impl ToSocketAddrs, request: Builder) -> Result<(u16, Bytes), Failure> {
    let stream = timeout(CONNECT, TcpStream::connect(to)).await;
    let stream = stream.unwrap_or_else(|late| Err(late.into())).map_err(Failure::Connect)?;
    timeout(REPLY, exchange(stream, request)).await.ok().flatten().ok_or(Failure::NoReply)
}

async fn exchange(stream: TcpStream, request: Builder) -> Option<(u16, Bytes)> {
    let request = request.header(USER_AGENT, "proxy-operator").body(Empty::<Bytes>::new()).ok()?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.ok()?;
    let reply = pin!(async move {
        let response = sender.send_request(request).await.ok()?;
        let status = response.status().as_u16();
        // An overlong or broken body is no agent's, and its status still says who answered.
        let body = Limited::new(response.into_body(), MAX_BODY).collect().await;
        Some((status, body.map(|body| body.to_bytes()).unwrap_or_default()))
    });
    match select(reply, connection).await {
        Either::Left((reply, _)) => reply,
        Either::Right((_, reply)) => reply.await,
    }
}
