//! Finds where the API VIPs are on the node, and by which interfaces their callers arrive.

use std::{collections::BTreeMap, net::IpAddr};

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
    /// The most VLAN tags that a frame can have on its way from XDP to an entrance.
    pub tags_to_entrances: u8,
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
        let mut entrances = node.uplinks()?;
        for (_, interface) in &found.vips {
            entrances.extend(node.with_parents(interface)?);
        }
        entrances.retain(|interface| interface.medium == Medium::Ethernet);
        for entrance in &entrances {
            let stack = node.with_parents(entrance)?;
            let tags =
                found.above_xdp.values().filter_map(|uppers| tags_on_the_way(uppers, &stack));
            found.tags_to_entrances = tags.fold(found.tags_to_entrances, u8::max);
        }
        // tc must see what XDP leaves to it. A port's frames meet it on their bridge or bond.
        if found.possible_tags() > 0 {
            let xdp = found.xdp.iter().filter_map(|(_, interface)| interface.clone());
            entrances.extend(xdp.filter(|interface| interface.master.is_none()));
        }
        found.entrances = entrances.into_iter().map(|one| (one.index, one)).collect();
        Ok(found)
    }

    pub fn holds(&self, vip: IpAddr) -> bool {
        self.vips.iter().any(|(held, _)| *held == vip)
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
