//! The order and the size of the guard's budgets, in the compiled programs.

use std::net::IpAddr;

use anyhow::Result;
use proxy_common::datapath::{Budget, Budgets};
use proxy_lab::{
    bpf::{self, Programs, TC_NEXT, TC_REDIRECT, XDP_PASS},
    lan::API_VIPS,
    packet::{self, stranger},
};

use crate::frames;

/// Bursts whose tokens come back once an hour, so that no result depends on the clock.
pub fn never_refilled(source: u64, total: u64) -> Budgets {
    const HOUR_NS: u64 = 3_600_000_000_000;
    let budget = |burst: u64| Budget { interval_ns: HOUR_NS, slack_ns: HOUR_NS * (burst - 1) };
    Budgets { source: budget(source), total: budget(total), reserve: budget(2) }
}

/// Without a lease, so no cookie is sent.
fn load(source: u64, total: u64) -> Result<Programs> {
    Programs::load(never_refilled(source, total), &[(API_VIPS[1], true)])
}

fn syn(from: IpAddr, attempt: u32) -> Vec<u8> {
    packet::syn(0, (from, 40_000).into(), (API_VIPS[1], 80).into(), attempt).unwrap()
}

fn passes(programs: &mut Programs, from: IpAddr, attempt: u32) -> bool {
    bpf::run(programs.tc().unwrap(), &syn(from, attempt)).unwrap().0 == TC_NEXT
}

#[test]
fn a_source_is_a_64_and_what_it_overspends_costs_the_total_nothing() -> Result<()> {
    let programs = &mut load(3, 5)?;
    let neighbour = |n: u32| format!("2001:db8:7::{n}").parse().unwrap();
    assert_eq!((0..50).filter(|&n| passes(programs, neighbour(n), n)).count(), 3);
    assert_eq!((0..50).filter(|&n| passes(programs, stranger(n), n)).count(), 2);
    assert_eq!(
        programs.take_counts()?,
        [("tc_failed", 5), ("tc_dropped_source", 47), ("tc_dropped_total", 48)]
    );
    Ok(())
}

#[test]
fn a_syn_that_xdp_charged_is_not_charged_again_by_tc() -> Result<()> {
    let programs = &mut load(3, 100)?;
    for attempt in 0..3 {
        assert_eq!(bpf::run(programs.xdp()?, &syn(stranger(0), attempt))?.0, XDP_PASS);
        assert!(passes(programs, stranger(0), attempt));
    }
    assert!(!passes(programs, stranger(0), 2), "a payment serves once");
    Ok(())
}

#[test]
fn acks_with_no_socket_pay_once_for_each_connection_whichever_hooks_they_cross() -> Result<()> {
    let programs = &mut load(3, 100)?;
    let ack = |port| {
        frames::tcp(stranger(0), API_VIPS[1], 80, |tcp| (tcp.ack, tcp.source_port) = (true, port))
    };
    assert_eq!(bpf::run(programs.xdp()?, &ack(1))?.0, XDP_PASS);
    assert_eq!(passed(programs, &[1; 50].map(ack)), 50);
    assert_eq!(passed(programs, &[2, 3, 4, 5].map(ack)), 2);
    Ok(())
}

#[test]
fn the_reserve_is_bounded_and_only_for_repeats() -> Result<()> {
    let programs = &mut load(100, 1)?;
    assert!(passes(programs, stranger(0), 0));
    assert_eq!((1..10).filter(|&n| passes(programs, stranger(n), n)).count(), 0);
    assert_eq!((1..10).filter(|&n| passes(programs, stranger(n), n)).count(), 2);
    Ok(())
}

#[test]
fn a_repeat_never_passes_its_own_sources_budget() -> Result<()> {
    let programs = &mut load(1, 1)?;
    assert!(passes(programs, stranger(0), 0));
    assert!(!passes(programs, stranger(1), 1));
    assert!(!passes(programs, stranger(1), 1));
    Ok(())
}

#[test]
fn a_source_that_keeps_being_dropped_leaves_the_reserve_to_others() -> Result<()> {
    let programs = &mut load(100, 1)?;
    assert!(passes(programs, stranger(0), 0));
    assert_eq!((1..20).chain(1..20).filter(|&n| passes(programs, stranger(0), n)).count(), 0);
    assert!(!passes(programs, stranger(1), 0));
    assert!(passes(programs, stranger(1), 0));
    Ok(())
}

/// With cookies, and a total that is spent.
fn load_spent(source: u64) -> Result<Programs> {
    let mut programs = load(source, 1)?;
    programs.allow_cookies(&[])?;
    assert!(passes(&mut programs, stranger(9999), 0));
    programs.take_counts()?;
    Ok(programs)
}

/// Sends a SYN, demands a cookie for it, and gives the ACK that returns that cookie.
fn handshake(programs: &mut Programs, from: IpAddr, attempt: u32) -> Vec<u8> {
    let (verdict, reply) = bpf::run(programs.tc().unwrap(), &syn(from, attempt)).unwrap();
    assert_eq!(verdict, TC_REDIRECT);
    frames::ack_of(&reply, 0)
}

fn passed(programs: &mut Programs, frames: &[Vec<u8>]) -> usize {
    frames.iter().filter(|one| bpf::run(programs.tc().unwrap(), one).unwrap().0 == TC_NEXT).count()
}

#[test]
fn a_source_past_its_budget_gets_cookies_and_at_most_twice_that_budget_through() -> Result<()> {
    let programs = &mut load(3, 100)?;
    programs.allow_cookies(&[])?;
    assert!((0..3).all(|n| passes(programs, stranger(0), n)));
    let acks: Vec<_> = (3..20).map(|n| handshake(programs, stranger(0), 1000 * n)).collect();
    assert_eq!(passed(programs, &acks), 3);
    Ok(())
}

#[test]
fn a_replayed_cookie_spends_its_sources_budget_and_leaves_the_total_to_others() -> Result<()> {
    let programs = &mut load_spent(3)?;
    let acks = [0, 1].map(|n| handshake(programs, stranger(n), 0));
    programs.take_counts()?;
    assert_eq!(passed(programs, &vec![acks[0].clone(); 100]), 3);
    let counts = [("tc_passed", 3), ("tc_dropped_source", 97), ("cookie_redeemed", 3)];
    assert_eq!(programs.take_counts()?, counts);
    assert_eq!(passed(programs, &acks[1..]), 1);
    Ok(())
}

#[test]
fn handshakes_are_bounded_and_neither_forged_syns_nor_a_busy_host_can_spend_them_all() -> Result<()>
{
    let programs = &mut load_spent(100)?;
    let quiet: Vec<_> = (1..500).map(|n| handshake(programs, stranger(n << 16), 0)).collect();
    let busy: Vec<_> = (0..50).map(|n| handshake(programs, stranger(0), n)).collect();
    // With so small a total each allowance has its least size, and the reserve has two of its own.
    assert_eq!((passed(programs, &busy), passed(programs, &quiet)), (8, 8 + 10));
    Ok(())
}

/// A total whose allowances for handshakes are 125 each, and a reserve of 400 that is 599 for them.
fn load_spent_with_reserve() -> Result<Programs> {
    let budgets = Budgets { reserve: never_refilled(400, 1).source, ..never_refilled(100, 1001) };
    let mut programs = Programs::load(budgets, &[(API_VIPS[1], true)])?;
    programs.allow_cookies(&[])?;
    assert!((0..1001).all(|n| passes(&mut programs, stranger(9 << 16 | n), 0)));
    Ok(programs)
}

#[test]
fn one_prefix_cannot_take_the_reserve_by_connecting_or_by_replaying() -> Result<()> {
    for (sources, copies) in [(2000, 1), (500, 4)] {
        let programs = &mut load_spent_with_reserve()?;
        let crowd: Vec<_> =
            (0..sources).flat_map(|n| vec![handshake(programs, stranger(n), 0); copies]).collect();
        let others: Vec<_> =
            (0..100).map(|n| handshake(programs, stranger(1 << 16 | n), 0)).collect();
        // A prefix stays quiet for 100 handshakes, and for one more in each second that this takes.
        let taken = passed(programs, &crowd);
        assert!((250 + 100..250 + 160).contains(&taken), "{taken}");
        assert_eq!(passed(programs, &others), 100);
    }
    Ok(())
}

#[test]
fn busy_neighbours_and_forged_syns_take_nothing_from_a_quiet_source_in_their_prefix() -> Result<()>
{
    let programs = &mut load_spent_with_reserve()?;
    // Each of these gets a cookie, and never returns it.
    (100..1000).for_each(|n| drop(handshake(programs, stranger(n), 0)));
    let busy: Vec<_> = (0..500).map(|n| handshake(programs, stranger(n / 100), 1000 * n)).collect();
    let quiet: Vec<_> = (1000..1180).map(|n| handshake(programs, stranger(n), 0)).collect();
    assert!(passed(programs, &busy) < 175);
    assert_eq!(passed(programs, &quiet), 180);
    Ok(())
}

#[test]
fn a_handshake_that_xdp_charged_is_not_charged_again_by_tc() -> Result<()> {
    let programs = &mut load_spent(1)?;
    let ack = handshake(programs, stranger(0), 0);
    programs.take_counts()?;
    assert_eq!(bpf::run(programs.xdp()?, &ack)?.0, XDP_PASS);
    assert_eq!(passed(programs, &[ack.clone(), ack]), 1, "a payment serves once");
    let counts =
        [("tc_passed", 1), ("tc_dropped_source", 1), ("xdp_passed", 1), ("cookie_redeemed", 1)];
    assert_eq!(programs.take_counts()?, counts);
    Ok(())
}
