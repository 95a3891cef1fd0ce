//! The data path's part of `/status`: what is attached, and what does not work on this node.

use proxy_common::status::{self, Vip, Xdp};

use super::{DataPath, Loaded, Warning, WarningKind};

impl DataPath {
    pub fn report(&self, warnings: &[Warning]) -> status::DataPath {
        let state = self.state.borrow();
        let Loaded { hooks, placement, .. } = &*state;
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
        let sentences = |is_unguarded| {
            let listed =
                warnings.iter().filter(|one| (one.kind == WarningKind::Unguarded) == is_unguarded);
            listed.map(|warning| warning.sentence.clone()).collect()
        };
        status::DataPath {
            vips: vips.collect(),
            hooks: status::Hooks {
                sk_lookup: hooks.lookup.is_some(),
                tc: tc.map(|interface| interface.name.clone()).collect(),
                xdp: xdp.collect(),
            },
            unguarded: sentences(true),
            warnings: sentences(false),
        }
    }
}
