//! Sends one netlink request, and hands over the replies as bytes.
//!
//! Callers decode only the fields that they need. A reply has dozens, which vary with the kernel
//! and the driver, and one that a decoder rejected would stop the agent from following the VIP.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
};

use netlink_packet_core::{
    NLA_HEADER_SIZE, NLM_F_MULTIPART, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer,
    NlasIterator,
};
use netlink_sys::Socket;

/// The size of `struct nlmsghdr`.
const HEADER: usize = 16;
/// The kernel makes each part of a dump as large as the reader's buffer, up to this.
const DATAGRAM: usize = 32 * 1024;

pub struct Netlink(Socket);

impl Netlink {
    pub fn open(protocol: isize) -> io::Result<Self> {
        let socket = Socket::new(protocol)?;
        // The kernel has answered by the time that `send` returns.
        socket.set_non_blocking(true)?;
        Ok(Self(socket))
    }

    /// Calls `each` with every reply's payload. None is kept, as a routing table may be huge.
    pub fn ask(
        &self,
        kind: u16,
        flags: u16,
        payload: &[u8],
        mut each: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        // What is left of a request that failed halfway must not pass for this one's answer.
        while self.0.recv_from_full().is_ok() {}

        let mut bytes = [&[0; HEADER], payload].concat();
        let mut request = NetlinkBuffer::new(&mut bytes);
        request.set_length((HEADER + payload.len()) as u32);
        request.set_message_type(kind);
        request.set_flags(NLM_F_REQUEST | flags);
        self.0.send(&bytes, 0)?;
        let mut datagram = Vec::with_capacity(DATAGRAM);
        loop {
            let length = self.0.recv(&mut &mut [0_u8; 0][..], libc::MSG_PEEK | libc::MSG_TRUNC)?;
            datagram.clear();
            datagram.reserve(length);
            self.0.recv(&mut datagram, 0)?;
            let mut rest = datagram.as_slice();
            while !rest.is_empty() {
                let reply = NetlinkBuffer::new_checked(rest).map_err(io::Error::other)?;
                match (reply.message_type(), reply.payload()) {
                    (NLMSG_DONE | NLMSG_ERROR, code) => {
                        return match number(code) {
                            None | Some(0) => Ok(()),
                            Some(code) => Err(io::Error::from_raw_os_error(-(code as i32))),
                        };
                    }
                    (_, payload) => each(payload),
                }
                if reply.flags() & NLM_F_MULTIPART == 0 {
                    return Ok(());
                }
                rest = rest.get(reply.length().next_multiple_of(4) as usize..).unwrap_or_default();
            }
        }
    }
}

/// The value of the first attribute of this kind.
pub fn attribute(attributes: &[u8], kind: u16) -> Option<&[u8]> {
    let found = NlasIterator::new(attributes).flatten().find(|one| one.kind() == kind)?;
    let end = usize::from(found.length());
    found.into_inner().get(NLA_HEADER_SIZE..end)
}

/// An attribute for a request.
pub fn encode_attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = (NLA_HEADER_SIZE + value.len()) as u16;
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub fn number(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_ne_bytes)
}

impl AsFd for Netlink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
