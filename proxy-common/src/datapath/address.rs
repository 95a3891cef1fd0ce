//! One layout for addresses of both families.

use core::net::{IpAddr, Ipv6Addr};

const IPV4_PREFIX: u128 = 0xffff;

/// An IPv6 address, or an IPv4 address mapped into IPv6.
#[repr(C, align(8))]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub octets: [u8; 16],
}

impl Address {
    #[inline(always)]
    pub const fn from_ipv4(octets: [u8; 4]) -> Self {
        Self::from_bits(IPV4_PREFIX << 32 | u32::from_be_bytes(octets) as u128)
    }

    #[inline(always)]
    pub const fn ipv4(self) -> [u8; 4] {
        (self.bits() as u32).to_be_bytes()
    }

    #[inline(always)]
    pub const fn is_ipv4(self) -> bool {
        self.bits() >> 32 == IPV4_PREFIX
    }

    /// Whether another host can have this address. It cannot if the address is unspecified,
    /// loopback, multicast, reserved or the IPv4 broadcast address.
    #[inline(always)]
    pub const fn is_remote_unicast(self) -> bool {
        if self.is_ipv4() {
            !matches!(self.bits() as u32 >> 24, 0 | 127 | 224..)
        } else {
            !matches!(self.bits() >> 120, 0 | 0xff)
        }
    }

    /// Whose budget a caller spends: its IPv4 address, or its /64, as one IPv6 site owns all of that.
    #[inline(always)]
    pub const fn source(self) -> Self {
        match self.bits() >> 64 {
            0 => self,
            network => Self::from_bits(network << 64),
        }
    }

    /// The IPv4 /24 or IPv6 /48, which is the least that can be routed on the internet by itself.
    #[inline(always)]
    pub const fn prefix(self) -> Self {
        let host_bits = if self.is_ipv4() { 0xff } else { u128::MAX >> 48 };
        Self::from_bits(self.bits() & !host_bits)
    }

    /// Code that picks at single bytes takes far more of an eBPF program's small stack.
    #[inline(always)]
    const fn bits(self) -> u128 {
        u128::from_be_bytes(self.octets)
    }

    #[inline(always)]
    const fn from_bits(bits: u128) -> Self {
        Self { octets: bits.to_be_bytes() }
    }
}

impl From<IpAddr> for Address {
    fn from(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(v4) => Self::from_ipv4(v4.octets()),
            IpAddr::V6(v6) => Self { octets: v6.octets() },
        }
    }
}

impl From<Address> for IpAddr {
    fn from(address: Address) -> Self {
        Ipv6Addr::from(address.octets).to_canonical()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_an_ipv4_address_or_an_ipv6_site() {
        let source = |text: &str| Address::from(text.parse::<IpAddr>().unwrap()).source();
        assert_ne!(source("192.0.2.1"), source("192.0.2.2"));
        assert_eq!(source("2001:db8::1"), source("2001:db8::ffff:0:0:2"));
        assert_ne!(source("2001:db8::1"), source("2001:db8:0:1::1"));
    }

    #[test]
    fn a_prefix_is_a_24_or_a_48() {
        let prefix = |text: &str| Address::from(text.parse::<IpAddr>().unwrap()).prefix();
        assert_eq!(IpAddr::from(prefix("192.0.2.255")).to_string(), "192.0.2.0");
        assert_eq!(IpAddr::from(prefix("2001:db8:ffff:ffff::1")).to_string(), "2001:db8:ffff::");
    }

    #[test]
    fn only_another_hosts_address_is_remote_unicast() {
        let is = |text: &str| Address::from(text.parse::<IpAddr>().unwrap()).is_remote_unicast();
        for host in ["192.0.2.1", "10.0.0.1", "223.255.255.254", "2001:db8::1", "fe80::1"] {
            assert!(is(host), "{host}");
        }
        for other in
            ["0.0.0.0", "127.0.0.2", "224.0.0.1", "255.255.255.255", "::", "::1", "ff02::1"]
        {
            assert!(!is(other), "{other}");
        }
    }
}
