//! Asks the kernel about interfaces.

use std::io;

use netlink_packet_core::NLM_F_DUMP;
use rustix::{io::Errno, net::netdevice::name_to_index};

use crate::netlink::{Netlink, attribute, encode_attribute, number};

/// The size of `struct ifinfomsg`, which the attributes follow.
const HEADER: usize = 16;
/// Among a bridge's settings. `libc` lacks it.
const IFLA_BR_VLAN_FILTERING: u16 = 7;

#[derive(Clone)]
pub struct Interface {
    pub index: u32,
    pub name: String,
    pub medium: Medium,
    pub kind: Kind,
    /// The interface that a macvlan, an ipvlan or a VLAN is built on.
    pub parent: Option<u32>,
    /// The bond, bridge or Open vSwitch data path that it is a port of.
    pub master: Option<u32>,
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

/// The kinds that matter to a frame's VLAN tags.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Vlan,
    /// A bridge that filters by VLAN, and so may remove a tag on the way to the node.
    VlanBridge,
    /// A bridge of Open vSwitch, which may do the same, or the one data path that holds the ports of
    /// all of them. Netlink does not show which bridge has which port.
    OpenVswitch,
    Other,
}

pub fn named(netlink: &Netlink, name: &str) -> io::Result<Option<Interface>> {
    match name_to_index(netlink, name) {
        Err(Errno::NODEV) => Ok(None),
        index => at(netlink, index?),
    }
}

pub fn at(netlink: &Netlink, index: u32) -> io::Result<Option<Interface>> {
    let (mut request, mut found) = ([0; HEADER], None);
    request[4..8].copy_from_slice(&index.to_ne_bytes());
    match netlink.ask(libc::RTM_GETLINK, 0, &request, |link| found = decode(link)) {
        Ok(()) => found.map(Some).ok_or(io::ErrorKind::InvalidData.into()),
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NODEV) => Ok(None),
        Err(error) => Err(error),
    }
}

pub fn vlans(netlink: &Netlink) -> io::Result<Vec<Interface>> {
    // The kernel ignores this filter while it has no VLAN module.
    let filter = encode_attribute(libc::IFLA_INFO_KIND, b"vlan\0\0\0\0");
    let request = [&[0; HEADER], &encode_attribute(libc::IFLA_LINKINFO, &filter)[..]].concat();
    let mut vlans = Vec::new();
    netlink.ask(libc::RTM_GETLINK, NLM_F_DUMP, &request, |link| {
        vlans.extend(decode(link).filter(|interface| interface.kind == Kind::Vlan));
    })?;
    Ok(vlans)
}

pub fn decode(link: &[u8]) -> Option<Interface> {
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
    let settings = attribute(info, libc::IFLA_INFO_DATA).unwrap_or_default();
    Some(Interface {
        index: number(&header[4..])?,
        name: String::from_utf8_lossy(name).into_owned(),
        medium,
        kind: match kind {
            b"vlan" => Kind::Vlan,
            b"bridge" if attribute(settings, IFLA_BR_VLAN_FILTERING) == Some(&[1]) => {
                Kind::VlanBridge
            }
            b"openvswitch" => Kind::OpenVswitch,
            _ => Kind::Other,
        },
        parent: parent.filter(|&parent| parent != 0 && !is_pair && is_link_local),
        master: attribute(attributes, libc::IFLA_MASTER).and_then(number),
        is_in_vrf: kind == b"vrf" || text(info, libc::IFLA_INFO_SLAVE_KIND) == b"vrf",
        may_lead_to_pods: (is_pair || matches!(kind, b"bridge" | b"openvswitch")) && !is_nic,
    })
}

/// Empty if the attribute is absent.
fn text(attributes: &[u8], kind: u16) -> &[u8] {
    attribute(attributes, kind).and_then(|value| value.strip_suffix(b"\0")).unwrap_or_default()
}
