//! The data path's part of `/status`: what is attached, and what the flood guard cannot see.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{
    DataPath, Node, State,
    interface::{Interface, Medium},
};
use crate::config::Steering;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub vips: Vec<Vip>,
    pub hooks: Attached,
    /// A sentence for each way that SYNs reach a held VIP without meeting the flood guard.
    pub unguarded: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Vip {
    pub address: IpAddr,
    pub held: bool,
    pub interfaces: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Attached {
    pub sk_lookup: bool,
    pub tc: Vec<String>,
    pub xdp: Vec<Xdp>,
}

#[derive(Serialize, Deserialize)]
pub struct Xdp {
    pub interface: String,
    pub attached: bool,
    pub error: Option<String>,
}

impl DataPath {
    pub fn report(&self) -> Report {
        let state = self.state.borrow();
        let State { hooks, placement, .. } = &*state;
        let vips = self.config.api_vips.iter().map(|&address| {
            let holders = placement.vips.iter().filter(|(vip, _)| *vip == address);
            let interfaces: Vec<_> = holders.map(|(_, interface)| interface.name.clone()).collect();
            Vip { address, held: !interfaces.is_empty(), interfaces }
        });
        let tc = hooks.tc.iter().filter(|(_, hook)| hook.is_ok()).filter_map(|(index, _)| {
            placement
                .vips
                .iter()
                .find(|(_, interface)| interface.index == *index)
                .map(|(_, interface)| interface.name.clone())
        });
        let xdp = placement.xdp.iter().map(|(name, interface)| {
            let error =
                match interface.as_ref().and_then(|interface| hooks.xdp.get(&interface.index)) {
                    Some(hook) => hook.as_ref().err().cloned(),
                    None => Some("there is no such interface".to_owned()),
                };
            Xdp { interface: name.clone(), attached: error.is_none(), error }
        });
        let unguarded = placement.vips.iter().filter(|_| self.config.guard.on).filter_map(
            |(vip, interface)| {
                let cause = state.blind_spot(interface, self.config.steering, &self.node)?;
                let cure = match interface.medium {
                    Medium::Tunnel => "",
                    _ => "; the guard needs --xdp-interface on the NIC",
                };
                Some(format!("{vip} on {}: {cause}{cure}", interface.name))
            },
        );
        Report {
            vips: vips.collect(),
            hooks: Attached {
                sk_lookup: hooks.lookup.is_some(),
                tc: tc.collect(),
                xdp: xdp.collect(),
            },
            unguarded: unguarded.collect(),
        }
    }
}

impl State {
    /// Why the guard does not see what arrives for a VIP on `interface`.
    fn blind_spot(&self, interface: &Interface, steering: Steering, node: &Node) -> Option<String> {
        let mut xdp = self.hooks.xdp.iter().filter(|(_, hook)| hook.is_ok());
        // Traffic for a VIP on loopback comes by whichever NIC the administrator named.
        if xdp.any(|(index, _)| *index == interface.index || interface.medium == Medium::Local) {
            return None;
        }
        // The node's own calls never pass tc, and are not what the guard is for.
        let is_remote = |caller: &IpAddr| node.addresses().iter().all(|own| own.address != *caller);
        match self.hooks.tc.get(&interface.index) {
            Some(Ok(_)) => {
                let caller = self.programs.unseen_caller(interface).filter(is_remote)?;
                Some(format!("a tc program ahead of ours ended the chain for {caller}"))
            }
            Some(Err(reason)) => Some(format!("tc cannot be attached: {reason}")),
            None if interface.medium != Medium::Ethernet => {
                Some("no Ethernet frames arrive on that interface".to_owned())
            }
            None if steering == Steering::Socket => {
                Some("--steering socket attaches no tc program".to_owned())
            }
            None => Some("this kernel has no tcx".to_owned()),
        }
    }
}
