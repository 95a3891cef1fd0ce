//! This node's addresses and interfaces, over netlink.
//!
//! An event says only that something changed, and the state is then read afresh. So lost events,
//! as in an overflow, lose nothing.

use std::{
    cell::{Ref, RefCell},
    io,
    net::IpAddr,
};

use futures_util::{FutureExt, TryStreamExt};
use rtnetlink::{
    Handle, LinkGetRequest,
    constants::{RTMGRP_IPV4_IFADDR, RTMGRP_IPV6_IFADDR, RTMGRP_LINK},
    packet_route::{
        address::{AddressAttribute, AddressHeaderFlags, AddressMessage, AddressScope},
        link::{InfoKind, LinkAttribute, LinkInfo, LinkLayerType, LinkMessage},
    },
    sys::{AsyncSocket, AsyncSocketExt, SocketAddr, TokioSocket, protocols::NETLINK_ROUTE},
};
use rustix::io::Errno;

pub struct Assignment {
    pub address: IpAddr,
    pub interface: u32,
    pub is_global: bool,
}

#[derive(Clone)]
pub struct Interface {
    pub index: u32,
    pub name: String,
    /// Ethernet frames arrive on it. They do not on loopback, a dummy or an IP tunnel.
    pub is_wired: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read this node's addresses and interfaces over netlink: {0}")]
pub struct Error(io::Error);

pub struct Node {
    requests: Handle,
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
            Ok(Self { requests, events, addresses: RefCell::default() })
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

    pub async fn interface(&self, index: u32) -> Result<Option<Interface>, Error> {
        one_interface(self.requests.link().get().match_index(index)).await
    }

    pub async fn interface_named(&self, name: &str) -> Result<Option<Interface>, Error> {
        one_interface(self.requests.link().get().match_name(name.to_owned())).await
    }
}

async fn one_interface(request: LinkGetRequest) -> Result<Option<Interface>, Error> {
    match request.execute().try_next().await.map_err(Error::from) {
        Err(Error(error)) if Errno::from_io_error(&error) == Some(Errno::NODEV) => Ok(None),
        found => Ok(found?.map(interface)),
    }
}

fn interface(message: LinkMessage) -> Interface {
    let is_wired = message.header.link_layer_type == LinkLayerType::Ether;
    let mut interface = Interface { index: message.header.index, name: String::new(), is_wired };
    for attribute in message.attributes {
        match attribute {
            LinkAttribute::IfName(name) => interface.name = name,
            LinkAttribute::LinkInfo(info) => {
                interface.is_wired &= !info.contains(&LinkInfo::Kind(InfoKind::Dummy))
            }
            _ => {}
        }
    }
    interface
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
