//! Connects to an ingress VIP from an address that will stay on this node.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use proxy_common::{datapath::Address, route, settings::Settings};
use socket2::SockRef;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpSocket, TcpStream},
};

use super::failure::Failure;
use crate::node::{Assignment, Node};

/// The kernel doubles it. Left alone, it would grow to megabytes for an ingress that sends fast.
const RECEIVE_BUFFER: u32 = 8 * 1024;

pub async fn dial(vip: IpAddr, settings: &Settings, node: &Node) -> Result<TcpStream, Failure> {
    let to = SocketAddr::new(vip, settings.ingress_port);
    let routed = route::source_address(to)?;
    let socket = if vip.is_ipv6() { TcpSocket::new_v6()? } else { TcpSocket::new_v4()? };
    if settings.is_vip(routed) {
        // A VIP can move to another node, which would break every pooled connection.
        match substitute_source(routed, vip, &node.addresses(), |address| settings.is_vip(address))
        {
            Some(address) => socket.bind((address, 0).into())?,
            None if settings.api_vips.contains(&routed) => return Err(Failure::NoSource),
            None => {}
        }
    }
    socket.set_nodelay(true)?;
    socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
    // Closing with a reset leaves no TIME_WAIT, which would hold one of the node's ports for a
    // minute. It also lets conntrack forget the connection after 10 s instead of 120.
    SockRef::from(&socket).set_linger(Some(Duration::ZERO))?;
    let mut stream = socket.connect(to).await?;
    if settings.ingress_proxy_protocol {
        // Our own address, not a caller's: the connection will carry many callers' challenges.
        let (from, family) = (stream.local_addr()?, if vip.is_ipv6() { "TCP6" } else { "TCP4" });
        let header =
            format!("PROXY {family} {} {vip} {} {}\r\n", from.ip(), from.port(), to.port());
        stream.write_all(header.as_bytes()).await?;
    }
    Ok(stream)
}

/// The best address to call `to` from in place of `vip`: on its interface, and most like `to`.
fn substitute_source(
    vip: IpAddr,
    to: IpAddr,
    assigned: &[Assignment],
    is_vip: impl Fn(IpAddr) -> bool,
) -> Option<IpAddr> {
    let interface = assigned.iter().find(|one| one.address == vip).map(|one| one.interface);
    let bits = |address: IpAddr| u128::from_be_bytes(Address::from(address).octets);
    let usable = assigned.iter().filter(|one| {
        one.is_global && one.address.is_ipv6() == to.is_ipv6() && !is_vip(one.address)
    });
    let best =
        usable.min_by_key(|one| (Some(one.interface) != interface, bits(one.address) ^ bits(to)));
    best.map(|one| one.address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_substitute_is_a_global_address_near_the_ingress_and_never_a_vip() {
        let address = |text: &str| text.parse::<IpAddr>().unwrap();
        let (vip, to) = (address("2001:db8::100"), address("2001:db8::101"));
        let mut assigned = Vec::new();
        for (added, interface, is_global, best) in [
            ("2001:db8::100", 2, true, None),
            ("2001:db8::101", 2, true, None),
            ("fe80::1", 2, false, None),
            ("192.0.2.1", 2, true, None),
            ("2001:db8::102", 3, true, Some("2001:db8::102")),
            ("2001:db8:9::1", 2, true, Some("2001:db8:9::1")),
            ("2001:db8::1", 2, true, Some("2001:db8::1")),
        ] {
            assigned.push(Assignment {
                address: address(added),
                interface,
                is_global,
                broadcasts: Vec::new(),
            });
            let chosen =
                substitute_source(vip, to, &assigned, |address| [vip, to].contains(&address));
            assert_eq!(chosen, best.map(address), "after {added}");
        }
    }
}
