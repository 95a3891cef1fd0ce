//! The agent's side of the eBPF maps. proxy-ebpf/src/maps.rs has their layouts.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use aya::{
    Ebpf,
    maps::{Array, HashMap, Map, MapData, MapError, PerCpuArray, SockMap},
};
use proxy_common::{
    datapath::{
        Address, Counters,
        challenge::{self, HostKey, THUMBPRINT_LENGTH},
        listener_slot, name,
    },
    settings::{Account, Settings},
};

use crate::listeners::Listeners;

type Octets = [u8; 16];

pub struct Maps {
    vips: HashMap<MapData, Octets, u8>,
    never_answered: HashMap<MapData, Octets, u8>,
    counters: PerCpuArray<MapData, [u64; Counters::NAMES.len()]>,
    /// The tags that a frame may have had, whether tc is attached, and whether XDP has missed one.
    vlans: Array<MapData, [u8; 3]>,
    unseen: HashMap<MapData, u32, Octets>,
    diverted: HashMap<MapData, Octets, Octets>,
    _sockets: SockMap<MapData>,
}

impl Maps {
    pub fn new(
        ebpf: &mut Ebpf,
        settings: &Settings,
        listeners: &Listeners,
    ) -> Result<Self, MapError> {
        let mut sockets: SockMap<_> = take(ebpf, name::LISTENERS)?;
        for (loopback, socket) in &listeners.sockets {
            sockets.set(listener_slot(loopback.is_ipv6()), socket, 0)?;
        }
        if let Some(thumbprint) = answered_account(settings) {
            let mut hosts: HashMap<_, HostKey, [u8; THUMBPRINT_LENGTH]> = take(ebpf, name::HOSTS)?;
            host_keys(settings).try_for_each(|host| hosts.insert(host, thumbprint, 0))?;
        }
        let mut maps = Self {
            vips: take(ebpf, name::VIPS)?,
            never_answered: take(ebpf, name::NEVER_ANSWERED)?,
            counters: take(ebpf, name::COUNTERS)?,
            vlans: take(ebpf, name::VLANS)?,
            unseen: take(ebpf, name::UNSEEN)?,
            diverted: take(ebpf, name::DIVERTED)?,
            _sockets: sockets,
        };
        settings.api_vips.iter().try_for_each(|&vip| maps.set_held(vip, false))?;
        Ok(maps)
    }

    pub fn set_held(&mut self, vip: IpAddr, held: bool) -> Result<(), MapError> {
        self.vips.insert(Address::from(vip).octets, u8::from(held), 0)
    }

    /// Replaces the sources that get no cookie. Those that come last are left out if the map is full.
    pub fn set_never_answered(&mut self, sources: impl Iterator<Item = IpAddr>) {
        let wanted: Vec<_> = sources.map(|source| Address::from(source).octets).collect();
        let present: BTreeSet<_> = self.never_answered.keys().flatten().collect();
        for stale in present.iter().filter(|source| !wanted.contains(source)) {
            let _ = self.never_answered.remove(stale);
        }
        for new in wanted.iter().filter(|source| !present.contains(*source)) {
            let _ = self.never_answered.insert(new, 1, 0);
        }
    }

    /// Tells XDP how many VLAN tags a frame may have had, and whether tc will see it next.
    pub fn set_vlans(&mut self, tags: u8, has_tc: bool) -> Result<(), MapError> {
        let wanted = [tags, has_tc.into(), 0];
        if self.vlans.get(&0, 0)?[..2] == wanted[..2] {
            Ok(())
        } else {
            self.vlans.set(0, wanted, 0)
        }
    }

    /// Whether the last caller's frame lacked a tag that XDP needs for a reply.
    pub fn was_vlan_stripped(&self) -> bool {
        self.vlans.get(&0, 0).is_ok_and(|[.., was_stripped]| was_stripped != 0)
    }

    /// Each counter, summed over the CPUs.
    pub fn counters(&self) -> BTreeMap<String, u64> {
        let Ok(cpus) = self.counters.get(&0, 0) else { return BTreeMap::new() };
        let sums = (0..).map(|slot| cpus.iter().map(|cpu| cpu[slot]).sum());
        Counters::NAMES.into_iter().map(str::to_owned).zip(sums).collect()
    }

    /// By interface index, the last caller that reached the agent without passing the guard.
    pub fn unseen_callers(&self) -> BTreeMap<u32, IpAddr> {
        self.unseen.iter().flatten().map(|(index, caller)| (index, address(caller))).collect()
    }

    pub fn forget_unseen_caller(&mut self, interface: u32) {
        let _ = self.unseen.remove(&interface);
    }

    /// The last caller of `vip` that a DNAT rule took elsewhere, unless one has reached us since.
    pub fn diverted_caller(&self, vip: IpAddr) -> Option<IpAddr> {
        self.diverted.get(&Address::from(vip).octets, 0).ok().map(address)
    }
}

/// The thumbprint for which the programs answer challenges. They do so only after sending a cookie.
pub fn answered_account(settings: &Settings) -> Option<[u8; THUMBPRINT_LENGTH]> {
    let Some(Account::Known(thumbprint)) = &settings.account else { return None };
    thumbprint.as_str().as_bytes().try_into().ok().filter(|_| settings.sends_cookies())
}

pub fn host_keys(settings: &Settings) -> impl Iterator<Item = HostKey> {
    settings.hosts.iter().flat_map(|host| challenge::host_keys(host.as_str()))
}

pub fn take<M: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<M, MapError> {
    ebpf.take_map(name).ok_or_else(|| MapError::InvalidName { name: name.to_owned() })?.try_into()
}

fn address(octets: Octets) -> IpAddr {
    Address { octets }.into()
}
