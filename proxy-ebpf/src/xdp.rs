//! The flood guard in the driver, before the kernel has spent anything on the packet.
//!
//! Most NICs strip a VLAN tag before XDP sees the frame, and do not put it back on a reply. So a frame
//! that may have lost a tag is left to tc, where the kernel keeps it. Without tc it gets no reply.

use aya_ebpf::{
    bindings::xdp_action::{XDP_DROP, XDP_PASS, XDP_TX},
    macros::xdp,
    programs::XdpContext,
};

use crate::{
    budgets::Spent,
    guard::{self, Verdict},
    hook::Xdp,
    maps::{VLANS, count},
};

#[xdp(frags)]
#[inline(always)]
pub fn http01_xdp(ctx: XdpContext) -> u32 {
    let xdp = Xdp { ctx: &ctx, may_lack_tag: false };
    let Some(packet) = guard::find(&xdp) else { return XDP_PASS };
    let Some(vlans) = VLANS.get_ptr_mut(0) else { return XDP_PASS };
    // SAFETY: a map's value, whose bytes are read and written whole.
    let vlans = unsafe { &mut *vlans };
    let may_lack_tag = packet.tags() < vlans.tags.into();
    if may_lack_tag && vlans.has_tc != 0 {
        return XDP_PASS;
    }
    // Compared first, so that CPUs do not fight over the cache line during a flood.
    if vlans.was_stripped != may_lack_tag.into() {
        vlans.was_stripped = may_lack_tag.into();
    }
    match guard::check(&Xdp { ctx: &ctx, may_lack_tag }, packet) {
        Verdict::Pass => XDP_PASS,
        Verdict::Admit { .. } | Verdict::Redeem => {
            count(|counters| &mut counters.xdp_passed);
            XDP_PASS
        }
        Verdict::Cookie => {
            count(|counters| &mut counters.xdp_cookie_sent);
            XDP_TX
        }
        Verdict::Answer => {
            count(|counters| &mut counters.xdp_answered);
            XDP_TX
        }
        Verdict::Reset => XDP_TX,
        Verdict::Absorb => XDP_DROP,
        Verdict::Drop(spent) => {
            count(|counters| match spent {
                Spent::Source => &mut counters.xdp_dropped_source,
                Spent::Total => &mut counters.xdp_dropped_total,
            });
            XDP_DROP
        }
    }
}
