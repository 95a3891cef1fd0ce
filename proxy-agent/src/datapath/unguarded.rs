//! Lists the ways by which callers from outside reach the agent without meeting the flood guard.

use std::net::IpAddr;

use proxy_common::settings::{Settings, Steering};

use super::Loaded;
use crate::node::{Interface, Medium, Node};

/// First what follows from the node's layout, and then what callers have been seen to do.
pub fn list(state: &Loaded, settings: &Settings, node: &Node) -> Vec<String> {
    let vips = &state.placement.vips;
    if !settings.guard.on || vips.is_empty() {
        return Vec::new();
    }
    let (mut sentences, mut listed) = (Vec::new(), Vec::new());
    for (vip, interface) in vips {
        if let Some(cause) = by_layout(state, settings, node, interface) {
            sentences.push(format!(
                "{vip} on {}: {cause}{}",
                interface.name,
                cure(state, settings, node, interface)
            ));
            listed.push(interface.index);
        }
    }
    for (index, caller) in state.maps.unseen_callers() {
        if !listed.contains(&index)
            && let Ok(Some(interface)) = node.interface(index)
            && let Some(cause) = by_caller(state, node, &interface, caller)
        {
            sentences.push(format!(
                "{}: {cause}{}",
                interface.name,
                cure(state, settings, node, &interface)
            ));
        }
    }
    sentences
}

/// Why no hook guards a VIP on `interface`, if none does.
fn by_layout(
    Loaded { hooks, programs, placement, .. }: &Loaded,
    settings: &Settings,
    node: &Node,
    interface: &Interface,
) -> Option<String> {
    let is_guarded = match interface.medium {
        Medium::Ethernet => {
            hooks.has_tc(interface) || hooks.has_xdp_under(interface, placement, node)
        }
        // Its callers come by a NIC, and only they can show which.
        Medium::Local => hooks.has_any_tc() || hooks.xdp.values().any(Result::is_ok),
        Medium::Tunnel => false,
    };
    let cause = match (interface.medium, hooks.tc.get(&interface.index)) {
        _ if is_guarded => return None,
        (_, Some(Err(reason))) => &format!("tc cannot be attached: {reason}"),
        (Medium::Tunnel, _) => "no Ethernet frames arrive on that interface",
        _ if settings.steering == Steering::Socket => "--steering socket attaches no tc program",
        _ if !programs.has_tcx => "this kernel has no tcx",
        _ => "no Ethernet frames arrive on that interface, and no NIC has a default route",
    };
    Some(cause.to_owned())
}

/// Why the guard did not see `caller`, unless it is on this node, where the guard does not look.
fn by_caller(
    Loaded { hooks, placement, .. }: &Loaded,
    node: &Node,
    interface: &Interface,
    caller: IpAddr,
) -> Option<String> {
    let is_own = node.addresses().iter().any(|own| own.address == caller);
    // XDP misses only what it leaves to tc. With receive packet steering it ran on another CPU than
    // sk_lookup, which then cannot tell.
    let leaves_to_tc = hooks.has_any_tc() && placement.possible_tags() > 0;
    let is_behind_xdp = !leaves_to_tc && hooks.has_xdp_under(interface, placement, node);
    if is_own || interface.medium == Medium::Local || is_behind_xdp {
        return None;
    }
    match hooks.tc.get(&interface.index) {
        Some(Ok(_)) => Some(format!("a tc program ahead of ours ended the chain for {caller}")),
        Some(Err(reason)) => Some(format!("tc cannot be attached: {reason}")),
        None if interface.may_lead_to_pods && !node.is_beyond_router(caller, interface) => None,
        None => Some(format!("{caller} called by this interface, which has no program of ours")),
    }
}

fn cure(
    Loaded { hooks, placement, .. }: &Loaded,
    settings: &Settings,
    node: &Node,
    interface: &Interface,
) -> &'static str {
    match interface.medium {
        Medium::Tunnel => "",
        _ if settings.xdp_interfaces.is_empty() => "; the guard needs --xdp-interface on the NIC",
        _ if hooks.has_xdp_under(interface, placement, node) => "",
        _ => "; XDP is attached to no NIC that leads to it",
    }
}
