//! Finds where the API VIPs are on the node, and by which interfaces their callers arrive.

use std::{collections::BTreeMap, net::IpAddr, slice};

use proxy_common::settings::Settings;

use crate::node::{self, Interface, Kind, Medium, Node, Upper};

#[derive(Default)]
pub struct Placement {
    /// Each API VIP that the node holds, once for each interface that has it.
    pub vips: Vec<(IpAddr, Interface)>,
    /// The interfaces to guard, by index. Empty while the node holds no VIP.
    pub entrances: BTreeMap<u32, Interface>,
    /// Each name given for XDP, and the interface that has it.
    pub xdp: Vec<(String, Option<Interface>)>,
    /// By the index of each of those, the interfaces that its frames can reach.
    pub above_xdp: BTreeMap<u32, Vec<Upper>>,
    /// The most VLAN tags that a frame needs to get from XDP to a VIP.
    pub tags_to_vips: u8,
}

impl Placement {
    pub fn read(node: &Node, settings: &Settings) -> Result<Self, node::Error> {
        node.read_addresses()?;
        let mut found = Self::default();
        for held in node.addresses().iter().filter(|one| settings.api_vips.contains(&one.address)) {
            let interface = node.interface(held.interface)?;
            found.vips.extend(interface.map(|interface| (held.address, interface)));
        }
        for name in &settings.xdp_interfaces {
            let interface = node.interface_named(name)?;
            if let Some(interface) = &interface {
                found.above_xdp.insert(interface.index, node.with_uppers(interface)?);
            }
            found.xdp.push((name.clone(), interface));
        }
        if found.vips.is_empty() {
            return Ok(found);
        }

        // Linux takes a packet for any of its addresses on any interface. So a macvlan's parent can
        // answer ARP for it, and a router sends a VIP on loopback to a NIC.
        let uplinks = node.uplinks()?;
        let mut entrances = uplinks.clone();
        for (_, holder) in &found.vips {
            entrances.extend(node.with_parents(holder)?);
            let ways_in =
                if holder.medium == Medium::Local { &uplinks } else { slice::from_ref(holder) };
            for way_in in ways_in {
                let stack = node.with_parents(way_in)?;
                let tags =
                    found.above_xdp.values().filter_map(|uppers| tags_on_the_way(uppers, &stack));
                found.tags_to_vips = tags.fold(found.tags_to_vips, u8::max);
            }
        }
        // tc must see what XDP leaves to it: on that interface, or on the bond or bridge that has it.
        if found.possible_tags() > 0 {
            let tops = found.above_xdp.values().flatten().filter(|Upper { interface, tags }| {
                *tags == 0 && interface.master.is_none() && interface.kind != Kind::OpenVswitch
            });
            entrances.extend(tops.map(|top| top.interface.clone()));
        }
        entrances.retain(|interface| interface.medium == Medium::Ethernet);
        found.entrances = entrances.into_iter().map(|one| (one.index, one)).collect();
        Ok(found)
    }

    pub fn holds(&self, vip: IpAddr) -> bool {
        self.vips.iter().any(|(held, _)| *held == vip)
    }

    pub fn depends_on(&self, link: &Interface) -> bool {
        self.entrances.contains_key(&link.index)
            || self.xdp.iter().any(|(name, _)| *name == link.name)
            || self.above_xdp.values().flatten().any(|upper| upper.interface.index == link.index)
    }

    /// The most VLAN tags that any frame for this node can have had before XDP saw it.
    pub fn possible_tags(&self) -> u8 {
        let tags = |Upper { interface, tags }: &Upper| match interface.kind {
            Kind::VlanBridge | Kind::OpenVswitch => 1.max(*tags),
            Kind::Vlan | Kind::Other => *tags,
        };
        self.above_xdp.values().flatten().map(tags).max().unwrap_or(0)
    }
}

/// How many VLAN interfaces lie between the first of `uppers` and the first of `stack`, which is an
/// interface and its parents. `None` if no frame goes that way.
pub fn tags_on_the_way(uppers: &[Upper], stack: &[Interface]) -> Option<u8> {
    stack.iter().find_map(|wanted| {
        let is_wanted = |Upper { interface, .. }: &&Upper| {
            interface.index == wanted.index
                || [interface.kind, wanted.kind] == [Kind::OpenVswitch; 2]
        };
        uppers.iter().filter(is_wanted).map(|upper| upper.tags).min()
    })
}
