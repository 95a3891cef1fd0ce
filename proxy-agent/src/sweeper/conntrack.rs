//! Lists conntrack's TCP entries, and deletes one, over netlink.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    path::Path,
};

use netlink_packet_core::{NLA_F_NESTED, NLM_F_ACK, NLM_F_DUMP};
use netlink_sys::protocols::NETLINK_NETFILTER;

use crate::netlink::{Netlink, attribute, encode_attribute, number};

// From linux/netfilter/nfnetlink_conntrack.h.
const GET: u16 = 0x101;
const DELETE: u16 = 0x102;
const CTA_TUPLE_ORIG: u16 = 1;
const CTA_STATUS: u16 = 3;
const CTA_ID: u16 = 12;
const CTA_ZONE: u16 = 18;
const CTA_TUPLE_IP: u16 = 1;
const CTA_TUPLE_PROTO: u16 = 2;
const CTA_PROTO_NUM: u16 = 1;
/// Each of these is for the source and the destination.
const CTA_IP_V4: [u16; 2] = [1, 2];
const CTA_IP_V6: [u16; 2] = [3, 4];
const CTA_PROTO_PORT: [u16; 2] = [2, 3];
const IPS_NAT_MASK: u32 = 0x30;

/// The size of `struct nfgenmsg`, which the attributes follow.
const HEADER: usize = 4;

/// Landlock forbids opening a file, but not asking whether it exists.
pub fn is_loaded() -> bool {
    Path::new("/proc/sys/net/netfilter/nf_conntrack_count").exists()
}

/// Only [`decode`] makes one, so each has a tuple. A deletion without one would flush the whole table.
pub struct Entry<'a> {
    pub id: u32,
    /// The source and the destination of its first packet.
    pub ends: [SocketAddr; 2],
    pub has_nat: bool,
    header: &'a [u8; HEADER],
    tuple: &'a [u8],
    zone: Option<&'a [u8]>,
}

pub struct Conntrack {
    listing: Netlink,
    /// Apart, as entries are deleted in the middle of a listing.
    deleting: Netlink,
}

impl Conntrack {
    pub fn open() -> io::Result<Self> {
        let open = || Netlink::open(NETLINK_NETFILTER);
        Ok(Self { listing: open()?, deleting: open()? })
    }

    /// It reads the whole table. The kernel's filter would cost less, but holds a core for tens of
    /// milliseconds in one piece.
    pub fn list(&self, mut each: impl FnMut(Entry)) -> io::Result<()> {
        self.listing.ask(GET, NLM_F_DUMP, &[0; HEADER], |message| {
            if let Some(entry) = decode(message) {
                each(entry);
            }
        })
    }

    /// Says whether the entry was still there.
    pub fn delete(&self, entry: &Entry) -> io::Result<bool> {
        match self.deleting.ask(DELETE, NLM_F_ACK, &deletion(entry), |_| {}) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            deleted => deleted.map(|()| true),
        }
    }
}

fn decode(message: &[u8]) -> Option<Entry<'_>> {
    let (header, attributes) = message.split_first_chunk()?;
    let tuple = attribute(attributes, CTA_TUPLE_ORIG)?;
    let (ip, protocol) = (attribute(tuple, CTA_TUPLE_IP)?, attribute(tuple, CTA_TUPLE_PROTO)?);
    if attribute(protocol, CTA_PROTO_NUM)? != [libc::IPPROTO_TCP as u8] {
        return None;
    }
    let end = |side: usize| {
        let address = match attribute(ip, CTA_IP_V4[side]) {
            Some(v4) => IpAddr::from(*v4.first_chunk::<4>()?),
            None => IpAddr::from(*attribute(ip, CTA_IP_V6[side])?.first_chunk::<16>()?),
        };
        let port = attribute(protocol, CTA_PROTO_PORT[side])?.first_chunk()?;
        Some(SocketAddr::new(address, u16::from_be_bytes(*port)))
    };
    Some(Entry {
        id: number(attribute(attributes, CTA_ID)?)?,
        ends: [end(0)?, end(1)?],
        has_nat: u32::from_be(number(attribute(attributes, CTA_STATUS)?)?) & IPS_NAT_MASK != 0,
        header,
        tuple,
        zone: attribute(attributes, CTA_ZONE),
    })
}

/// With the id, the kernel spares an entry that has taken this one's place.
fn deletion(entry: &Entry) -> Vec<u8> {
    let mut request = entry.header.to_vec();
    request.extend(encode_attribute(CTA_TUPLE_ORIG | NLA_F_NESTED, entry.tuple));
    request.extend(encode_attribute(CTA_ID, &entry.id.to_ne_bytes()));
    request.extend(entry.zone.into_iter().flat_map(|zone| encode_attribute(CTA_ZONE, zone)));
    request
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn message(protocol: i32) -> Vec<u8> {
        let nested = |kind, parts: &[(u16, &[u8])]| {
            let parts = parts.iter().flat_map(|(kind, value)| encode_attribute(*kind, value));
            encode_attribute(kind | NLA_F_NESTED, &parts.collect::<Vec<_>>())
        };
        let tuple = [
            nested(CTA_TUPLE_IP, &[(1, &[203, 0, 113, 1]), (2, &[192, 0, 2, 100])]),
            nested(CTA_TUPLE_PROTO, &[(1, &[protocol as u8]), (2, &[1, 0]), (3, &[0, 80])]),
        ];
        [
            vec![libc::AF_INET as u8, 0, 0, 0],
            encode_attribute(CTA_TUPLE_ORIG | NLA_F_NESTED, &tuple.concat()),
            encode_attribute(CTA_ZONE, &[0xfa, 0]),
            encode_attribute(CTA_STATUS, &[0; 4]),
            encode_attribute(CTA_ID, &[7; 4]),
        ]
        .concat()
    }

    #[test]
    fn only_tcp_is_listed() {
        let ends = decode(&message(libc::IPPROTO_TCP)).unwrap().ends;
        assert_eq!(ends.map(|end| end.to_string()), ["203.0.113.1:256", "192.0.2.100:80"]);
        assert!(decode(&message(libc::IPPROTO_UDP)).is_none());
    }

    proptest! {
        #[test]
        fn however_a_message_is_damaged_its_deletion_has_a_tuple(at in 0..80usize, byte: u8) {
            let mut message = message(libc::IPPROTO_TCP);
            message[at] = byte;
            if let Some(request) = decode(&message).map(|entry| deletion(&entry)) {
                let tuple = attribute(&request[HEADER..], CTA_TUPLE_ORIG).unwrap();
                prop_assert!(attribute(tuple, CTA_TUPLE_IP).is_some());
            }
        }
    }
}
