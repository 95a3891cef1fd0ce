//! This node's addresses and interfaces, over netlink.
//!
//! An event says only that something changed, and the state is then read afresh. So lost events,
//! as in an overflow, lose nothing.

mod interface;

use std::{
    cell::{Ref, RefCell},
    io,
    net::IpAddr,
};

use futures_util::{FutureExt, TryStreamExt};
use rtnetlink::{
    Handle,
    constants::{RTMGRP_IPV4_IFADDR, RTMGRP_IPV6_IFADDR, RTMGRP_LINK},
    packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage, AddressScope},
    sys::{AsyncSocket, AsyncSocketExt, SocketAddr, TokioSocket, protocols::NETLINK_ROUTE},
};

use self::interface::Interfaces;
pub use self::interface::{Interface, Medium};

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
    interfaces: Interfaces,
    events: TokioSocket,
    addresses: RefCell<Vec<Assignment>>,
}

impl Node {
    pub fn watch() -> Result<Self, Error> {
        let open = || {
            let mut events = TokioSocket::new(NETLINK_ROUTE)?;
            events
                .socket_mut()
                .bind(&SocketAddr::new(0, RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR))?;
            let (connection, requests, _) = rtnetlink::new_connection()?;
            tokio::spawn(connection);
            Ok(Self {
                requests,
                interfaces: Interfaces::open()?,
                events,
                addresses: RefCell::default(),
            })
        };
        open().map_err(Error)
    }

    /// Waits for an event, and discards every one that has arrived.
    pub async fn changed(&self) {
        // An overflow comes as an error, and is an event like any other.
        let discard = async || drop(self.events.recv(&mut &mut [0; 1][..]).await);
        discard().await;
        while discard().now_or_never().is_some() {}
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
        self.interfaces.at(index).map_err(Error)
    }

    pub fn interface_named(&self, name: &str) -> Result<Option<Interface>, Error> {
        self.interfaces.named(name).map_err(Error)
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
