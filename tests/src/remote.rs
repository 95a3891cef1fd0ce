//! Real callers beyond a router, each a source of its own to the guard. The client plays them all.

use std::{
    collections::VecDeque,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use socket2::Socket;

use crate::{
    Site, crowd::failed_validations, flood::raise_file_limit, http, lan::addresses,
    load::repeat_during, site::CLIENT,
};

pub const VALIDATORS: u8 = 50;
const BUSY_HOSTS: u8 = 20;
/// Connections a second from each busy host, which is just within a source's default budget.
const BUSY_RATE: u32 = 15;
const PREFIXES: [&str; 2] = ["198.51.100.128/25", "2001:db8:7::/48"];

pub struct Remote<'a>(&'a Site);

impl<'a> Remote<'a> {
    pub fn new(site: &'a Site) -> Result<Self> {
        for (prefix, client) in PREFIXES.into_iter().zip(addresses(CLIENT)) {
            site.client.run(&format!("ip route add local {prefix} dev lo"))?;
            site.node.run(&format!("ip route add {prefix} via {client}"))?;
        }
        Ok(Self(site))
    }

    /// Fifty validators call `vip` at once. Gives the errors of those that failed.
    pub fn failed_validations(&self, vip: IpAddr) -> Vec<String> {
        failed_validations(&self.0.client, (0..VALIDATORS).map(|n| address(n, vip)), vip)
    }

    /// Twenty hosts each ask `vip` for a challenge 15 times a second, until `action` returns.
    pub fn busy_during(&self, vip: IpAddr, action: impl FnOnce() -> Result<()>) -> Result<()> {
        raise_file_limit()?;
        let (open, start) = (Mutex::new(VecDeque::<Socket>::new()), Instant::now());
        let (hosts, request) = (usize::from(BUSY_HOSTS), http::challenge_request("junk"));
        let round = |round: u32| {
            let due = Duration::from_secs(round.into()) / BUSY_RATE;
            thread::sleep(due.saturating_sub(start.elapsed()));
            let open = &mut *open.lock().expect("no holder panics");
            // The last round's connections have opened by now, unless the guard refused them.
            for socket in open.iter().take(hosts) {
                let _ = socket.send(request.as_bytes());
            }
            open.truncate(hosts * BUSY_RATE as usize);
            self.0.client.enter(|| {
                for n in VALIDATORS..VALIDATORS + BUSY_HOSTS {
                    open.push_front(http::begin_connection(
                        (address(n, vip), 0).into(),
                        (vip, 80).into(),
                    )?);
                }
                Ok(())
            })
        };
        repeat_during(Duration::ZERO, round, action).map(drop)
    }
}

/// The address of caller `n` in the family of `vip`.
pub fn address(n: u8, vip: IpAddr) -> IpAddr {
    match vip {
        IpAddr::V4(_) => Ipv4Addr::new(198, 51, 100, 128 + n).into(),
        IpAddr::V6(_) => Ipv6Addr::new(0x2001, 0xdb8, 7, n.into(), 0, 0, 0, 1).into(),
    }
}
