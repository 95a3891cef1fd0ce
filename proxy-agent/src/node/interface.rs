//! Asks the kernel about one interface.

use std::io;

use rtnetlink::packet_route::{RouteNetlinkMessage, link::LinkMessage};
use rustix::{io::Errno, net::netdevice::name_to_index};

use super::netlink::{Netlink, attribute, number};

/// The size of `struct ifinfomsg`, which the attributes follow.
const HEADER: usize = 16;

#[derive(Clone)]
pub struct Interface {
    pub index: u32,
    pub name: String,
    pub medium: Medium,
    /// The interface that a macvlan, an ipvlan or a VLAN is built on.
    pub parent: Option<u32>,
    /// It is a VRF, or a member of one.
    pub is_in_vrf: bool,
    /// It is of a kind that network plugins connect pods with.
    pub may_lead_to_pods: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Ethernet,
    /// Loopback or a dummy. Packets for its addresses arrive by some other interface.
    Local,
    /// Packets arrive without an Ethernet header, having crossed the NIC inside others.
    Tunnel,
}

pub fn named(netlink: &Netlink, name: &str) -> io::Result<Option<Interface>> {
    match name_to_index(netlink, name) {
        Err(Errno::NODEV) => Ok(None),
        index => at(netlink, index?),
    }
}

pub fn at(netlink: &Netlink, index: u32) -> io::Result<Option<Interface>> {
    let (mut link, mut found) = (LinkMessage::default(), None);
    link.header.index = index;
    match netlink.ask(RouteNetlinkMessage::GetLink(link), 0, |link| found = decode(index, link)) {
        Ok(()) => found.map(Some).ok_or(io::ErrorKind::InvalidData.into()),
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NODEV) => Ok(None),
        Err(error) => Err(error),
    }
}

fn decode(index: u32, link: &[u8]) -> Option<Interface> {
    let (header, attributes) = link.split_first_chunk::<HEADER>()?;
    let info = attribute(attributes, libc::IFLA_LINKINFO).unwrap_or_default();
    let (name, kind) = (text(attributes, libc::IFLA_IFNAME), text(info, libc::IFLA_INFO_KIND));
    let medium = match (u16::from_ne_bytes([header[2], header[3]]), kind) {
        (libc::ARPHRD_LOOPBACK, _) | (_, b"dummy") => Medium::Local,
        (libc::ARPHRD_ETHER, _) => Medium::Ethernet,
        _ => Medium::Tunnel,
    };
    // For a pair this attribute is the other end, and an index in another namespace means nothing here.
    let is_pair = matches!(kind, b"veth" | b"netkit");
    let is_link_local = attribute(attributes, libc::IFLA_LINK_NETNSID).is_none();
    let parent = attribute(attributes, libc::IFLA_LINK).and_then(number);
    // A node that is itself a container has a veth for a NIC, and it is named like one.
    let is_nic = name.starts_with(b"eth") || name.starts_with(b"en");
    Some(Interface {
        index,
        name: String::from_utf8_lossy(name).into_owned(),
        medium,
        parent: parent.filter(|&parent| parent != 0 && !is_pair && is_link_local),
        is_in_vrf: kind == b"vrf" || text(info, libc::IFLA_INFO_SLAVE_KIND) == b"vrf",
        may_lead_to_pods: (is_pair || matches!(kind, b"bridge" | b"openvswitch")) && !is_nic,
    })
}

/// Empty if the attribute is absent.
fn text(attributes: &[u8], kind: u16) -> &[u8] {
    attribute(attributes, kind).and_then(|value| value.strip_suffix(b"\0")).unwrap_or_default()
}
