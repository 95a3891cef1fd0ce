//! Reads the few routes that the flood guard depends on.

use std::{
    collections::BTreeSet,
    io, iter,
    net::{IpAddr, Ipv4Addr},
};

use rtnetlink::{
    RouteMessageBuilder,
    packet_core::NLM_F_DUMP,
    packet_route::{RouteNetlinkMessage::GetRoute, route::RouteMessage},
};

use super::netlink::{Netlink, attribute, number};

/// An IPv4 route's IPv6 gateway, as BGP without addresses has. `libc` lacks this on some targets.
const RTA_VIA: u16 = 18;

#[derive(Default)]
pub struct Routes {
    /// The indexes of the interfaces that have a default route in the main table.
    pub uplinks: BTreeSet<u32>,
    /// The same for the other tables, which policy routing and network plugins use.
    pub policy_uplinks: BTreeSet<u32>,
    /// The broadcast addresses of the node's subnets.
    pub broadcasts: BTreeSet<Ipv4Addr>,
}

/// A `struct rtmsg`, and the attributes that follow it.
struct Route<'a> {
    is_default: bool,
    is_in_main_table: bool,
    is_broadcast: bool,
    attributes: &'a [u8],
}

impl<'a> Route<'a> {
    fn decode(message: &'a [u8]) -> Option<Self> {
        let (&[family, prefix_length, _, _, table, _, _, kind, ..], attributes) =
            message.split_first_chunk::<12>()?;
        matches!(family.into(), libc::AF_INET | libc::AF_INET6).then_some(Self {
            is_default: kind == libc::RTN_UNICAST && prefix_length == 0,
            is_in_main_table: table == libc::RT_TABLE_MAIN,
            is_broadcast: kind == libc::RTN_BROADCAST,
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

pub fn read(netlink: &Netlink) -> io::Result<Routes> {
    let mut routes = Routes::default();
    netlink.ask(GetRoute(RouteMessage::default()), NLM_F_DUMP, |message| {
        match Route::decode(message) {
            Some(route) if route.is_default && route.is_in_main_table => {
                routes.uplinks.extend(route.interfaces());
            }
            Some(route) if route.is_default => routes.policy_uplinks.extend(route.interfaces()),
            Some(route) if route.is_broadcast => {
                let address =
                    attribute(route.attributes, libc::RTA_DST).and_then(<[u8]>::first_chunk);
                routes.broadcasts.extend(address.copied().map(Ipv4Addr::from_octets));
            }
            _ => {}
        }
    })?;
    Ok(routes)
}

/// Whether a change of this route changes what [`read`] returns.
pub fn is_relevant(message: &[u8]) -> bool {
    Route::decode(message).is_some_and(|route| route.is_default || route.is_broadcast)
}

/// Whether the route to `host` leaves by `interface`, through a router.
pub fn is_beyond_router(netlink: &Netlink, host: IpAddr, interface: u32) -> bool {
    let length = if host.is_ipv4() { 32 } else { 128 };
    let Ok(request) = RouteMessageBuilder::<IpAddr>::new().destination_prefix(host, length) else {
        return false;
    };
    let mut is_beyond = false;
    // An error means that there is no route.
    let _ = netlink.ask(GetRoute(request.build()), 0, |message| {
        is_beyond = Route::decode(message).is_some_and(|route| {
            let has = |kind| attribute(route.attributes, kind).is_some();
            (has(libc::RTA_GATEWAY) || has(RTA_VIA))
                && route.interfaces().any(|one| one == interface)
        });
    });
    is_beyond
}
