//! A caller's connection, which is either closed by both sides or reset.
//!
//! None is left for the kernel to finish. What the kernel holds for such a socket counts towards the
//! pod's memory, and the cap on connections would not bound it.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpStream},
    os::fd::AsFd,
    time::Duration,
};

use tokio::{
    io::{Interest, unix::AsyncFd},
    task::coop::consume_budget,
    time::sleep,
};

/// Most heads fit.
const READ_SIZE: usize = 1024;
/// A caller nearby has closed by then. One timer then serves many, where each would wake the agent.
const FIRST_CLOSE_CHECK: Duration = Duration::from_millis(4);
const CLOSE_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// How much input is read and thrown away after the response.
const MAX_DISCARDED: usize = 1 << 20;

/// Dropping it resets a connection that has not ended, as the listener has set `SO_LINGER` to zero.
pub struct Stream {
    socket: TcpStream,
    is_shut_down: bool,
}

impl Stream {
    /// `socket` must not block.
    pub fn new(socket: TcpStream) -> Self {
        Self { socket, is_shut_down: false }
    }

    /// Adds to `input` without taking it past `limit` bytes.
    pub async fn read(&mut self, input: &mut Vec<u8>, limit: usize) -> io::Result<()> {
        let wanted = READ_SIZE.min(limit - input.len());
        let read = |mut socket: &TcpStream| {
            let mut buffer = [0; READ_SIZE];
            let count = socket.read(&mut buffer[..wanted])?;
            input.extend_from_slice(&buffer[..count]);
            if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
        };
        self.when_ready(Interest::READABLE, read).await
    }

    pub async fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let count =
                self.when_ready(Interest::WRITABLE, |mut socket| socket.write(bytes)).await?;
            bytes = &bytes[count..];
        }
        Ok(())
    }

    /// Returns once the caller has acknowledged the response and closed too.
    ///
    /// Closing with input unread would send a reset, which can destroy the response on its way
    /// (RFC 9112, section 9.6). So whatever else the caller sends is read and thrown away.
    pub async fn close(mut self) {
        self.shut_down();
        sleep(FIRST_CLOSE_CHECK).await;
        if self.has_ended() {
            return;
        }
        let discard = |mut socket: &TcpStream| socket.read(&mut [0; READ_SIZE]);
        let mut discarded = 0;
        while discarded < MAX_DISCARDED
            && let Ok(count @ 1..) = self.when_ready(Interest::READABLE, discard).await
        {
            discarded += count;
        }
        while !self.has_ended() {
            sleep(CLOSE_CHECK_INTERVAL).await;
        }
    }

    /// The kernel forgets the peer once all is acknowledged, or on a reset. No event says when.
    fn has_ended(&self) -> bool {
        self.socket.peer_addr().is_err()
    }

    /// Most connections never have to wait, so one is registered with the runtime only while it does.
    #[expect(unsafe_code)]
    async fn when_ready<T>(
        &self,
        interest: Interest,
        mut operation: impl FnMut(&TcpStream) -> io::Result<T>,
    ) -> io::Result<T> {
        // A caller that always has more to send must not keep other tasks from running.
        consume_budget().await;
        match operation(&self.socket) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            done => return done,
        }
        // SAFETY: the descriptor is borrowed, so it stays open for as long as it is registered.
        let registered = unsafe { AsyncFd::register_with_interest(self.socket.as_fd(), interest) }?;
        registered.async_io(interest, |_| operation(&self.socket)).await
    }

    fn shut_down(&mut self) {
        if !self.is_shut_down {
            // It fails only if the connection has ended already.
            let _ = self.socket.shutdown(Shutdown::Write);
            self.is_shut_down = true;
        }
    }
}

impl Drop for Stream {
    /// A caller that is evicted or overdue, and waits to read, sees an ordinary end before the reset.
    fn drop(&mut self) {
        self.shut_down();
    }
}
