//! This node's addresses, interfaces and routes, over netlink.
//!
//! An event says only that something changed, and the state is then read afresh. So lost events,
//! as in an overflow, lose nothing.

mod interface;
mod netlink;
mod routes;

use std::{
    cell::{Ref, RefCell},
    io,
    net::IpAddr,
};

use futures_util::{FutureExt, TryStreamExt};
use rtnetlink::{
    Handle,
    constants::{
        RTMGRP_IPV4_IFADDR, RTMGRP_IPV4_ROUTE, RTMGRP_IPV6_IFADDR, RTMGRP_IPV6_ROUTE, RTMGRP_LINK,
    },
    packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage, AddressScope},
    sys::{AsyncSocket, AsyncSocketExt, SocketAddr, TokioSocket, protocols::NETLINK_ROUTE},
};

use self::netlink::Netlink;
pub use self::{
    interface::{Interface, Medium},
    routes::Routes,
};

const EVENTS: u32 =
    RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE;
/// The kernel stacks no more interfaces than this on one another.
const MAX_NESTING: usize = 8;

pub struct Assignment {
    pub address: IpAddr,
    pub interface: u32,
    pub is_global: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read this node's addresses and interfaces over netlink: {0}")]
pub struct Error(io::Error);

pub struct Node {
    requests: Handle,
    netlink: Netlink,
    events: TokioSocket,
    addresses: RefCell<Vec<Assignment>>,
}

impl Node {
    pub fn watch() -> Result<Self, Error> {
        let open = || {
            let mut events = TokioSocket::new(NETLINK_ROUTE)?;
            events.socket_mut().bind(&SocketAddr::new(0, EVENTS))?;
            let (connection, requests, _) = rtnetlink::new_connection()?;
            tokio::spawn(connection);
            Ok(Self { requests, netlink: Netlink::open()?, events, addresses: RefCell::default() })
        };
        open().map_err(Error)
    }

    /// Waits for an event that matters, and discards every one that has arrived.
    pub async fn changed(&self) {
        while !self.next_event_matters().await {}
        while self.next_event_matters().now_or_never().is_some() {}
    }

    /// Most changes of routes do not matter, and a network plugin makes many.
    async fn next_event_matters(&self) -> bool {
        // A `struct nlmsghdr` and a `struct rtmsg`. The rest of the event is cut off.
        let mut head = [0; 16 + 12];
        // An overflow comes as an error, and is an event like any other.
        let _ = self.events.recv(&mut &mut head[..]).await;
        match u16::from_ne_bytes([head[4], head[5]]) {
            libc::RTM_NEWROUTE | libc::RTM_DELROUTE => routes::is_relevant(&head[16..]),
            _ => true,
        }
    }

    /// As of the last [`read_addresses`](Self::read_addresses).
    pub fn addresses(&self) -> Ref<'_, Vec<Assignment>> {
        self.addresses.borrow()
    }

    pub async fn read_addresses(&self) -> Result<(), Error> {
        let messages: Vec<_> = self.requests.address().get().execute().try_collect().await?;
        self.addresses.replace(messages.iter().filter_map(assignment).collect());
        Ok(())
    }

    pub fn interface(&self, index: u32) -> Result<Option<Interface>, Error> {
        interface::at(&self.netlink, index).map_err(Error)
    }

    pub fn interface_named(&self, name: &str) -> Result<Option<Interface>, Error> {
        interface::named(&self.netlink, name).map_err(Error)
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

    pub fn routes(&self) -> Result<Routes, Error> {
        routes::read(&self.netlink).map_err(Error)
    }

    pub fn is_beyond_router(&self, host: IpAddr, interface: &Interface) -> bool {
        routes::is_beyond_router(&self.netlink, host, interface.index)
    }
}

fn assignment(message: &AddressMessage) -> Option<Assignment> {
    let header = &message.header;
    // Until duplicate detection ends, the kernel does not take packets for an address as its own.
    if header.flags.contains(AddressHeaderFlags::Tentative)
        && !header.flags.contains(AddressHeaderFlags::Optimistic)
    {
        return None;
    }
    // Where both are given, `Address` is the far end of a point-to-point link.
    let addresses = message.attributes.iter().filter_map(|attribute| match attribute {
        AddressAttribute::Local(address) => Some((0, *address)),
        AddressAttribute::Address(address) => Some((1, *address)),
        _ => None,
    });
    let (_, address) = addresses.min()?;
    Some(Assignment {
        address,
        interface: header.index,
        is_global: header.scope == AddressScope::Universe,
    })
}

impl From<rtnetlink::Error> for Error {
    fn from(error: rtnetlink::Error) -> Self {
        Self(match error {
            rtnetlink::Error::NetlinkError(message) => message.to_io(),
            other => io::Error::other(other),
        })
    }
}
