//! Reads the few routes that the flood guard depends on.

use std::{collections::BTreeSet, io, iter, net::IpAddr};

use netlink_packet_core::NLM_F_DUMP;

use crate::netlink::{Netlink, attribute, encode_attribute, number};

/// The size of `struct rtmsg`, which the attributes follow.
const HEADER: usize = 12;
/// An IPv4 route's IPv6 gateway, as BGP without addresses has. `libc` lacks this on some targets.
const RTA_VIA: u16 = 18;

/// One next hop of a default route.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uplink {
    pub interface: u32,
    /// The other tables are for policy routing, which network plugins use too.
    pub is_in_main_table: bool,
}

struct Route<'a> {
    is_default: bool,
    is_in_main_table: bool,
    attributes: &'a [u8],
}

impl<'a> Route<'a> {
    fn decode(message: &'a [u8]) -> Option<Self> {
        let (&[family, prefix_length, _, _, table, _, _, kind, ..], attributes) =
            message.split_first_chunk::<HEADER>()?;
        matches!(family.into(), libc::AF_INET | libc::AF_INET6).then_some(Self {
            is_default: kind == libc::RTN_UNICAST && prefix_length == 0,
            is_in_main_table: table == libc::RT_TABLE_MAIN,
            attributes,
        })
    }

    fn interfaces(&self) -> impl Iterator<Item = u32> {
        // Each `struct rtnexthop` starts with its length, and has its interface four bytes in.
        let next_hops = iter::successors(attribute(self.attributes, libc::RTA_MULTIPATH), |hop| {
            hop.get(usize::from(u16::from_ne_bytes(*hop.first_chunk()?)).max(8)..)
        });
        let only = attribute(self.attributes, libc::RTA_OIF);
        next_hops.filter_map(|hop| hop.get(4..)).chain(only).filter_map(number)
    }
}

/// This reads every route of the node, which takes tens of milliseconds if it speaks BGP.
pub fn all_uplinks(netlink: &Netlink) -> io::Result<BTreeSet<Uplink>> {
    let mut found = BTreeSet::new();
    netlink
        .ask(libc::RTM_GETROUTE, NLM_F_DUMP, &[0; HEADER], |route| found.extend(uplinks(route)))?;
    Ok(found)
}

/// Empty unless the message is about a default route.
pub fn uplinks(message: &[u8]) -> Vec<Uplink> {
    let Some(route) = Route::decode(message).filter(|route| route.is_default) else {
        return Vec::new();
    };
    let is_in_main_table = route.is_in_main_table;
    route.interfaces().map(|interface| Uplink { interface, is_in_main_table }).collect()
}

/// Whether the route to `host` leaves by `interface`, through a router.
pub fn is_beyond_router(netlink: &Netlink, host: IpAddr, interface: u32) -> bool {
    let (family, octets) = match host {
        IpAddr::V4(host) => (libc::AF_INET, host.octets().to_vec()),
        IpAddr::V6(host) => (libc::AF_INET6, host.octets().to_vec()),
    };
    let mut request = vec![family as u8, octets.len() as u8 * 8];
    request.resize(HEADER, 0);
    request.extend(encode_attribute(libc::RTA_DST, &octets));
    let mut is_beyond = false;
    // An error means that there is no route.
    let _ = netlink.ask(libc::RTM_GETROUTE, 0, &request, |message| {
        is_beyond = Route::decode(message).is_some_and(|route| {
            let has = |kind| attribute(route.attributes, kind).is_some();
            (has(libc::RTA_GATEWAY) || has(RTA_VIA))
                && route.interfaces().any(|one| one == interface)
        });
    });
    is_beyond
}
