//! Accepts connections, serves one request on each, keeps their deadlines, and drains them.
//!
//! The flood guard meters connections. With one request on each, it meters requests too.

use std::{
    cell::RefCell,
    io,
    net::{IpAddr, TcpStream},
    rc::Rc,
    time::{Duration, SystemTime},
};

use rustix::io::Errno;
use socket2::Socket;
use tokio::{
    io::{Interest, unix::AsyncFd},
    sync::Notify,
    task::{JoinSet, spawn_local, yield_now},
    time::{Instant, sleep, timeout},
};
use tracing::{Level, warn};

use super::{
    challenge::{Challenge, NotAChallenge},
    connections::{Connection, Connections, Phase},
    head::{self, Head},
    responder::Responder,
    response::Form,
    stream::Stream,
    tally::Refusal,
};
use crate::{listeners::Listeners, logging};

const SWEEP_INTERVAL: Duration = Duration::from_millis(100);
/// How long an unused connection to the ingress is kept.
const POOL_TIMEOUT: Duration = Duration::from_secs(10);
/// Covers one lost packet in a handshake that began before the programs were detached.
const HANDSHAKE_GRACE: Duration = Duration::from_millis(1500);
/// No validator waits longer.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Server {
    pub responder: Responder,
    connections: RefCell<Connections>,
    opened: Notify,
}

/// All that is kept of a request's head.
struct Request {
    filtered: Result<Challenge, NotAChallenge>,
    form: Form,
}

/// The tasks that accept connections. Dropping it closes the listeners.
pub type Accepting = JoinSet<()>;

impl Server {
    pub fn new(responder: Responder, cap_sources: bool) -> Self {
        let connections = Connections::new(cap_sources).into();
        Self { responder, connections, opened: Notify::new() }
    }

    pub fn open_connections(&self) -> usize {
        self.connections.borrow().len()
    }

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
        sleep(HANDSHAKE_GRACE).await;
        let emptied = async {
            while self.open_connections() > 0 {
                sleep(SWEEP_INTERVAL).await;
            }
        };
        let _ = timeout(DRAIN_TIMEOUT, emptied).await;
        drop(accepting);
    }

    async fn accept(self: Rc<Self>, listener: AsyncFd<Socket>) {
        let accept = |listener: &Socket| {
            let (socket, caller) = listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)?;
            Ok((socket.into(), caller.as_socket().ok_or(io::ErrorKind::InvalidData)?.ip()))
        };
        loop {
            let evicted = match listener.async_io(Interest::READABLE, accept).await {
                Ok((socket, caller)) => Vec::from_iter(self.admit(socket, caller)),
                Err(error) => self.recover(&error).await,
            };
            for caller in evicted {
                self.refuse(caller, Refusal::Evicted);
                // Its descriptor is closed when its task next runs.
                yield_now().await;
            }
        }
    }

    /// Starts to serve a connection, and says who was evicted for it.
    fn admit(self: &Rc<Self>, socket: TcpStream, caller: IpAddr) -> Option<IpAddr> {
        let connection = Rc::new(Connection::new(caller));
        let mut connections = self.connections.borrow_mut();
        let evicted = connections.make_room(&connection);
        connections.insert(connection.clone(), |key| {
            let (server, mut stream) = (self.clone(), Stream::new(socket));
            let task = spawn_local(async move {
                // A caller that has gone away needs no answer, and is nothing to report.
                let _ = server.answer(&mut stream, &connection).await;
                stream.close().await;
                server.connections.borrow_mut().remove(key);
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
            sleep(SWEEP_INTERVAL).await;
        }
        evicted
    }

    /// Reads one request, and writes its response.
    async fn answer(&self, stream: &mut Stream, connection: &Connection) -> io::Result<()> {
        let Request { filtered, form } = self.read_request(stream).await?;
        connection.enter(Phase::Forwarding);
        let response = self.responder.respond(connection.caller, filtered).await;
        let bytes = response.into_bytes(form, SystemTime::now());
        if let Some(caller) = self.connections.borrow_mut().make_room_for_response(bytes.len()) {
            self.refuse(caller, Refusal::Evicted);
        }
        connection.enter(Phase::Responding(bytes.len()));
        stream.write_all(&bytes).await
    }

    async fn read_request(&self, stream: &mut Stream) -> io::Result<Request> {
        let mut input = Vec::new();
        loop {
            let seen = input.len();
            stream.read(&mut input, head::MAX_LENGTH).await?;
            // The first bytes are always parsed, so that what is not HTTP is refused at once.
            if seen > 0 && input.len() < head::MAX_LENGTH && !head::may_have_ended(&input, seen) {
                continue;
            }
            let Some(parsed) = Head::parse(&input).transpose() else { continue };
            return Ok(match parsed {
                Ok(head) => Request {
                    filtered: self.responder.filter(&head),
                    form: Form { is_http_10: head.is_http_10, is_head: head.method == "HEAD" },
                },
                Err(bad) => Request {
                    filtered: Err(bad.into()),
                    form: Form { is_http_10: false, is_head: input.starts_with(b"HEAD ") },
                },
            });
        }
    }

    fn refuse(&self, caller: IpAddr, refusal: Refusal) {
        self.responder.tally.borrow_mut().refused(caller, refusal);
    }

    /// Closes overdue connections. Once the last has gone it stops, so an idle agent never wakes.
    async fn sweep(self: Rc<Self>) {
        let ingress = &self.responder.ingress;
        loop {
            if self.open_connections() == 0
                && timeout(POOL_TIMEOUT, self.opened.notified()).await.is_err()
            {
                ingress.close_unused(Duration::ZERO);
                logging::report_left_out();
                self.opened.notified().await;
            }
            sleep(SWEEP_INTERVAL).await;
            ingress.close_unused(POOL_TIMEOUT);
            let now = Instant::now();
            self.connections.borrow_mut().close_where(|connection| {
                let is_overdue = connection.is_overdue(now);
                if is_overdue && connection.phase() == Phase::Reading {
                    self.refuse(connection.caller, Refusal::HeadTooSlow);
                }
                is_overdue
            });
        }
    }
}
