//! Reads the addresses of all of the node's interfaces.

use std::{
    io,
    net::{IpAddr, Ipv4Addr},
};

use netlink_packet_core::NLM_F_DUMP;

use crate::netlink::{Netlink, attribute};

/// The size of `struct ifaddrmsg`, which the attributes follow.
const HEADER: usize = 8;

pub struct Assignment {
    pub address: IpAddr,
    pub interface: u32,
    pub is_global: bool,
    /// The broadcast address of its IPv4 subnet, and any other that it was given.
    pub broadcasts: Vec<Ipv4Addr>,
}

pub fn read(netlink: &Netlink) -> io::Result<Vec<Assignment>> {
    let mut assigned = Vec::new();
    let each = |message: &[u8]| assigned.extend(decode(message));
    netlink.ask(libc::RTM_GETADDR, NLM_F_DUMP, &[0; HEADER], each)?;
    Ok(assigned)
}

fn decode(message: &[u8]) -> Option<Assignment> {
    let (&[family, prefix_length, flags, scope, a, b, c, d], attributes) =
        message.split_first_chunk::<HEADER>()?;
    // Until duplicate detection ends, the kernel does not take packets for an address as its own.
    if u32::from(flags) & (libc::IFA_F_TENTATIVE | libc::IFA_F_OPTIMISTIC) == libc::IFA_F_TENTATIVE
    {
        return None;
    }
    let value = |kind| attribute(attributes, kind);
    let ipv4 = |kind| value(kind)?.first_chunk().copied().map(Ipv4Addr::from_octets);
    // Where both are given, `IFA_ADDRESS` is the far end of a point-to-point link.
    let own = value(libc::IFA_LOCAL).or_else(|| value(libc::IFA_ADDRESS))?;
    let (address, subnet) = match family.into() {
        libc::AF_INET => (IpAddr::from(*own.first_chunk::<4>()?), ipv4(libc::IFA_ADDRESS)),
        libc::AF_INET6 => (IpAddr::from(*own.first_chunk::<16>()?), None),
        _ => return None,
    };
    // A /31 and a /32 have no broadcast address.
    let last_in_subnet = subnet
        .filter(|_| prefix_length < 31)
        .map(|subnet| subnet | Ipv4Addr::from_bits(u32::MAX >> prefix_length));
    Some(Assignment {
        address,
        interface: u32::from_ne_bytes([a, b, c, d]),
        is_global: scope == libc::RT_SCOPE_UNIVERSE,
        broadcasts: last_in_subnet.into_iter().chain(ipv4(libc::IFA_BROADCAST)).collect(),
    })
}
