//! Finds where the API VIPs are on the node, and by which interfaces their callers arrive.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr},
};

use proxy_common::settings::Settings;

use crate::node::{self, Interface, Medium, Node};

#[derive(Default)]
pub struct Placement {
    /// Each API VIP that the node holds, once for each interface that has it.
    pub vips: Vec<(IpAddr, Interface)>,
    /// The interfaces to guard, by index. Empty while the node holds no VIP.
    pub entrances: BTreeMap<u32, Interface>,
    /// Each name given for XDP, and the interface that has it.
    pub xdp: Vec<(String, Option<Interface>)>,
    pub broadcasts: BTreeSet<Ipv4Addr>,
}

impl Placement {
    pub async fn read(node: &Node, settings: &Settings) -> Result<Self, node::Error> {
        node.read_addresses().await?;
        let mut found = Self::default();
        for held in node.addresses().iter().filter(|one| settings.api_vips.contains(&one.address)) {
            let interface = node.interface(held.interface)?;
            found.vips.extend(interface.map(|interface| (held.address, interface)));
        }
        for name in &settings.xdp_interfaces {
            found.xdp.push((name.clone(), node.interface_named(name)?));
        }
        if found.vips.is_empty() {
            return Ok(found);
        }

        // Linux takes a packet for any of its addresses on any interface. So a macvlan's parent can
        // answer ARP for it, and a router sends a VIP on loopback to a NIC.
        let mut entrances = Vec::new();
        for (_, interface) in &found.vips {
            entrances.extend(node.with_parents(interface)?);
        }
        let routes = node.routes()?;
        for index in routes.uplinks {
            entrances.extend(node.interface(index)?);
        }
        for index in routes.policy_uplinks {
            // In a VRF the same address is another host's.
            let is_outside = |uplink: &Interface| !uplink.is_in_vrf && !uplink.may_lead_to_pods;
            entrances.extend(node.interface(index)?.filter(is_outside));
        }
        entrances.retain(|interface| interface.medium == Medium::Ethernet);
        found.entrances = entrances.into_iter().map(|one| (one.index, one)).collect();
        found.broadcasts = routes.broadcasts;
        Ok(found)
    }

    pub fn holds(&self, vip: IpAddr) -> bool {
        self.vips.iter().any(|(held, _)| *held == vip)
    }
}
