//! The compiled tc and XDP programs against a table of packets. Each row's verdict, resulting bytes
//! and counter are checked, in each state of the budgets.

use std::{fs, net::IpAddr};

use anyhow::Result;
use etherparse::{TcpHeader, TcpOptionElement::*};
use proxy_common::datapath::Budgets;
use proxy_lab::{
    bpf::{self, Programs, TC_DROP, TC_NEXT, TC_REDIRECT, XDP_DROP, XDP_PASS, XDP_TX},
    lan::{API_VIPS, addresses},
};

use crate::{budgets::never_refilled, frames::*};

const NOT_HELD: [IpAddr; 2] = addresses(99);
const NODE: [IpAddr; 2] = addresses(1);
const SUBNET_BROADCAST: IpAddr = addresses(255)[0];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// A SYN that may have a cookie, and the maximum segment size that its cookie should hold.
    Ordinary(u16),
    /// A SYN that is charged and steered, but never answered with a cookie.
    Unanswered,
    /// Like that, but left to sk_lookup, as it may not reach TCP as it is.
    Indirect,
    /// An ACK with no socket and no cookie. Its connection is charged once.
    Stray,
    /// Ours, and dropped whatever the budgets.
    Absorbed,
    /// Ours, and only counted.
    Counted,
    Ignored,
}
use Kind::{Absorbed, Counted, Ignored, Indirect, Ordinary, Stray, Unanswered};

#[rustfmt::skip]
fn table() -> Vec<(String, Vec<u8>, Kind)> {
    const PADDING: &[u8] = &[0, 1, 4, 0, 0, 0, 0];
    const LONG_PADDING: &[u8] = &[1, 1, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let linux = [MaximumSegmentSize(1440), SelectiveAcknowledgementPermitted, Timestamp(1, 0), Noop, WindowScale(7)];
    let either = |family: usize| {
        let ours = |change: &dyn Fn(&mut TcpHeader)| tcp(CALLER[family], API_VIPS[family], 80, change);
        let syn_to = |to: [IpAddr; 2], port| tcp(CALLER[family], to[family], port, |h| h.syn = true);
        let plain = Ordinary([536, 1220][family]);
        let tcp_at = IP + [20, 40][family];
        [
            ("SYN", syn(family), plain),
            ("SYN with Linux's options", ours(&|h| { h.syn = true; h.set_options(&linux).unwrap() }), Ordinary(1440)),
            ("SYN with the most options", ours(&|h| { h.syn = true; h.set_options_raw(&[1; 40]).unwrap() }), plain),
            ("SYN with the last sequence number", ours(&|h| (h.syn, h.sequence_number) = (true, u32::MAX)), plain),
            ("SYN with data", syn_with_data(family), plain),
            ("SYN with Ethernet's padding", [syn(family), vec![0xee; 6]].concat(), plain),
            ("SYN asking for ECN", ours(&|h| (h.syn, h.ece, h.cwr) = (true, true, true)), plain),
            ("SYN in a VLAN", tagged(syn(family), &[0x81, 0, 0, 5]), plain),
            ("SYN in two VLANs", tagged(syn(family), &[0x88, 0xa8, 0, 5, 0x81, 0, 0, 6]), plain),
            ("SYN with FIN", ours(&|h| (h.syn, h.fin) = (true, true)), Unanswered),
            ("SYN with RST", ours(&|h| (h.syn, h.rst) = (true, true)), Unanswered),
            ("SYN with a header too short", patched(syn(family), tcp_at + 12, 0x40), Unanswered),
            ("SYN with a header past the end", patched(syn(family), tcp_at + 12, 0xf0), Unanswered),
            ("SYN from a group's hardware address", patched(syn(family), 6, 0x01), Unanswered),
            ("SYN from the VIP", syn_from(&API_VIPS[family].to_string()), Unanswered),
            ("SYN from no address", syn_from(["0.0.0.0", "::"][family]), Unanswered),
            ("SYN from loopback", syn_from(["127.0.0.1", "::1"][family]), Unanswered),
            ("SYN from a multicast group", syn_from(["224.0.0.1", "ff02::1"][family]), Unanswered),
            ("SYN with ACK", ours(&|h| (h.syn, h.ack, h.source_port) = (true, true, 1)), Stray),
            ("ACK", ours(&|h| (h.ack, h.source_port) = (true, 2)), Stray),
            ("ACK with a signature", ours(&|h| { (h.ack, h.source_port) = (true, 3); sign_with_md5(h) }), Stray),
            ("ACK with FIN", ours(&|h| (h.ack, h.fin, h.source_port) = (true, true, 4)), Stray),
            ("FIN alone", ours(&|h| h.fin = true), Absorbed),
            ("no flags", ours(&|_| {}), Absorbed),
            ("RST", ours(&|h| h.rst = true), Counted),
            ("the API's port", syn_to(API_VIPS, 6443), Ignored),
            ("80 with its bytes swapped", syn_to(API_VIPS, 80 << 8), Ignored),
            ("the node's own address", syn_to(NODE, 80), Ignored),
            ("a VIP that is elsewhere", syn_to(NOT_HELD, 80), Ignored),
            ("UDP", udp(family), Ignored),
            ("cut before the flags", cut(syn(family), 7), Ignored),
            ("cut inside the port", cut(syn(family), 17), Ignored),
            ("cut after the IP header", cut(syn(family), 20), Ignored),
            ("a wrong IP version", patched(syn(family), IP, 0x55), Ignored),
            ("not IP", patched(syn(family), 13, 0x06), Ignored),
        ].map(|(what, frame, kind)| (format!("IPv{}: {what}", 4 + 2 * family), frame, kind))
    };
    // Its length covers only the first two of its three extension headers.
    let chain_in_fragment = patched(ipv6_syn(&[(44, &[0, 0, 1, 0, 0, 0, 9]), OPTIONS, OPTIONS]), IP + 5, 16);
    let particular = [
        ("from the broadcast address", syn_from("255.255.255.255"), Unanswered),
        ("from the subnet's broadcast address", syn_from("192.0.2.255"), Unanswered),
        ("from IPv4 mapped into IPv6", syn_from("::ffff:192.0.2.50"), Unanswered),
        ("IPv4 options", ipv4_syn(|h| h.options = [1; 4].into()), Unanswered),
        ("the most IPv4 options", ipv4_syn(|h| h.options = [1; 40].into()), Unanswered),
        ("an IPv4 header too short", patched(syn(0), IP, 0x44), Ignored),
        ("an IPv4 header past the end", patched(syn(0), IP, 0x4f), Ignored),
        ("a first IPv4 fragment", ipv4_syn(|h| h.more_fragments = true), Indirect),
        ("a fragment that hides the flags", cut(ipv4_syn(|h| h.more_fragments = true), 12), Indirect),
        ("a fragment whose padding looks like a reset", patched(patched(ipv4_syn(|h| h.more_fragments = true), IP + 3, 28), IP + 33, 0x04), Stray),
        ("a later IPv4 fragment", ipv4_syn(|h| h.fragment_offset = 1.try_into().unwrap()), Ignored),
        ("hop-by-hop options", ipv6_syn(&[(0, PADDING)]), Unanswered),
        ("a chain of extensions", ipv6_syn(&[(0, PADDING), (60, LONG_PADDING), (43, &[0; 7])]), Unanswered),
        ("eight extensions", ipv6_syn(&[(60, PADDING); 8]), Unanswered),
        ("nine extensions", ipv6_syn(&[(60, PADDING); 9]), Indirect),
        ("a chain that goes on in the next fragment", cut(chain_in_fragment.clone(), 28), Indirect),
        ("the same, with padding that looks like the end of the chain", patched(chain_in_fragment, IP + 56, 17), Indirect),
        ("a route with segments left", ipv6_syn(&[(43, &[0, 0, 1, 0, 0, 0, 0])]), Indirect),
        ("an authentication header", ipv6_syn(&[(51, &[1, 0, 0, 0, 0, 0, 9, 0, 0, 0, 1])]), Indirect),
        ("a first IPv6 fragment", ipv6_syn(&[(44, &[0, 0, 1, 0, 0, 0, 9])]), Indirect),
        ("a later IPv6 fragment", ipv6_syn(&[(44, &[0, 0, 8, 0, 0, 0, 9])]), Ignored),
        ("an extension past the end", ipv6_syn(&[(60, &[200, 1, 4, 0, 0, 0, 0])]), Ignored),
    ].map(|(what, frame, kind)| (what.to_owned(), frame, kind));
    either(0).into_iter().chain(either(1)).chain(particular).collect()
}

#[derive(Clone, Copy, Debug)]
pub enum Hook {
    Tc,
    Xdp,
}
use Hook::{Tc, Xdp};

/// What a program did with one frame.
#[derive(Debug, PartialEq)]
pub struct Effect {
    pub verdict: i32,
    pub frame: Vec<u8>,
    pub counts: Vec<(&'static str, u64)>,
}

pub fn effect(verdict: i32, frame: &[u8], counters: &[&'static str]) -> Effect {
    let counts = counters.iter().map(|&counter| (counter, 1)).collect();
    Effect { verdict, frame: frame.to_vec(), counts }
}

pub fn run(programs: &mut Programs, hook: Hook, frame: &[u8]) -> Result<Effect> {
    let (verdict, frame) = match hook {
        Tc => bpf::run(programs.tc()?, frame),
        Xdp => bpf::run(programs.xdp()?, frame),
    }?;
    Ok(Effect { verdict, frame, counts: programs.take_counts()? })
}

/// What happens to a frame that opens no connection, whatever the budgets.
fn untouched(hook: Hook, kind: Kind, frame: &[u8]) -> Effect {
    match (hook, kind) {
        (Tc, Absorbed) => effect(TC_DROP, frame, &["ack_absorbed"]),
        (Xdp, Absorbed) => effect(XDP_DROP, frame, &["ack_absorbed"]),
        (Tc, Counted | Stray) => effect(TC_NEXT, frame, &["tc_passed"]),
        (Tc, _) => effect(TC_NEXT, frame, &[]),
        (Xdp, _) => effect(XDP_PASS, frame, &[]),
    }
}

fn load(budgets: Budgets) -> Result<Programs> {
    let vips = [API_VIPS.map(|vip| (vip, true)), NOT_HELD.map(|vip| (vip, false))].concat();
    let mut programs = Programs::load(budgets, &vips)?;
    programs.allow_cookies(&[API_VIPS[0], API_VIPS[1], SUBNET_BROADCAST])?;
    Ok(programs)
}

#[test]
fn within_the_budgets_every_sound_packet_goes_on_unchanged() -> Result<()> {
    for hook in [Tc, Xdp] {
        let programs = &mut load(never_refilled(1000, 1000))?;
        for (what, frame, kind) in table() {
            let wanted = match (hook, kind) {
                (_, Stray | Absorbed | Counted | Ignored) => untouched(hook, kind, &frame),
                (Tc, Indirect) => effect(TC_NEXT, &frame, &["tc_passed"]),
                // There is no agent here, so tc finds no listener when it tries to steer.
                (Tc, _) => effect(TC_NEXT, &frame, &["tc_failed"]),
                (Xdp, _) => effect(XDP_PASS, &frame, &["xdp_passed"]),
            };
            assert_eq!(run(programs, hook, &frame)?, wanted, "{hook:?}, {what}");
        }
    }
    Ok(())
}

/// What happens to a frame once a budget is spent. `reply` is the frame as the program left it.
fn past_budget(
    hook: Hook,
    kind: Kind,
    frame: &[u8],
    reply: &[u8],
    dropped: [&'static str; 2],
) -> Effect {
    let cookie = |mss| syn_ack_of(frame, tcp_header_of(reply).sequence_number, mss);
    match (hook, kind) {
        (_, Absorbed | Counted | Ignored) => untouched(hook, kind, frame),
        (Tc, Ordinary(mss)) => effect(TC_REDIRECT, &cookie(mss), &["tc_cookie_sent"]),
        (Xdp, Ordinary(mss)) => effect(XDP_TX, &cookie(mss), &["xdp_cookie_sent"]),
        (Tc, _) => effect(TC_DROP, frame, &dropped[..1]),
        (Xdp, _) => effect(XDP_DROP, frame, &dropped[1..]),
    }
}

#[test]
fn past_its_sources_budget_an_ordinary_syn_becomes_a_cookie_and_another_is_dropped() -> Result<()> {
    for hook in [Tc, Xdp] {
        let programs = &mut load(never_refilled(1, 1000))?;
        for (what, frame, kind) in table() {
            // This spends the source's budget, unless an earlier row has.
            run(programs, hook, &frame)?;
            let (found, dropped) =
                (run(programs, hook, &frame)?, ["tc_dropped_source", "xdp_dropped_source"]);
            assert_eq!(
                found,
                past_budget(hook, kind, &frame, &found.frame, dropped),
                "{hook:?}, {what}"
            );
        }
    }
    Ok(())
}

#[test]
fn past_the_total_an_ordinary_syn_becomes_a_cookie_that_can_be_redeemed() -> Result<()> {
    for hook in [Tc, Xdp] {
        // A total of 200 has room for every row's handshake.
        let programs = &mut load(never_refilled(1000, 200))?;
        (0..200).try_for_each(|_| run(programs, hook, &syn(0)).map(drop))?;
        for (what, frame, kind) in table() {
            let found = run(programs, hook, &frame)?;
            let dropped = ["tc_dropped_total", "xdp_dropped_total"];
            assert_eq!(
                found,
                past_budget(hook, kind, &frame, &found.frame, dropped),
                "{hook:?}, {what}"
            );
            if let Ordinary(_) = kind {
                let (wrong, right) = (ack_of(&found.frame, 1 << 20), ack_of(&found.frame, 0));
                let redeemed = match hook {
                    Tc => effect(TC_NEXT, &right, &["tc_passed", "cookie_redeemed"]),
                    Xdp => effect(XDP_PASS, &right, &["xdp_passed", "cookie_redeemed"]),
                };
                let wanted = [past_budget(hook, Stray, &wrong, &wrong, dropped), redeemed];
                let found = [run(programs, hook, &wrong)?, run(programs, hook, &right)?];
                assert_eq!(found, wanted, "{hook:?}, the ACKs after {what}");
            }
        }
    }
    Ok(())
}

/// Every packet on the interface would pay for that call, and most are not ours.
#[test]
fn no_program_is_a_mere_call_of_its_body() -> Result<()> {
    let object = aya_obj::Object::parse(&fs::read(bpf::object())?)?;
    let mut names = Vec::from_iter(object.functions.values().map(|function| &function.name));
    names.retain(|name| name.contains("http01_"));
    names.sort();
    assert_eq!(names, ["http01_egress", "http01_lookup", "http01_tc", "http01_xdp"]);
    Ok(())
}

/// The verifier gives up at a million instructions, and the agent's start waits for it.
#[test]
fn the_verifier_has_little_to_do() -> Result<()> {
    let mut programs = Programs::load_answering(never_refilled(1, 1), &[])?;
    for info in [
        programs.tc()?.info()?,
        programs.xdp()?.info()?,
        programs.lookup()?.info()?,
        programs.egress()?.info()?,
    ] {
        let (name, count) =
            (info.name_as_str().unwrap(), info.verified_instruction_count().unwrap());
        println!("{name}: {count} instructions verified");
        assert!(count < 250_000, "{name}: {count} instructions");
    }
    Ok(())
}
