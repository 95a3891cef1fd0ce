//! The flood guard in the driver, before the kernel has spent anything on the packet.

use aya_ebpf::{
    bindings::xdp_action::{XDP_DROP, XDP_PASS},
    macros::xdp,
    programs::XdpContext,
};
use proxy_common::datapath::packet;

use crate::{
    frame::XdpFrame,
    guard::{self, Spent},
    maps::{count, is_held},
};

#[xdp(frags)]
pub fn http01_xdp(ctx: XdpContext) -> u32 {
    let Some(syn) = packet::parse(&XdpFrame(&ctx)) else { return XDP_PASS };
    if !syn.opens || !is_held(&syn.to) {
        return XDP_PASS;
    }
    let checked = guard::check_first(&syn);
    count(|counters| match checked {
        Ok(()) => &mut counters.xdp_passed,
        Err(Spent::Source) => &mut counters.xdp_dropped_source,
        Err(Spent::Total) => &mut counters.xdp_dropped_total,
    });
    if checked.is_ok() { XDP_PASS } else { XDP_DROP }
}
