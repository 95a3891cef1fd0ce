//! The packet parser never panics, and agrees with etherparse on every frame that both can read.

#![no_main]

use std::net::IpAddr;

use etherparse::{NetSlice, SlicedPacket, TransportSlice};
use libfuzzer_sys::fuzz_target;
use proxy_common::datapath::{HTTP_PORT, packet};

fuzz_target!(|frame: &[u8]| {
    let ours = packet::locate(frame).map(|packet| packet.segment);
    let awaited = packet::awaited_ack(frame);
    let Ok(SlicedPacket { link_exts, net: Some(net), transport, .. }) =
        SlicedPacket::from_ethernet(frame)
    else {
        return;
    };
    let (from, to, is_plain): (IpAddr, IpAddr, _) = match &net {
        NetSlice::Ipv4(ip) => (
            ip.header().source_addr().into(),
            ip.header().destination_addr().into(),
            ip.extensions().is_empty(),
        ),
        NetSlice::Ipv6(ip) => (
            ip.header().source_addr().into(),
            ip.header().destination_addr().into(),
            ip.extensions().is_empty(),
        ),
        NetSlice::Arp(_) => return assert!(ours.is_none()),
    };
    if let (Some((ack, acknowledged)), Some(TransportSlice::Tcp(tcp))) = (awaited, &transport) {
        assert!(tcp.syn() && tcp.ack() && tcp.source_port() == HTTP_PORT);
        assert_eq!(
            (ack.from, ack.to, ack.from_port),
            (to.into(), from.into(), tcp.destination_port())
        );
        assert_eq!(ack.sequence, tcp.acknowledgment_number());
        assert_eq!(acknowledged, tcp.sequence_number().wrapping_add(1));
    }
    match (ours, transport) {
        // A long chain of extension headers hides the ports, and counts as a SYN.
        (Some(ours), _)
            if ours.is_indirect && ours.opens && (ours.from_port, ours.sequence) == (0, 0) =>
        {
            assert_eq!((ours.from, ours.to), (from.into(), to.into()));
        }
        (Some(ours), Some(TransportSlice::Tcp(tcp))) => {
            assert_eq!((ours.from, ours.to), (from.into(), to.into()));
            assert_eq!((ours.from_port, HTTP_PORT), (tcp.source_port(), tcp.destination_port()));
            assert_eq!(
                (ours.sequence, ours.opens),
                (tcp.sequence_number(), tcp.syn() && !tcp.ack())
            );
        }
        // etherparse does not look inside a first fragment.
        (Some(ours), other) => assert!(ours.is_indirect && other.is_none()),
        (None, Some(TransportSlice::Tcp(tcp))) => {
            let is_untagged = link_exts.is_empty();
            assert!(!(is_plain && is_untagged && tcp.destination_port() == HTTP_PORT), "missed");
        }
        (None, _) => {}
    }
});
