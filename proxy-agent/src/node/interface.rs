//! Asks the kernel about one interface.
//!
//! Only the fields that are needed are decoded. A reply has dozens, which vary with the kernel and
//! the driver, and one that a decoder rejected would stop the agent from following the VIP.

use std::io;

use rtnetlink::{
    packet_core::{
        NLA_HEADER_SIZE, NLM_F_REQUEST, NLMSG_ERROR, NetlinkBuffer, NetlinkMessage, NlasIterator,
    },
    packet_route::{RouteNetlinkMessage, link::LinkMessage},
    sys::{Socket, protocols::NETLINK_ROUTE},
};
use rustix::{io::Errno, net::netdevice::name_to_index};

/// The size of `struct ifinfomsg`, which the attributes follow.
const HEADER: usize = 16;

pub struct Interface {
    pub index: u32,
    pub name: String,
    pub medium: Medium,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Ethernet,
    /// Loopback or a dummy. Packets for its addresses arrive by some other interface.
    Local,
    /// Packets arrive without an Ethernet header, having crossed the NIC inside others.
    Tunnel,
}

pub struct Interfaces(Socket);

impl Interfaces {
    pub fn open() -> io::Result<Self> {
        let socket = Socket::new(NETLINK_ROUTE)?;
        // The kernel has answered by the time that `send` returns.
        socket.set_non_blocking(true)?;
        Ok(Self(socket))
    }

    pub fn named(&self, name: &str) -> io::Result<Option<Interface>> {
        match name_to_index(&self.0, name) {
            Err(Errno::NODEV) => Ok(None),
            index => self.at(index?),
        }
    }

    pub fn at(&self, index: u32) -> io::Result<Option<Interface>> {
        let mut link = LinkMessage::default();
        link.header.index = index;
        let mut request = NetlinkMessage::from(RouteNetlinkMessage::GetLink(link));
        request.header.flags = NLM_F_REQUEST;
        request.finalize();
        let mut bytes = vec![0; request.buffer_len()];
        request.serialize(&mut bytes);
        self.0.send(&bytes, 0)?;

        let (bytes, _) = self.0.recv_from_full()?;
        let reply = NetlinkBuffer::new_checked(&bytes).map_err(io::Error::other)?;
        match (reply.message_type(), reply.payload()) {
            (NLMSG_ERROR, &[a, b, c, d, ..]) => match -i32::from_ne_bytes([a, b, c, d]) {
                libc::ENODEV => Ok(None),
                code => Err(io::Error::from_raw_os_error(code)),
            },
            (_, link) => decode(index, link).map(Some).ok_or(io::ErrorKind::InvalidData.into()),
        }
    }
}

fn decode(index: u32, link: &[u8]) -> Option<Interface> {
    let (header, attributes) = link.split_first_chunk::<HEADER>()?;
    let kind =
        find(attributes, libc::IFLA_LINKINFO).and_then(|info| find(info, libc::IFLA_INFO_KIND));
    let medium = match (u16::from_ne_bytes([header[2], header[3]]), kind) {
        (libc::ARPHRD_LOOPBACK, _) | (_, Some(b"dummy\0")) => Medium::Local,
        (libc::ARPHRD_ETHER, _) => Medium::Ethernet,
        _ => Medium::Tunnel,
    };
    let name = find(attributes, libc::IFLA_IFNAME)?.strip_suffix(b"\0")?;
    Some(Interface { index, name: String::from_utf8_lossy(name).into_owned(), medium })
}

fn find(attributes: &[u8], kind: u16) -> Option<&[u8]> {
    let found = NlasIterator::new(attributes).flatten().find(|one| one.kind() == kind)?;
    let end = usize::from(found.length());
    found.into_inner().get(NLA_HEADER_SIZE..end)
}
