//! A client's socket, made cheap for what validators do: one request, one response, close.
//!
//! Such a connection never blocks, so it is registered with epoll only if it does. And its last
//! response is held back for the moment until the close, so that both leave in one packet.

use std::{
    io::{self, Read},
    net::Shutdown,
    os::fd::{AsRawFd, RawFd},
    pin::Pin,
    task::{Context, Poll, ready},
};

use hyper_util::rt::TokioIo;
use socket2::Socket;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf, Ready, unix::AsyncFd};

use super::connections::Client;

pub struct Stream<'a> {
    /// Declared first, so that it is dropped while the socket is still open.
    registration: Option<AsyncFd<RawFd>>,
    socket: Socket,
    client: &'a Client,
}

impl<'a> Stream<'a> {
    pub fn new(socket: Socket, client: &'a Client) -> TokioIo<Self> {
        TokioIo::new(Self { registration: None, socket, client })
    }

    /// Moves up to `room` bytes with `call`, waiting for the socket if it has to.
    #[expect(unsafe_code)]
    fn poll(
        &mut self,
        cx: &mut Context,
        interest: Interest,
        room: usize,
        mut call: impl FnMut(&Socket) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        let registration = match &self.registration {
            Some(registration) => registration,
            None => match call(&self.socket) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    // SAFETY: the socket outlives the registration.
                    self.registration.insert(unsafe { AsyncFd::register(self.socket.as_raw_fd()) }?)
                }
                done => return Poll::Ready(done),
            },
        };
        loop {
            let (mut guard, event) = match interest {
                Interest::READABLE => (ready!(registration.poll_read_ready(cx))?, Ready::READABLE),
                _ => (ready!(registration.poll_write_ready(cx))?, Ready::WRITABLE),
            };
            if let Ok(done) = guard.try_io(|_| call(&self.socket)) {
                // A short transfer says that the next would block, without the call to find out.
                if done.as_ref().is_ok_and(|moved| (1..room).contains(moved)) {
                    guard.clear_ready_matching(event);
                }
                return Poll::Ready(done);
            }
        }
    }
}

impl AsyncRead for Stream<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        // Most heads fit, and the rest of hyper's buffer stays untouched, costing no memory.
        let space = buffer.initialize_unfilled_to(buffer.remaining().min(1024));
        let count = ready!(
            self.poll(cx, Interest::READABLE, space.len(), |mut socket| socket.read(space))
        )?;
        buffer.advance(count);
        self.client.is_at_rest.set(false);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let flags =
            libc::MSG_NOSIGNAL | if self.client.is_closing.get() { libc::MSG_MORE } else { 0 };
        self.poll(cx, Interest::WRITABLE, bytes.len(), |socket| {
            socket.send_with_flags(bytes, flags)
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(self.socket.shutdown(Shutdown::Write))
    }
}
