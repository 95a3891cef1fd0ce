//! Steers port 80 of the API VIPs to the listeners, and follows the VIPs as they come and go.

mod cookies;
mod debug_log;
mod hooks;
mod maps;
mod placement;
mod programs;
mod report;
mod unguarded;
mod warnings;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    net::IpAddr,
    rc::Rc,
    time::Duration,
};

use proxy_common::{
    backoff::Backoff,
    settings::{Settings, Steering},
};
use tokio::time::sleep;
use tracing::{info, warn};

use self::{
    cookies::{Cookies, Leases},
    hooks::Hooks,
    maps::Maps,
    placement::Placement,
    programs::{Programs, attempt},
};
pub use self::{
    programs::Namespace,
    warnings::{Warning, WarningKind},
};
use crate::{listeners::Listeners, node::Node, sweeper::Sweeper};

pub struct DataPath {
    settings: Rc<Settings>,
    node: Rc<Node>,
    sweeper: Rc<Sweeper>,
    state: RefCell<Loaded>,
    cookies: Cookies,
    /// Until [`follow`](Self::follow) takes them.
    leases: Cell<Option<Leases>>,
}

/// What is in the kernel, and where it is attached.
struct Loaded {
    programs: Programs,
    maps: Maps,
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
        sweeper: Rc<Sweeper>,
        namespace: Namespace,
        listeners: &Listeners,
    ) -> Result<Self, programs::Error> {
        let mut programs = Programs::load(&settings)?;
        let (maps, leases) = attempt("fill the eBPF maps", || {
            let maps = Maps::new(&mut programs.ebpf, &settings, listeners)?;
            Ok((maps, Leases::new(&mut programs.ebpf, listeners)?))
        })?;
        let cookies = Cookies::new(
            programs.has_cookie_helpers,
            namespace.syncookies_sysctl,
            namespace.loose_sysctl,
        );
        if !programs.has_tcx {
            warn!(
                "this kernel has no tcx, so sk_lookup steers alone and the flood guard needs XDP"
            );
        }
        let lookup = Some(programs.attach_lookup(namespace.handle)?);
        let hooks = Hooks { lookup, ..Hooks::default() };
        let missing = Some("this node's addresses have not been read yet".to_owned());
        Ok(Self {
            settings,
            node,
            sweeper,
            state: Loaded { programs, maps, hooks, placement: Placement::default(), missing }
                .into(),
            cookies,
            leases: Some(leases).into(),
        })
    }

    /// Keeps the hooks where the VIPs are, and grants the programs' requests for SYN cookies.
    pub async fn follow(self: Rc<Self>) {
        match self.leases.take().filter(|_| self.settings.sends_cookies()) {
            Some(leases) => tokio::join!(self.follow_vips(), self.cookies.grant(leases)).0,
            None => self.follow_vips().await,
        }
    }

    async fn follow_vips(&self) {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
        loop {
            let applied = Placement::read(&self.node, &self.settings)
                .map_err(|error| error.to_string())
                .and_then(|found| self.apply(found));
            let is_settled = applied == Ok(true);
            self.set_missing(applied.err());
            if is_settled {
                backoff.reset();
            }
            tokio::select! {
                () = self.node.changed(|link| self.state.borrow().placement.depends_on(link)) => {}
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
        self.state.borrow().maps.counters()
    }

    pub fn swept_entries(&self) -> u64 {
        self.sweeper.deleted()
    }

    /// Whether a caller past the budgets gets its challenge answered by the programs.
    pub fn is_answering(&self) -> bool {
        let Loaded { hooks, maps, .. } = &*self.state.borrow();
        let has_xdp = hooks.xdp.values().any(Result::is_ok) && !maps.was_vlan_stripped();
        maps::answered_account(&self.settings).is_some()
            && self.cookies.obstacle().is_none()
            && (hooks.has_any_tc() || has_xdp)
    }

    /// Says whether every hook that is wanted is attached.
    fn apply(&self, found: Placement) -> Result<bool, String> {
        let Loaded { programs, maps, hooks, placement, .. } = &mut *self.state.borrow_mut();
        let addresses = self.node.addresses();
        let broadcasts =
            addresses.iter().flat_map(|own| &own.broadcasts).copied().map(IpAddr::from);
        maps.set_never_answered(self.settings.api_vips.iter().copied().chain(broadcasts));
        for &vip in &self.settings.api_vips {
            let held = found.holds(vip);
            maps.set_held(vip, held)
                .map_err(|error| format!("cannot update the map of VIPs: {error}"))?;
            if held != placement.holds(vip) {
                info!(%vip, "this node {} an API VIP", if held { "holds" } else { "gave up" });
            }
        }
        if programs.has_tcx && self.settings.steering == Steering::Tc {
            hooks.place_tc(programs, maps, &found);
        }
        // Leaving a frame to tc loses no caller, so any doubt is enough for that. Without tc the
        // caller loses its cookie, which is right only where its frames do cross a VLAN.
        let has_tc = hooks.has_any_tc();
        maps.set_vlans(if has_tc { found.possible_tags() } else { found.tags_to_vips }, has_tc)
            .map_err(|error| format!("cannot update the map of VLANs: {error}"))?;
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
