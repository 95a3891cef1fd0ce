//! Notices a DNAT rule that takes a VIP's callers to another host or a pod.
//!
//! Any packet that comes in can be forged. So the evidence is one that goes out: a SYN-ACK from port
//! 80 of a VIP that the node holds, which the node forwards and did not make. Nothing is changed.

use aya_ebpf::{bindings::TC_ACT_UNSPEC, macros::classifier, programs::TcContext};
use proxy_common::datapath::packet;

use crate::{
    cookie,
    hook::Tc,
    maps::{DIVERTED, is_held},
};

#[classifier]
pub fn http01_egress(ctx: TcContext) -> i32 {
    // SAFETY: the context is valid for as long as the program runs.
    let is_forwarded = unsafe { (*ctx.skb.skb).ingress_ifindex } != 0;
    if is_forwarded
        && let Some((ack, acknowledged)) = packet::awaited_ack(&Tc(&ctx))
        && is_held(&ack.to)
        // A SYN that tc has turned into a cookie looks forwarded too.
        && !cookie::is_returned_by(&ack, acknowledged)
    {
        let _ = DIVERTED.insert(ack.to, ack.from, 0);
    }
    TC_ACT_UNSPEC
}
