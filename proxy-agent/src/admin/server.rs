//! The admin routes, on a TCP port and on a Unix socket.

use std::{
    convert::Infallible,
    fs, io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    rc::Rc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::Full;
use hyper::{
    Method, Request, Response, StatusCode,
    body::Incoming,
    header::{CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use proxy_common::backoff::Backoff;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, UnixListener},
    task::spawn_local,
    time::{sleep, timeout},
};
use tracing::{info, warn};

use super::{metrics, status::Agent};

/// For each listener, so that a crowd on the port cannot fail a probe on the socket.
const MAX_OPEN: usize = 16;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {}", path.display())]
pub struct Error {
    path: PathBuf,
    source: io::Error,
}

#[derive(Clone, Copy, PartialEq)]
enum Caller {
    /// On the Unix socket, or on loopback.
    Local,
    /// Such as any pod, which is not shown who has called with which token.
    Remote,
}

/// Replaces a socket at `path`, as an agent cannot remove its own at exit. Any other file stays.
pub fn bind_socket(path: &Path) -> Result<UnixListener, Error> {
    if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket()) {
        let _ = fs::remove_file(path);
    }
    UnixListener::bind(path).map_err(|source| Error { path: path.to_owned(), source })
}

pub fn serve(agent: Agent, socket: Option<UnixListener>) {
    let agent = Rc::new(agent);
    if let Some(socket) = socket {
        let callers = stream::poll_fn(move |cx| {
            socket.poll_accept(cx).map_ok(|(stream, _)| stream).map(Some)
        });
        spawn_local(answer_all(agent.clone(), callers, |_| Some(Caller::Local)));
    }
    spawn_local(async move {
        let (listener, settings) = (bind_port(&agent).await, agent.settings.clone());
        let callers = stream::poll_fn(move |cx| {
            listener.poll_accept(cx).map_ok(|(stream, _)| stream).map(Some)
        });
        answer_all(agent, callers, |stream| {
            // A wildcard address takes in the VIPs, which face the internet.
            stream.local_addr().ok().filter(|local| !settings.is_vip(local.ip()))?;
            let is_local = stream.peer_addr().ok()?.ip().to_canonical().is_loopback();
            Some(if is_local { Caller::Local } else { Caller::Remote })
        })
        .await;
    });
}

/// An older agent keeps the port until it exits.
async fn bind_port(agent: &Agent) -> TcpListener {
    let address = agent.admin.admin_address;
    let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
    let mut bound = TcpListener::bind(address).await;
    if let Err(error) = &bound {
        warn!(%address, %error, "cannot listen for admin requests, and will keep trying");
    }
    loop {
        if let Ok(listener) = bound {
            info!(%address, "listening for admin requests");
            return listener;
        }
        sleep(backoff.next_delay()).await;
        bound = TcpListener::bind(address).await;
    }
}

async fn answer_all<S: AsyncRead + AsyncWrite + Unpin>(
    agent: Rc<Agent>,
    callers: impl Stream<Item = io::Result<S>>,
    admit: impl Fn(&S) -> Option<Caller>,
) {
    let answer = async |accepted: io::Result<S>| {
        let Ok(stream) = accepted else {
            // Out of descriptors, most likely: trying again at once would spin.
            return sleep(Duration::from_secs(1)).await;
        };
        let Some(caller) = admit(&stream) else { return };
        let service = service_fn(|request| {
            std::future::ready(Ok::<_, Infallible>(route(&agent, caller, &request).map(Full::new)))
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(8192)
            .header_read_timeout(None)
            .serve_connection(TokioIo::new(stream), service);
        let _ = timeout(CONNECTION_TIMEOUT, connection).await;
    };
    callers.for_each_concurrent(MAX_OPEN, &answer).await;
}

fn route(agent: &Agent, caller: Caller, request: &Request<Incoming>) -> Response<Bytes> {
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        return text(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD are served\n");
    }
    match request.uri().path() {
        "/healthz" => text(StatusCode::OK, "ok\n"),
        "/readyz" => match agent.data_path.missing() {
            None => text(StatusCode::OK, "ready\n"),
            Some(missing) => {
                text(StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {missing}\n"))
            }
        },
        "/metrics" => response(StatusCode::OK, metrics::CONTENT_TYPE, metrics::render(agent)),
        "/status" => {
            let mut status = agent.status();
            if caller == Caller::Remote {
                status.recent_challenges.clear();
            }
            let json =
                serde_json::to_string_pretty(&status).expect("the status has only text keys");
            response(StatusCode::OK, "application/json", json + "\n")
        }
        _ => {
            text(StatusCode::NOT_FOUND, "the routes are /healthz, /readyz, /metrics and /status\n")
        }
    }
}

fn text(status: StatusCode, body: impl Into<Bytes>) -> Response<Bytes> {
    response(status, "text/plain; charset=utf-8", body)
}

fn response(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}
