//! The data path's part of `/status`: what is attached, and what does not work on this node.

use std::net::IpAddr;

use proxy_common::status::{self, Vip, Xdp};

use super::{DataPath, State, unguarded};

impl DataPath {
    pub fn report(&self) -> status::DataPath {
        let state = self.state.borrow();
        let State { hooks, placement, .. } = &*state;
        let vips = self.settings.api_vips.iter().map(|&address| {
            let holders = placement.vips.iter().filter(|(vip, _)| *vip == address);
            let interfaces: Vec<_> = holders.map(|(_, interface)| interface.name.clone()).collect();
            Vip { address, held: !interfaces.is_empty(), interfaces }
        });
        let tc = placement.entrances.values().filter(|interface| hooks.has_tc(interface));
        let xdp = placement.xdp.iter().map(|(name, interface)| {
            let error =
                match interface.as_ref().and_then(|interface| hooks.xdp.get(&interface.index)) {
                    Some(hook) => hook.as_ref().err().cloned(),
                    None => Some("there is no such interface".to_owned()),
                };
            Xdp { interface: name.clone(), attached: error.is_none(), error }
        });
        status::DataPath {
            vips: vips.collect(),
            hooks: status::Hooks {
                sk_lookup: hooks.lookup.is_some(),
                tc: tc.map(|interface| interface.name.clone()).collect(),
                xdp: xdp.collect(),
            },
            unguarded: unguarded::list(&state, &self.settings, &self.node),
            warnings: self.warnings(&state),
        }
    }

    fn warnings(&self, State { placement, maps, .. }: &State) -> Vec<String> {
        let in_vrf = placement.vips.iter().filter(|(_, interface)| interface.is_in_vrf);
        let in_vrf = in_vrf.map(|(vip, interface)| {
            format!(
                "{vip} on {} is in a VRF, which is unsupported: the agent listens and calls the \
                 ingress in the default VRF, so expect timeouts or 502s",
                interface.name
            )
        });
        let held = self.settings.api_vips.iter().filter(|&&vip| placement.holds(vip));
        let diverted = held.filter_map(|&vip: &IpAddr| {
            let caller = maps.diverted_caller(vip)?;
            Some(format!(
                "a DNAT rule, such as a pod's hostPort 80, forwards port 80 of {vip}: {caller} was \
                 answered by its target, which bypasses the agent and its challenge filter"
            ))
        });
        let no_cookies = self.cookies.obstacle().filter(|_| self.settings.guard.on).map(|cause| {
            format!("a forged flood can stop validations, as the guard has no SYN cookies: {cause}")
        });
        in_vrf.chain(diverted).chain(no_cookies).collect()
    }
}
