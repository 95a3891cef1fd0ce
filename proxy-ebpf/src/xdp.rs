//! The flood guard in the driver, before the kernel has spent anything on the packet.

use aya_ebpf::{
    bindings::xdp_action::{XDP_DROP, XDP_PASS, XDP_TX},
    macros::xdp,
    programs::XdpContext,
};

use crate::{
    budgets::Spent,
    guard::{self, Verdict},
    hook::Xdp,
    maps::{count, count_cookie},
};

#[xdp(frags)]
pub fn http01_xdp(ctx: XdpContext) -> u32 {
    let xdp = &Xdp(&ctx);
    let Some(packet) = guard::find(xdp) else { return XDP_PASS };
    match guard::check(xdp, packet) {
        Verdict::Pass => XDP_PASS,
        Verdict::Admit { .. } | Verdict::Redeem => {
            count(|counters| &mut counters.xdp_passed);
            XDP_PASS
        }
        Verdict::Reply => {
            count_cookie(|counters| &mut counters.xdp_cookie_sent);
            XDP_TX
        }
        Verdict::Drop(spent) => {
            count(|counters| match spent {
                Spent::Source => &mut counters.xdp_dropped_source,
                Spent::Total => &mut counters.xdp_dropped_total,
            });
            XDP_DROP
        }
    }
}
