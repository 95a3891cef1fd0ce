//! One HTTP request on a new connection, bounded in time and size, with the way it failed.

use std::{io, pin::pin, time::Duration};

use bytes::Bytes;
use futures_util::future::{Either, select};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{
    Request, Response,
    client::conn::http1,
    header::{HOST, USER_AGENT},
    http::request::Builder,
};
use hyper_util::rt::TokioIo;
use proxy_common::{
    probe::{CHALLENGE_PREFIX, HINT_HEADER, PathCheck, TOKEN},
    settings::HostName,
};
use tokio::{
    net::{TcpStream, ToSocketAddrs},
    time::timeout,
};

/// Long enough for three SYNs, and for ARP to give up.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// What validators allow. An agent answers sooner, whatever the ingress does.
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BODY: usize = 64 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    #[error("the connection opened, but no HTTP reply came")]
    NoReply,
}

/// The request for the reserved token. A forward proxy needs the `origin` in its target.
pub fn path_check(origin: &str, host: &HostName) -> Builder {
    Request::get(format!("{origin}{CHALLENGE_PREFIX}{TOKEN}")).header(HOST, host.as_str())
}

/// `None` if something other than an agent replied to [`path_check`].
pub fn agents_answer(reply: &Response<Bytes>) -> Option<PathCheck> {
    let hint = reply.headers().get(HINT_HEADER).and_then(|hint| hint.to_str().ok());
    PathCheck::from_response(reply.status().as_u16(), hint, reply.body())
}

pub async fn send(
    to: impl ToSocketAddrs,
    request: Builder,
) -> Result<Response<Bytes>, RequestError> {
    let stream = timeout(CONNECT_TIMEOUT, TcpStream::connect(to)).await;
    let stream = stream.unwrap_or_else(|late| Err(late.into())).map_err(RequestError::Connect)?;
    let reply = timeout(REPLY_TIMEOUT, exchange(stream, request)).await;
    reply.ok().flatten().ok_or(RequestError::NoReply)
}

async fn exchange(stream: TcpStream, request: Builder) -> Option<Response<Bytes>> {
    let request = request.header(USER_AGENT, "proxy-operator").body(Empty::<Bytes>::new()).ok()?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.ok()?;
    let reply = pin!(async move {
        let (head, body) = sender.send_request(request).await.ok()?.into_parts();
        // An overlong or broken body is no agent's, and its status still says who answered.
        let body = Limited::new(body, MAX_BODY).collect().await;
        Some(Response::from_parts(head, body.map(|body| body.to_bytes()).unwrap_or_default()))
    });
    match select(reply, connection).await {
        Either::Left((reply, _)) => reply,
        Either::Right((_, reply)) => reply.await,
    }
}
