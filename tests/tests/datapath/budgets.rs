//! The order and the size of the guard's budgets, in the compiled programs.

use std::net::IpAddr;

use anyhow::Result;
use proxy_common::datapath::{Budget, Budgets};
use proxy_lab::{
    bpf::{self, Programs},
    lan::API_VIPS,
    packet::{self, stranger},
};

use crate::packets::{TC_NEXT, XDP_PASS};

/// Bursts whose tokens come back once an hour, so that no result depends on the clock.
pub fn never_refilled(source: u64, total: u64) -> Budgets {
    const HOUR_NS: u64 = 3_600_000_000_000;
    let budget = |burst: u64| Budget { interval_ns: HOUR_NS, slack_ns: HOUR_NS * (burst - 1) };
    Budgets { source: budget(source), total: budget(total), reserve: budget(2) }
}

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
    assert_eq!(programs.counted()?[1..], [("tc_dropped_source", 47), ("tc_dropped_total", 48)]);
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
