//! The compiled tc and XDP programs against a table of packets.

use std::net::IpAddr;

use anyhow::Result;
use etherparse::{IpHeaders, IpNumber, Ipv4Header, PacketBuilder, TcpHeader};
use proxy_common::datapath::Budgets;
use proxy_lab::{
    bpf::{self, Programs},
    lan::{API_VIPS, addresses},
    packet::{self, finish},
};

pub const TC_NEXT: i32 = -1;
pub const TC_DROP: i32 = 2;
pub const XDP_DROP: i32 = 1;
pub const XDP_PASS: i32 = 2;

const CALLER: [IpAddr; 2] = addresses(50);
const NOT_HELD: [IpAddr; 2] = addresses(99);
const NODE: [IpAddr; 2] = addresses(1);
/// Where IP starts.
const IP: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// Ours, and charged to a budget.
    Metered,
    /// Ours, and only counted.
    Counted,
    Ignored,
}
use Kind::{Counted, Ignored, Metered};

fn tcp(family: usize, to: [IpAddr; 2], port: u16, flags: fn(&mut TcpHeader)) -> Vec<u8> {
    let mut header = TcpHeader::new(40_000, port, 7, 65535);
    flags(&mut header);
    finish(packet::ip(0, CALLER[family], to[family]).unwrap().tcp_header(header)).unwrap()
}

fn syn(family: usize) -> Vec<u8> {
    tcp(family, API_VIPS, 80, |header| header.syn = true)
}

fn ipv4_syn(change: fn(&mut Ipv4Header)) -> Vec<u8> {
    let mut header =
        Ipv4Header::new(0, 64, IpNumber::TCP, [192, 0, 2, 50], [192, 0, 2, 100]).unwrap();
    change(&mut header);
    let ip =
        PacketBuilder::ethernet2([2; 6], [0; 6]).ip(IpHeaders::Ipv4(header, Default::default()));
    finish(ip.tcp(40_000, 80, 7, 65535).syn()).unwrap()
}

/// An IPv6 SYN behind extension headers, each given as its kind and its bytes after the first.
fn ipv6_syn(extensions: &[(u8, &[u8])]) -> Vec<u8> {
    let mut frame = syn(1);
    for &(kind, rest) in extensions.iter().rev() {
        let next = std::mem::replace(&mut frame[IP + 6], kind);
        frame.splice(IP + 40..IP + 40, [&[next], rest].concat());
        frame[IP + 5] += 1 + rest.len() as u8;
    }
    frame
}

fn tagged(mut frame: Vec<u8>, tags: &[u8]) -> Vec<u8> {
    frame.splice(12..12, tags.iter().copied());
    frame
}

fn patched(mut frame: Vec<u8>, at: usize, byte: u8) -> Vec<u8> {
    frame[at] = byte;
    frame
}

fn cut(mut frame: Vec<u8>, missing: usize) -> Vec<u8> {
    frame.truncate(frame.len() - missing);
    frame
}

#[rustfmt::skip]
fn table() -> Vec<(String, Vec<u8>, Kind)> {
    const PADDING: &[u8] = &[0, 1, 4, 0, 0, 0, 0];
    const LONG_PADDING: &[u8] = &[1, 1, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let either = |family| {
        let udp = packet::ip(0, CALLER[family], API_VIPS[family]).unwrap().udp(40_000, 80);
        let mut datagram = Vec::new();
        udp.write(&mut datagram, &[2; 20]).unwrap();
        [
            ("SYN", syn(family), Metered),
            ("SYN asking for ECN", tcp(family, API_VIPS, 80, |h| (h.syn, h.ece, h.cwr) = (true, true, true)), Metered),
            ("SYN with FIN and RST", tcp(family, API_VIPS, 80, |h| (h.syn, h.fin, h.rst) = (true, true, true)), Metered),
            ("SYN in a VLAN", tagged(syn(family), &[0x81, 0, 0, 5]), Metered),
            ("SYN in two VLANs", tagged(syn(family), &[0x88, 0xa8, 0, 5, 0x81, 0, 0, 6]), Metered),
            ("SYN with ACK", tcp(family, API_VIPS, 80, |h| (h.syn, h.ack) = (true, true)), Counted),
            ("ACK", tcp(family, API_VIPS, 80, |h| h.ack = true), Counted),
            ("RST", tcp(family, API_VIPS, 80, |h| h.rst = true), Counted),
            ("the API's port", tcp(family, API_VIPS, 6443, |h| h.syn = true), Ignored),
            ("80 with its bytes swapped", tcp(family, API_VIPS, 80 << 8, |h| h.syn = true), Ignored),
            ("the node's own address", tcp(family, NODE, 80, |h| h.syn = true), Ignored),
            ("a VIP that is elsewhere", tcp(family, NOT_HELD, 80, |h| h.syn = true), Ignored),
            ("UDP", datagram, Ignored),
            ("cut before the flags", cut(syn(family), 7), Ignored),
            ("cut inside the port", cut(syn(family), 17), Ignored),
            ("cut after the IP header", cut(syn(family), 20), Ignored),
            ("a wrong IP version", patched(syn(family), IP, 0x55), Ignored),
            ("not IP", patched(syn(family), 13, 0x06), Ignored),
        ].map(|(what, frame, kind)| (format!("IPv{}: {what}", 4 + 2 * family), frame, kind))
    };
    let particular = [
        ("IPv4 options", ipv4_syn(|h| h.options = [1; 4].into()), Metered),
        ("the most IPv4 options", ipv4_syn(|h| h.options = [1; 40].into()), Metered),
        ("an IPv4 header too short", patched(syn(0), IP, 0x44), Ignored),
        ("an IPv4 header past the end", patched(syn(0), IP, 0x4f), Ignored),
        ("a first IPv4 fragment", ipv4_syn(|h| h.more_fragments = true), Metered),
        ("a fragment that hides the flags", cut(ipv4_syn(|h| h.more_fragments = true), 12), Metered),
        ("a later IPv4 fragment", ipv4_syn(|h| h.fragment_offset = 1.try_into().unwrap()), Ignored),
        ("hop-by-hop options", ipv6_syn(&[(0, PADDING)]), Metered),
        ("a chain of extensions", ipv6_syn(&[(0, PADDING), (60, LONG_PADDING), (43, &[0; 7])]), Metered),
        ("eight extensions", ipv6_syn(&[(60, PADDING); 8]), Metered),
        ("nine extensions", ipv6_syn(&[(60, PADDING); 9]), Ignored),
        ("a route with segments left", ipv6_syn(&[(43, &[0, 0, 1, 0, 0, 0, 0])]), Metered),
        ("an authentication header", ipv6_syn(&[(51, &[1, 0, 0, 0, 0, 0, 9, 0, 0, 0, 1])]), Metered),
        ("a first IPv6 fragment", ipv6_syn(&[(44, &[0, 0, 1, 0, 0, 0, 9])]), Metered),
        ("a later IPv6 fragment", ipv6_syn(&[(44, &[0, 0, 8, 0, 0, 0, 9])]), Ignored),
        ("an extension past the end", ipv6_syn(&[(60, &[200, 1, 4, 0, 0, 0, 0])]), Ignored),
    ].map(|(what, frame, kind)| (what.to_owned(), frame, kind));
    either(0).into_iter().chain(either(1)).chain(particular).collect()
}

fn load(budgets: Budgets) -> Result<Programs> {
    Programs::load(
        budgets,
        &[API_VIPS.map(|vip| (vip, true)), NOT_HELD.map(|vip| (vip, false))].concat(),
    )
}

#[test]
fn within_budget_every_packet_goes_on_unchanged_and_only_ours_are_counted() -> Result<()> {
    let mut programs = load(Budgets::OFF)?;
    let total = |programs: &Programs| {
        programs.counted().unwrap().iter().map(|(_, count)| count).sum::<u64>()
    };
    for (what, frame, kind) in table() {
        let before = total(&programs);
        assert_eq!(bpf::run(programs.tc()?, &frame)?, (TC_NEXT, frame.clone()), "tc, {what}");
        assert_eq!(total(&programs) - before, u64::from(kind != Ignored), "tc, {what}");
        let before = total(&programs);
        assert_eq!(bpf::run(programs.xdp()?, &frame)?, (XDP_PASS, frame.clone()), "XDP, {what}");
        assert_eq!(total(&programs) - before, u64::from(kind == Metered), "XDP, {what}");
    }
    Ok(())
}

#[test]
fn past_the_budget_only_syns_for_a_held_vip_are_dropped() -> Result<()> {
    let mut programs = load(crate::budgets::never_refilled(1, 1000))?;
    for family in [0, 1] {
        assert_eq!(bpf::run(programs.tc()?, &syn(family))?.0, TC_NEXT);
    }
    for (what, frame, kind) in table() {
        let wanted = if kind == Metered { (TC_DROP, XDP_DROP) } else { (TC_NEXT, XDP_PASS) };
        let verdicts = (bpf::run(programs.tc()?, &frame)?.0, bpf::run(programs.xdp()?, &frame)?.0);
        assert_eq!(verdicts, wanted, "{what}");
    }
    Ok(())
}
