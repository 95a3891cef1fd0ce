//! A caller's socket, made cheap for what validators do: one request, one response, close.
//!
//! Such a connection never blocks, so it is registered with epoll only if it does. Its response is
//! held back until the close, so that both leave in one packet.
//!
//! A socket outlives its [`Stream`] only after [`Stream::close_at_once`]. Any other is waited for or
//! reset, because what the kernel holds for it counts towards the pod's memory.

use std::{
    io,
    net::Shutdown,
    os::fd::{AsRawFd, RawFd},
    time::Duration,
};

use rustix::net::{RecvFlags, SendFlags, recv, send};
use socket2::Socket;
use tokio::{
    io::{Interest, unix::AsyncFd},
    time::sleep,
};

/// Most heads fit.
const READ_SIZE: usize = 1024;
/// A nearby caller has closed by then, and its connection ends without ever being registered.
const FIRST_CLOSE_CHECK: Duration = Duration::from_millis(5);
const CLOSE_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// How much input is read and thrown away after the response.
const MAX_DISCARDED: usize = 1 << 20;

pub struct Stream {
    /// Declared first, so that it is dropped while the socket is still open.
    registration: Option<AsyncFd<RawFd>>,
    socket: Socket,
    resets_when_dropped: bool,
}

impl Stream {
    pub fn new(socket: Socket) -> Self {
        Self { registration: None, socket, resets_when_dropped: true }
    }

    /// Adds to `input` without taking it past `limit` bytes. Says whether more may be waiting.
    pub async fn read(&mut self, input: &mut Vec<u8>, limit: usize) -> io::Result<bool> {
        let wanted = READ_SIZE.min(limit - input.len());
        let read = |socket: &Socket| {
            let mut buffer = [0; READ_SIZE];
            let count = receive(socket, &mut buffer[..wanted])?;
            input.extend_from_slice(&buffer[..count]);
            Ok(count)
        };
        match self.when_ready(Interest::READABLE, read).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            count => Ok(count == wanted),
        }
    }

    pub async fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let flags = SendFlags::NOSIGNAL | SendFlags::MORE;
            let write = |socket: &Socket| Ok(send(socket, bytes, flags)?);
            bytes = &bytes[self.when_ready(Interest::WRITABLE, write).await?..];
        }
        Ok(())
    }

    /// Leaves it to the kernel to send the response.
    pub fn close_at_once(mut self) {
        self.resets_when_dropped = false;
    }

    /// Sends the response, and returns once the caller has acknowledged it and closed too.
    ///
    /// Closing with input unread would send a reset, which can destroy the response on its way
    /// (RFC 9112, section 9.6). So whatever else the caller sends is read and thrown away.
    pub async fn close_and_wait(mut self) {
        let _ = self.socket.shutdown(Shutdown::Write);
        sleep(FIRST_CLOSE_CHECK).await;
        if !self.check_ended() {
            self.discard_input().await;
            while !self.check_ended() {
                sleep(CLOSE_CHECK_INTERVAL).await;
            }
        }
    }

    /// The kernel forgets the peer once both sides have closed and all is acknowledged, or on a reset.
    fn check_ended(&mut self) -> bool {
        let has_ended = self.socket.peer_addr().is_err();
        self.resets_when_dropped = !has_ended;
        has_ended
    }

    async fn discard_input(&mut self) {
        let read_some = |socket: &Socket| receive(socket, &mut [0; 8192]);
        let mut discarded = 0;
        while discarded < MAX_DISCARDED
            && let Ok(count @ 1..) = self.when_ready(Interest::READABLE, read_some).await
        {
            discarded += count;
        }
    }

    /// Moves bytes with `call`, waiting for the socket if it has to.
    #[expect(unsafe_code)]
    async fn when_ready(
        &mut self,
        interest: Interest,
        mut call: impl FnMut(&Socket) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let registration = match &self.registration {
            Some(registration) => registration,
            None => match call(&self.socket) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    // SAFETY: the socket outlives the registration.
                    self.registration.insert(unsafe { AsyncFd::register(self.socket.as_raw_fd()) }?)
                }
                done => return done,
            },
        };
        registration.async_io(interest, |_| call(&self.socket)).await
    }
}

fn receive(socket: &Socket, buffer: &mut [u8]) -> io::Result<usize> {
    Ok(recv(socket, buffer, RecvFlags::empty())?.0)
}

impl Drop for Stream {
    /// A connection that was evicted or is overdue is reset, which frees its kernel memory at once.
    fn drop(&mut self) {
        if self.resets_when_dropped {
            // A caller that is waiting to read then sees an ordinary end before the reset.
            let _ = self.socket.shutdown(Shutdown::Write);
            let _ = self.socket.set_linger(Some(Duration::ZERO));
        }
    }
}
