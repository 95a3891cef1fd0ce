//! Steers port 80 of the API VIPs to the listeners, and follows the VIPs as they come and go.

mod hooks;
mod programs;
mod report;
mod trace;

use std::{cell::RefCell, collections::BTreeMap, net::IpAddr, rc::Rc, time::Duration};

use proxy_common::{
    backoff::Backoff,
    settings::{Settings, Steering},
};
use tokio::time::sleep;
use tracing::{info, warn};

pub use self::programs::Namespace;
use self::{
    hooks::{Hooks, Placement},
    programs::Programs,
};
use crate::{
    listeners::Listeners,
    node::{self, Assignment, Node},
};

pub struct DataPath {
    settings: Rc<Settings>,
    node: Rc<Node>,
    state: RefCell<State>,
}

struct State {
    programs: Programs,
    hooks: Hooks,
    placement: Placement,
    /// What keeps the agent from being ready.
    missing: Option<String>,
}

impl DataPath {
    /// Attaches sk_lookup, which is enough to serve. The other hooks need no privilege.
    pub fn attach(
        settings: Rc<Settings>,
        node: Rc<Node>,
        namespace: Namespace,
        listeners: &Listeners,
    ) -> Result<Self, programs::Error> {
        let mut programs = Programs::load(&settings, listeners)?;
        if !programs.has_tcx {
            warn!(
                "this kernel has no tcx, so sk_lookup steers alone and the flood guard needs XDP"
            );
        }
        let hooks = Hooks { lookup: Some(programs.attach_lookup(namespace)?), ..Hooks::default() };
        let missing = Some("this node's addresses have not been read yet".to_owned());
        Ok(Self {
            settings,
            node,
            state: State { programs, hooks, placement: Placement::default(), missing }.into(),
        })
    }

    pub async fn follow(self: Rc<Self>) {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
        loop {
            let applied = self
                .survey()
                .await
                .map_err(|error| error.to_string())
                .and_then(|found| self.apply(found));
            let is_settled = applied == Ok(true);
            self.set_missing(applied.err());
            if is_settled {
                backoff.reset();
            }
            tokio::select! {
                () = self.node.changed() => {}
                // Nothing announces that a busy hook has come free.
                () = sleep(backoff.next_delay()), if !is_settled => {}
            }
        }
    }

    pub fn detach(&self) {
        let mut state = self.state.borrow_mut();
        state.hooks = Hooks::default();
        state.placement = Placement::default();
        state.missing = Some("the programs are detached, as the agent is stopping".to_owned());
    }

    pub fn missing(&self) -> Option<String> {
        self.state.borrow().missing.clone()
    }

    pub fn counters(&self) -> BTreeMap<String, u64> {
        self.state.borrow().programs.counters().collect()
    }

    async fn survey(&self) -> Result<Placement, node::Error> {
        self.node.read_addresses().await?;
        let is_api_vip = |one: &&Assignment| self.settings.api_vips.contains(&one.address);
        let held: Vec<_> = self
            .node
            .addresses()
            .iter()
            .filter(is_api_vip)
            .map(|one| (one.address, one.interface))
            .collect();
        let mut placement = Placement::default();
        for (vip, index) in held {
            placement.vips.extend(self.node.interface(index)?.map(|interface| (vip, interface)));
        }
        for name in &self.settings.xdp_interfaces {
            placement.xdp.push((name.clone(), self.node.interface_named(name)?));
        }
        Ok(placement)
    }

    /// Says whether every hook that is wanted is attached.
    fn apply(&self, found: Placement) -> Result<bool, String> {
        let State { programs, hooks, placement, .. } = &mut *self.state.borrow_mut();
        let holds = |placement: &Placement, vip: IpAddr| {
            placement.vips.iter().any(|(held, _)| *held == vip)
        };
        for &vip in &self.settings.api_vips {
            let held = holds(&found, vip);
            programs
                .set_held(vip, held)
                .map_err(|error| format!("cannot update the map of VIPs: {error}"))?;
            if held != holds(placement, vip) {
                info!(%vip, "this node {} an API VIP", if held { "holds" } else { "gave up" });
            }
        }
        if programs.has_tcx && self.settings.steering == Steering::Tc {
            hooks.place_tc(programs, &found);
        }
        hooks.place_xdp(programs, &found);
        *placement = found;
        Ok(hooks.are_all_attached())
    }

    fn set_missing(&self, missing: Option<String>) {
        let mut state = self.state.borrow_mut();
        if let Some(reason) = missing.as_ref().filter(|_| missing != state.missing) {
            warn!(reason, "not ready");
        }
        state.missing = missing;
    }
}
