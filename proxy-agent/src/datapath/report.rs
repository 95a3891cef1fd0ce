//! The data path's part of `/status`: what is attached, and what the flood guard cannot see.

use std::net::IpAddr;

use proxy_common::{
    settings::Steering,
    status::{self, Vip, Xdp},
};

use super::{DataPath, State};
use crate::node::{Interface, Medium, Node};

impl DataPath {
    pub fn report(&self) -> status::DataPath {
        let state = self.state.borrow();
        let State { hooks, placement, .. } = &*state;
        let vips = self.settings.api_vips.iter().map(|&address| {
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
        let unguarded = placement.vips.iter().filter(|_| self.settings.guard.on).filter_map(
            |(vip, interface)| {
                let cause = state.blind_spot(interface, self.settings.steering, &self.node)?;
                let cure = match interface.medium {
                    Medium::Tunnel => "",
                    _ => "; the guard needs --xdp-interface on the NIC",
                };
                Some(format!("{vip} on {}: {cause}{cure}", interface.name))
            },
        );
        status::DataPath {
            vips: vips.collect(),
            hooks: status::Hooks {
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
