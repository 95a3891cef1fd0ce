//! What a node's conntrack holds for callers of the API VIPs, in every zone.

use std::{fs, net::IpAddr};

use anyhow::{Context, Result};

use crate::{Host, lan::API_VIPS};

#[derive(Debug)]
pub struct Entry {
    pub caller_port: u16,
    pub seconds_left: u32,
    /// As the kernel prints it.
    pub line: String,
}

pub fn entries(node: &Host) -> Result<Vec<Entry>> {
    Ok(table(node)?.lines().filter_map(parse).collect())
}

/// Every entry, whoever's it is, as the kernel prints it.
pub fn table(node: &Host) -> Result<String> {
    let table = node.enter(|| fs::read_to_string("/proc/thread-self/net/nf_conntrack"));
    table.context("this test needs conntrack in /proc")
}

/// Either end may come first, as Open vSwitch starts an entry from a packet that leaves.
fn parse(line: &str) -> Option<Entry> {
    let value = |key| line.split(' ').find_map(|word| word.strip_prefix(key));
    let end = |address, port| Some((value(address)?.parse().ok()?, value(port)?.parse().ok()?));
    let ends: [(IpAddr, u16); 2] = [end("src=", "sport=")?, end("dst=", "dport=")?];
    let ours = ends.iter().position(|(address, port)| API_VIPS.contains(address) && *port == 80)?;
    Some(Entry {
        caller_port: ends[1 - ours].1,
        seconds_left: line.split_whitespace().nth(4)?.parse().ok()?,
        line: line.to_owned(),
    })
}
