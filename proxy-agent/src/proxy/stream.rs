//! A caller's connection, which is either closed by both sides or reset.
//!
//! None is left for the kernel to finish. What the kernel holds for such a socket counts towards the
//! pod's memory, and it gives up without a packet, so conntrack would keep the entry for days.

use std::{io, net::Shutdown, time::Duration};

use socket2::SockRef;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::sleep,
};

/// Most heads fit.
const READ_SIZE: usize = 1024;
const CLOSE_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// How much input is read and thrown away after the response.
const MAX_DISCARDED: usize = 1 << 20;

/// Dropping it resets a connection that has not ended, as the listener has set `SO_LINGER` to zero.
pub struct Stream {
    socket: TcpStream,
    is_shut_down: bool,
}

impl Stream {
    pub fn new(socket: TcpStream) -> Self {
        Self { socket, is_shut_down: false }
    }

    /// Adds to `input` without taking it past `limit` bytes.
    pub async fn read(&mut self, input: &mut Vec<u8>, limit: usize) -> io::Result<()> {
        let wanted = READ_SIZE.min(limit - input.len());
        input.reserve(wanted);
        match (&mut self.socket).take(wanted as u64).read_buf(input).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    pub async fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.socket.write_all(bytes).await
    }

    /// Returns once the caller has acknowledged the response and closed too.
    ///
    /// Closing with input unread would send a reset, which can destroy the response on its way
    /// (RFC 9112, section 9.6). So whatever else the caller sends is read and thrown away.
    pub async fn close(mut self) {
        self.shut_down();
        let (mut buffer, mut discarded) = (Vec::with_capacity(READ_SIZE), 0);
        while discarded < MAX_DISCARDED
            && let Ok(count @ 1..) = self.socket.read_buf(&mut buffer).await
        {
            discarded += count;
            buffer.clear();
        }
        // The kernel forgets the peer once all is acknowledged, or on a reset. No event says when.
        while self.socket.peer_addr().is_ok() {
            sleep(CLOSE_CHECK_INTERVAL).await;
        }
    }

    fn shut_down(&mut self) {
        if !self.is_shut_down {
            // It fails only if the connection has ended already.
            let _ = SockRef::from(&self.socket).shutdown(Shutdown::Write);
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
