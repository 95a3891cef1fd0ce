//! Serves `/healthz`, `/readyz` and `/metrics`.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use hyper::{
    Response, StatusCode, header::CONTENT_TYPE, http::HeaderValue, server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    task::AbortHandle,
    time::{sleep, timeout},
};

use super::{metrics::Metrics, options::ListenAddress};

const MAX_CONNECTIONS: usize = 64;
const DEADLINE: Duration = Duration::from_secs(10);
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn bind(address: ListenAddress) -> io::Result<TcpListener> {
    let choices: Vec<SocketAddr> = match address {
        ListenAddress::At(address) => vec![address],
        // The first serves both families; the second is for hosts without IPv6.
        ListenAddress::Everywhere(port) => {
            vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()]
        }
    };
    TcpListener::bind(&*choices).await.map_err(|error| {
        io::Error::new(error.kind(), format!("cannot serve metrics on {}: {error}", choices[0]))
    })
}

pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>) {
    // Each connection evicts the one that came 64 before, so idle ones cannot shut out the kubelet.
    let mut recent: [Option<AbortHandle>; MAX_CONNECTIONS] = [const { None }; _];
    for slot in (0..MAX_CONNECTIONS).cycle() {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let task = tokio::spawn(timeout(DEADLINE, serve_connection(stream, metrics.clone())));
        if let Some(oldest) = recent[slot].replace(task.abort_handle()) {
            oldest.abort();
        }
    }
}

async fn serve_connection(stream: TcpStream, metrics: Arc<Metrics>) -> hyper::Result<()> {
    let service = service_fn(|request| {
        std::future::ready(Ok::<_, Infallible>(respond(request.uri().path(), &metrics)))
    });
    let mut server = http1::Builder::new();
    server.keep_alive(false).max_buf_size(16 * 1024);
    server.serve_connection(TokioIo::new(stream), service).await
}

fn respond(path: &str, metrics: &Metrics) -> Response<String> {
    let plain = |status, text: &str| (status, "text/plain", format!("{text}\n"));
    let (status, content_type, body) = match path {
        "/metrics" => (StatusCode::OK, OPENMETRICS, metrics.render()),
        "/healthz" => plain(StatusCode::OK, "ok"),
        "/readyz" if metrics.ready.get() == 1 => plain(StatusCode::OK, "ok"),
        "/readyz" => plain(StatusCode::SERVICE_UNAVAILABLE, "cannot read or write the lease"),
        _ => plain(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics"),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
