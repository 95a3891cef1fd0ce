//! One connection to the ingress. A reply is read whole before any of it is relayed.

use std::io::ErrorKind;

use bytes::Bytes;
use hyper::Response;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{
    challenge::Challenge,
    ingress::Failure,
    reply::{self, BadReply, Reply},
};

/// Enough for a solver's whole reply.
const BUFFER: usize = 1024;

pub struct Upstream {
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl Upstream {
    pub fn over(stream: TcpStream) -> Self {
        Self { stream, buffer: Vec::with_capacity(BUFFER) }
    }

    /// Whether the ingress has neither closed it nor spoken out of turn, as with a 408.
    pub fn is_quiet(&self) -> bool {
        self.stream.try_read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Gives the connection back if it can carry another request.
    pub async fn ask(
        mut self,
        challenge: &Challenge,
    ) -> Result<(Response<Bytes>, Option<Self>), Failure> {
        self.buffer.clear();
        challenge.write_request(&mut self.buffer);
        self.stream.write_all(&self.buffer).await.map_err(|_| BadReply::CutShort)?;
        self.buffer.clear();
        loop {
            let has_ended =
                self.stream.read_buf(&mut self.buffer).await.map_err(|_| BadReply::CutShort)? == 0;
            if let Some(Reply { response, is_last }) =
                reply::parse(&self.buffer, challenge.is_head(), has_ended)?
            {
                self.buffer.clear();
                self.buffer.shrink_to(BUFFER);
                return Ok((response, (!is_last).then_some(self)));
            }
        }
    }
}
