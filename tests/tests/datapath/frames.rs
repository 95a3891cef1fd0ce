//! Frames for the packet table, and the replies that they should get. etherparse does the sums.

use std::{
    net::IpAddr,
    sync::atomic::{AtomicU32, Ordering},
};

use etherparse::{
    IpHeaders, IpNumber, Ipv4Header, NetSlice, PacketBuilder, SlicedPacket, TcpHeader,
    TcpOptionElement, TransportSlice,
};
use proxy_lab::{
    lan::{API_VIPS, addresses},
    packet::{self, finish},
};

pub const CALLER: [IpAddr; 2] = addresses(50);
/// Where IP starts, in a frame with no VLAN tag.
pub const IP: usize = 14;

/// Each frame has a number of its own, or the guard would take it for a retransmission.
fn header(port: u16) -> TcpHeader {
    static SEQUENCE: AtomicU32 = AtomicU32::new(0);
    TcpHeader::new(40_000, port, SEQUENCE.fetch_add(1000, Ordering::Relaxed), 65535)
}

pub fn tcp(from: IpAddr, to: IpAddr, port: u16, change: impl Fn(&mut TcpHeader)) -> Vec<u8> {
    let mut header = header(port);
    change(&mut header);
    finish(packet::ip(0, from, to).unwrap().tcp_header(header)).unwrap()
}

pub fn syn_from(from: &str) -> Vec<u8> {
    let from: IpAddr = from.parse().unwrap();
    tcp(from, API_VIPS[usize::from(from.is_ipv6())], 80, |header| header.syn = true)
}

pub fn syn(family: usize) -> Vec<u8> {
    syn_from(&CALLER[family].to_string())
}

pub fn syn_with_data(family: usize) -> Vec<u8> {
    let (ip, mut frame) = (packet::ip(0, CALLER[family], API_VIPS[family]).unwrap(), Vec::new());
    ip.tcp_header(header(80)).syn().write(&mut frame, &[b'x'; 1000]).unwrap();
    frame
}

pub fn udp(family: usize) -> Vec<u8> {
    let (ip, mut frame) = (packet::ip(0, CALLER[family], API_VIPS[family]).unwrap(), Vec::new());
    ip.udp(40_000, 80).write(&mut frame, &[2; 20]).unwrap();
    frame
}

pub fn ipv4_syn(change: fn(&mut Ipv4Header)) -> Vec<u8> {
    let mut ip = Ipv4Header::new(0, 64, IpNumber::TCP, [192, 0, 2, 50], [192, 0, 2, 100]).unwrap();
    change(&mut ip);
    let ip = PacketBuilder::ethernet2([2; 6], [0; 6]).ip(IpHeaders::Ipv4(ip, Default::default()));
    finish(ip.tcp_header(header(80)).syn()).unwrap()
}

/// An IPv6 SYN behind extension headers, each given as its kind and its bytes after the first.
pub fn ipv6_syn(extensions: &[(u8, &[u8])]) -> Vec<u8> {
    extended(syn(1), extensions)
}

pub fn extended(mut frame: Vec<u8>, extensions: &[(u8, &[u8])]) -> Vec<u8> {
    for &(kind, rest) in extensions.iter().rev() {
        let next = std::mem::replace(&mut frame[IP + 6], kind);
        frame.splice(IP + 40..IP + 40, [&[next], rest].concat());
        frame[IP + 5] += 1 + rest.len() as u8;
    }
    frame
}

/// Destination options that hold only padding.
pub const OPTIONS: (u8, &[u8]) = (60, &[0, 1, 4, 0, 0, 0, 0]);

/// Conntrack ignores a signature, and TCP discards the segment without a reset.
pub fn sign_with_md5(header: &mut TcpHeader) {
    header.set_options_raw(&[[1, 1, 19, 18], [7; 4], [7; 4], [7; 4], [7; 4]].concat()).unwrap();
}

pub fn tagged(mut frame: Vec<u8>, tags: &[u8]) -> Vec<u8> {
    frame.splice(12..12, tags.iter().copied());
    frame
}

pub fn patched(mut frame: Vec<u8>, at: usize, byte: u8) -> Vec<u8> {
    frame[at] = byte;
    frame
}

pub fn cut(mut frame: Vec<u8>, missing: usize) -> Vec<u8> {
    frame.truncate(frame.len() - missing);
    frame
}

pub fn tcp_header_of(frame: &[u8]) -> TcpHeader {
    match SlicedPacket::from_ethernet(frame).unwrap().transport {
        Some(TransportSlice::Tcp(tcp)) => tcp.to_header(),
        _ => panic!("no TCP in {frame:02x?}"),
    }
}

pub fn data_length_of(frame: &[u8]) -> u32 {
    let payload = SlicedPacket::from_ethernet(frame).unwrap().ip_payload().unwrap().payload.len();
    (payload - tcp_header_of(frame).header_len()) as u32
}

/// The SYN-ACK that should carry `cookie` back to the sender of `syn`.
pub fn syn_ack_of(syn: &[u8], cookie: u32, mss: u16) -> Vec<u8> {
    answer(syn, cookie, &[], |header| {
        header.syn = true;
        header.set_options(&[TcpOptionElement::MaximumSegmentSize(mss)]).unwrap();
    })
}

/// The ACK that ends the handshake of `syn_ack`, with `error` added to the cookie.
pub fn ack_of(syn_ack: &[u8], error: u32) -> Vec<u8> {
    answer(syn_ack, tcp_header_of(syn_ack).acknowledgment_number, &[], |header| {
        header.acknowledgment_number = header.acknowledgment_number.wrapping_add(error);
    })
}

/// A frame that acknowledges the first byte of `frame`, by the same link and VLANs.
pub fn answer(
    frame: &[u8],
    sequence: u32,
    data: &[u8],
    change: impl Fn(&mut TcpHeader),
) -> Vec<u8> {
    let (sliced, asked) = (SlicedPacket::from_ethernet(frame).unwrap(), tcp_header_of(frame));
    let (from, to): (IpAddr, IpAddr) = match sliced.net.unwrap() {
        NetSlice::Ipv4(ip) => {
            (ip.header().source_addr().into(), ip.header().destination_addr().into())
        }
        NetSlice::Ipv6(ip) => {
            (ip.header().source_addr().into(), ip.header().destination_addr().into())
        }
        NetSlice::Arp(_) => panic!("no IP in {frame:02x?}"),
    };
    let mut header = TcpHeader::new(asked.destination_port, asked.source_port, sequence, 2048);
    (header.ack, header.acknowledgment_number) = (true, asked.sequence_number.wrapping_add(1));
    change(&mut header);
    let untagged = packet::segment(0, to, from, header, data).unwrap();
    let tags = &frame[12..12 + 4 * sliced.link_exts.len()];
    [&frame[6..12], &frame[..6], tags, &untagged[12..]].concat()
}
