//! Accepts connections, keeps their deadlines, and drains them.

use std::{convert::Infallible, io, net::IpAddr, rc::Rc, time::Duration};

use http_body_util::Full;
use hyper::{
    Request, Version,
    body::{Body, Incoming},
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use rustix::io::Errno;
use socket2::Socket;
use tokio::{
    io::{Interest, unix::AsyncFd},
    task::{JoinSet, spawn_local, yield_now},
    time::{Instant, sleep, timeout},
};
use tracing::{Level, warn};

use super::{
    Proxy,
    connections::{Client, Turn},
    stream::Stream,
    tally::Refusal,
};
use crate::{listeners::Listeners, logging};

const MAX_HEAD: usize = 8 * 1024;
const SWEEP_EVERY: Duration = Duration::from_millis(100);
const POOL_FOR: Duration = Duration::from_secs(10);
/// Covers one lost packet in a handshake that began before the programs were detached.
const HANDSHAKES_END: Duration = Duration::from_millis(1500);
/// No validator waits longer.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);

/// The tasks that accept connections. Dropping it closes the listeners.
pub type Accepting = JoinSet<()>;

impl Proxy {
    #[expect(unsafe_code)]
    pub fn serve(self: Rc<Self>, listeners: Listeners) -> io::Result<Accepting> {
        let mut accepting = JoinSet::new();
        for (_, socket) in listeners.sockets {
            // SAFETY: the socket owns its descriptor.
            let listener = unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?;
            accepting.spawn_local(self.clone().accept(listener));
        }
        spawn_local(self.sweep());
        Ok(accepting)
    }

    pub async fn drain(&self, accepting: Accepting) {
        self.is_draining.set(true);
        sleep(HANDSHAKES_END).await;
        let emptied = async {
            loop {
                self.connections.borrow_mut().close_where(|client| client.is_at_rest.get());
                if self.open_connections() == 0 {
                    break;
                }
                sleep(SWEEP_EVERY).await;
            }
        };
        let _ = timeout(DRAIN_LIMIT, emptied).await;
        drop(accepting);
    }

    async fn accept(self: Rc<Self>, listener: AsyncFd<Socket>) {
        loop {
            let accepted =
                listener.async_io(Interest::READABLE, |socket| socket.accept4(libc::SOCK_NONBLOCK));
            let evicted = match accepted.await.map(|(socket, peer)| (socket, peer.as_socket())) {
                Ok((socket, peer)) => {
                    Vec::from_iter(peer.and_then(|peer| self.admit(socket, peer.ip())))
                }
                Err(error) => self.recover(&error).await,
            };
            for address in evicted {
                self.tally.borrow_mut().refused(address, Refusal::Evicted);
                // Its descriptor is closed when its task next runs.
                yield_now().await;
            }
        }
    }

    /// Starts to serve a connection, and says who was evicted for it.
    fn admit(self: &Rc<Self>, socket: Socket, address: IpAddr) -> Option<IpAddr> {
        let client = Rc::new(Client::new(address, Instant::now()));
        let mut connections = self.connections.borrow_mut();
        let evicted = connections.make_room(&client);
        connections.insert(client.clone(), |key| {
            let proxy = self.clone();
            let task = spawn_local(async move {
                proxy.converse(socket, &client).await;
                proxy.connections.borrow_mut().remove(key);
            });
            task.abort_handle()
        });
        self.opened.notify_one();
        evicted
    }

    /// After a failed accept, frees descriptors if that helps, or else pauses so as not to spin.
    async fn recover(&self, error: &io::Error) -> Vec<IpAddr> {
        if logging::admit(Level::WARN) {
            warn!(%error, "cannot accept a connection");
        }
        let evicted = match Errno::from_io_error(error) {
            Some(Errno::MFILE | Errno::NFILE) => self.connections.borrow_mut().halve(),
            _ => Vec::new(),
        };
        if evicted.is_empty() {
            sleep(SWEEP_EVERY).await;
        }
        evicted
    }

    async fn converse(&self, socket: Socket, client: &Client) {
        let service = service_fn(|request: Request<Incoming>| {
            client.wait_for(Turn::Ingress, Instant::now());
            let (is_last, version) = (is_last(&request), request.version());
            let verdict = super::challenge::classify(&request, &self.hosts);
            async move {
                let mut response = self.respond(client.address, verdict).await;
                *response.version_mut() = version;
                if is_last || self.is_draining.get() {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                    client.is_closing.set(true);
                }
                client.wait_for(Turn::Client, Instant::now());
                client.is_at_rest.set(true);
                Ok::<_, Infallible>(response.map(Full::new))
            }
        });
        let ended = http1::Builder::new()
            .max_buf_size(MAX_HEAD)
            .max_header_size(MAX_HEAD)
            .header_read_timeout(None)
            // A client may stop sending and still want its answer, as `nc` does.
            .half_close(true)
            .serve_connection(Stream::new(socket, client), service)
            .await;
        // hyper has answered these itself, with 431 and 400.
        let refusal = match ended {
            Err(error) if error.is_parse_too_large() => Refusal::HeadTooLarge,
            Err(error) if error.is_parse() => Refusal::Malformed,
            _ => return,
        };
        self.tally.borrow_mut().refused(client.address, refusal);
    }

    /// Closes overdue connections. Once the last has gone it stops, so an idle agent never wakes.
    async fn sweep(self: Rc<Self>) {
        loop {
            if self.open_connections() == 0
                && timeout(POOL_FOR, self.opened.notified()).await.is_err()
            {
                self.ingress.close_unused(Duration::ZERO);
                logging::report_left_out();
                self.opened.notified().await;
            }
            sleep(SWEEP_EVERY).await;
            self.ingress.close_unused(POOL_FOR);
            let now = Instant::now();
            self.connections.borrow_mut().close_where(|client| {
                let is_overdue = client.is_overdue(now);
                if is_overdue && !client.is_at_rest.get() {
                    self.tally.borrow_mut().refused(client.address, Refusal::HeadTooSlow);
                }
                is_overdue
            });
        }
    }
}

/// Whether the connection ends with this request. A body is never read, so nothing can follow one.
fn is_last(request: &Request<Incoming>) -> bool {
    request.version() == Version::HTTP_10
        || !request.body().is_end_stream()
        || request
            .headers()
            .get(CONNECTION)
            .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"close"))
}
