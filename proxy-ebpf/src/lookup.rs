//! Picks the listener for whatever tc did not assign, such as callers on the node.

use aya_ebpf::{bindings::sk_action::SK_PASS, macros::sk_lookup, programs::SkLookupContext};
use aya_log_ebpf::debug;
use proxy_common::datapath::{Address, HTTP_PORT, listener_slot};

use crate::{
    cookie,
    maps::{DIVERTED, LISTENERS, TRACE, UNSEEN, VIPS, count, now},
};

const TCP: u32 = 6;
const AF_INET6: u32 = 10;
/// Far longer than a packet takes from the guard to here.
const GUARD_TO_LOOKUP_NS: u64 = 100_000_000;

#[sk_lookup]
pub fn http01_lookup(ctx: SkLookupContext) -> u32 {
    // SAFETY: the context is valid for as long as the program runs.
    let lookup = unsafe { &*ctx.lookup };
    if lookup.local_port != u32::from(HTTP_PORT) || lookup.protocol != TCP {
        return SK_PASS;
    }
    let is_ipv6 = lookup.family == AF_INET6;
    let to = address(is_ipv6, &lookup.local_ip4, &lookup.local_ip6);
    // Held or not: a packet gets here only if it is for this node, and the agent may not know yet.
    if VIPS.get_ptr(to).is_none() {
        return SK_PASS;
    }
    let steered = LISTENERS.redirect_sk_lookup(&ctx, listener_slot(is_ipv6), 0).is_ok();
    if !steered {
        // An older agent has chosen its own listener. Ours will get the cookies that it has sent and
        // that come back after it has stopped.
        cookie::renew_lease(false, now());
        cookie::renew_lease(true, now());
    }

    let Some(trace) = TRACE.get(0).filter(|trace| !trace.looking_up) else { return SK_PASS };
    if !steered {
        count(|counters| &mut counters.lookup_declined);
        return SK_PASS;
    }
    count(|counters| &mut counters.lookup_steered);
    let from = address(is_ipv6, &lookup.remote_ip4, &lookup.remote_ip6);
    debug!(&ctx, "sk_lookup steered {:i}", from.octets);
    if from == to {
        return SK_PASS;
    }
    if now() - trace.passed_at_ns <= GUARD_TO_LOOKUP_NS {
        // It came from the wire and through netfilter, so no DNAT takes this VIP's callers now.
        let _ = DIVERTED.remove(to);
    } else {
        // The interface has no program of ours, or a program ahead of ours ended the chain.
        let _ = UNSEEN.insert(lookup.ingress_ifindex, from, 0);
    }
    SK_PASS
}

#[inline(always)]
fn address(is_ipv6: bool, ipv4: &u32, ipv6: &[u32; 4]) -> Address {
    // SAFETY: these are references. The verifier allows only whole reads of the context's words,
    // at constant offsets. So all are read, by volatile reads, before one is chosen.
    let word = |word: &u32| unsafe { core::ptr::read_volatile(word) }.to_ne_bytes();
    let (ipv4, ipv6) =
        (word(ipv4), [word(&ipv6[0]), word(&ipv6[1]), word(&ipv6[2]), word(&ipv6[3])]);
    if !is_ipv6 {
        return Address::from_ipv4(ipv4);
    }
    let mut octets = [0; 16];
    octets.copy_from_slice(ipv6.as_flattened());
    Address { octets }
}
