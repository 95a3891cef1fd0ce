//! The unit that limits are shared between: the same one that the flood guard charges.

use std::net::IpAddr;

use proxy_common::datapath::Address;

/// An IPv4 address, or an IPv6 /64.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source(u128);

impl From<IpAddr> for Source {
    fn from(address: IpAddr) -> Self {
        Self(u128::from_be_bytes(Address::from(address).source().octets))
    }
}

/// Source number `n`, for tests.
#[cfg(test)]
pub fn numbered(n: u16) -> IpAddr {
    std::net::Ipv6Addr::new(0x2001, 0xdb8, 0, n, 0, 0, 0, 1).into()
}
