//! This node's addresses, interfaces and routes, over netlink.
//!
//! An event says only what kind of thing changed, and that is then read afresh. So lost events, as in
//! an overflow, lose nothing.

mod addresses;
mod interface;
mod routes;

use std::{
    cell::{Cell, Ref, RefCell},
    io,
    net::IpAddr,
};

use futures_util::FutureExt;
use netlink_packet_core::NetlinkBuffer;
use netlink_sys::{AsyncSocket, AsyncSocketExt, SocketAddr, TokioSocket, protocols::NETLINK_ROUTE};

use self::routes::Uplink;
pub use self::{
    addresses::Assignment,
    interface::{Interface, Kind, Medium},
};
use crate::netlink::{self, Netlink};

const EVENTS: i32 = libc::RTMGRP_LINK
    | libc::RTMGRP_IPV4_IFADDR
    | libc::RTMGRP_IPV6_IFADDR
    | libc::RTMGRP_IPV4_ROUTE
    | libc::RTMGRP_IPV6_ROUTE;
/// The kernel stacks no more interfaces than this on one another.
const MAX_NESTING: usize = 8;

#[derive(Debug, thiserror::Error)]
#[error("cannot read this node's addresses and interfaces over netlink: {0}")]
pub struct Error(#[from] io::Error);

/// An interface that another's frames can reach, and how many VLAN interfaces they cross for that.
pub struct Upper {
    pub interface: Interface,
    pub tags: u8,
}

/// What takes a dump to read costs more with each pod and route, so it is kept until an event concerns it.
pub struct Node {
    netlink: Netlink,
    events: TokioSocket,
    addresses: RefCell<Vec<Assignment>>,
    are_addresses_current: Cell<bool>,
    uplinks: RefCell<Option<Vec<Interface>>>,
    vlans: RefCell<Option<Vec<Interface>>>,
}

impl Node {
    pub fn watch() -> Result<Self, Error> {
        let mut events = TokioSocket::new(NETLINK_ROUTE)?;
        events.socket_mut().bind(&SocketAddr::new(0, EVENTS as u32))?;
        Ok(Self {
            netlink: Netlink::open(NETLINK_ROUTE)?,
            events,
            addresses: RefCell::default(),
            are_addresses_current: false.into(),
            uplinks: RefCell::default(),
            vlans: RefCell::default(),
        })
    }

    /// Waits for an event that matters, and takes in every one that has arrived. One about a link that
    /// may be a pod's matters only if the caller has a use for that link.
    pub async fn changed(&self, is_used: impl Fn(&Interface) -> bool) {
        while !self.next_event_matters(&is_used).await {}
        while self.next_event_matters(&is_used).now_or_never().is_some() {}
    }

    async fn next_event_matters(&self, is_used: impl Fn(&Interface) -> bool) -> bool {
        let received = self.events.recv_from_full().await;
        let event =
            received.as_ref().ok().and_then(|(bytes, _)| NetlinkBuffer::new_checked(bytes).ok());
        match event.map(|event| (event.message_type(), event.payload())) {
            Some((libc::RTM_NEWROUTE | libc::RTM_DELROUTE, route)) => {
                // Most changes of routes do not matter, and a network plugin makes many.
                let leads_out = |uplink| !matches!(self.way_out(uplink), Ok(None));
                if !routes::uplinks(route).into_iter().any(leads_out) {
                    return false;
                }
                self.uplinks.take();
            }
            Some((libc::RTM_NEWLINK | libc::RTM_DELLINK, link)) => {
                self.forget_routes_of(link);
                match interface::decode(link) {
                    Some(link) if link.may_lead_to_pods => return is_used(&link),
                    Some(link) if link.kind != Kind::Vlan => {}
                    _ => drop(self.vlans.take()),
                }
            }
            // Each pod's veth gets a link-local address, and none of those matters.
            Some((_, &[family, _, _, libc::RT_SCOPE_LINK, ..]))
                if family == libc::AF_INET6 as u8 =>
            {
                return false;
            }
            Some((kind, address)) => {
                self.are_addresses_current.set(false);
                if kind == libc::RTM_DELADDR {
                    self.forget_routes_of(address);
                }
            }
            // An overflow, in which any event may have been lost.
            None => {
                self.are_addresses_current.set(false);
                self.uplinks.take();
                self.vlans.take();
            }
        }
        true
    }

    /// IPv4 routes that go with their link or address have no event of their own. Both kinds of
    /// message have the interface's index four bytes in.
    fn forget_routes_of(&self, message: &[u8]) {
        let index = message.get(4..).and_then(netlink::number);
        let is_affected = |uplink: &Interface| Some(uplink.index) == index;
        self.uplinks.borrow_mut().take_if(|uplinks| uplinks.iter().any(is_affected));
    }

    /// As of the last [`read_addresses`](Self::read_addresses).
    pub fn addresses(&self) -> Ref<'_, Vec<Assignment>> {
        self.addresses.borrow()
    }

    pub fn read_addresses(&self) -> Result<(), Error> {
        if !self.are_addresses_current.get() {
            self.addresses.replace(addresses::read(&self.netlink)?);
            self.are_addresses_current.set(true);
        }
        Ok(())
    }

    pub fn interface(&self, index: u32) -> Result<Option<Interface>, Error> {
        Ok(interface::at(&self.netlink, index)?)
    }

    pub fn interface_named(&self, name: &str) -> Result<Option<Interface>, Error> {
        Ok(interface::named(&self.netlink, name)?)
    }

    /// `interface`, its parent, that one's parent, and so on.
    pub fn with_parents(&self, interface: &Interface) -> Result<Vec<Interface>, Error> {
        let (mut stack, mut parent) = (vec![interface.clone()], interface.parent);
        while let Some(index) = parent.filter(|_| stack.len() < MAX_NESTING) {
            let Some(lower) = self.interface(index)? else { break };
            parent = lower.parent;
            stack.push(lower);
        }
        Ok(stack)
    }

    /// `interface`, its master, the VLANs on either, their masters, and so on.
    pub fn with_uppers(&self, interface: &Interface) -> Result<Vec<Upper>, Error> {
        let vlans = kept(&self.vlans, || Ok(interface::vlans(&self.netlink)?))?;
        let (mut found, mut next) = (vec![Upper { interface: interface.clone(), tags: 0 }], 0);
        // The kernel allows no cycle among these.
        while let Some(&Upper { interface: Interface { index, master, .. }, tags }) =
            found.get(next)
        {
            if let Some(master) = master {
                found.extend(self.interface(master)?.map(|interface| Upper { interface, tags }));
            }
            let children = vlans.iter().filter(|vlan| vlan.parent == Some(index));
            found.extend(children.map(|vlan| Upper { interface: vlan.clone(), tags: tags + 1 }));
            next += 1;
        }
        Ok(found)
    }

    /// The interfaces by which a default route leads to the outside.
    pub fn uplinks(&self) -> Result<Vec<Interface>, Error> {
        kept(&self.uplinks, || {
            let uplinks = routes::all_uplinks(&self.netlink)?;
            uplinks.into_iter().filter_map(|uplink| self.way_out(uplink).transpose()).collect()
        })
    }

    fn way_out(&self, uplink: Uplink) -> Result<Option<Interface>, Error> {
        // In a VRF the same address is another host's.
        let is_outside = |found: &Interface| !found.is_in_vrf && !found.may_lead_to_pods;
        let found = self.interface(uplink.interface)?;
        Ok(found.filter(|found| uplink.is_in_main_table || is_outside(found)))
    }

    pub fn is_beyond_router(&self, host: IpAddr, interface: &Interface) -> bool {
        routes::is_beyond_router(&self.netlink, host, interface.index)
    }
}

/// What `slot` holds, which is read first if it is empty.
fn kept<T: Clone>(
    slot: &RefCell<Option<T>>,
    read: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    let value = slot.take().map_or_else(read, Ok)?;
    slot.replace(Some(value.clone()));
    Ok(value)
}
