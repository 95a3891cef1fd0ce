//! A count for each thing that can happen to a packet for an API VIP's port 80.

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Fields, not array slots, so that `bpftool map dump` shows their names.
        #[repr(C)]
        pub struct Counters {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Counters {
            pub const NAMES: [&str; size_of::<Self>() / 8] = [$(stringify!($name)),*];
        }
    };
}

counters! {
    /// tc gave a SYN to the listener.
    tc_steered,
    /// tc left a SYN to the socket that already has its four-tuple.
    tc_left_to_socket,
    /// tc had no listener to give a SYN to.
    tc_failed,
    /// tc passed a packet that is not a SYN, or left a SYN to sk_lookup.
    tc_passed,
    /// tc dropped a packet that could start a conntrack entry: its source's budget was spent.
    tc_dropped_source,
    /// The same, when the total budget was spent.
    tc_dropped_total,
    /// XDP charged a SYN or a cookie's ACK, and passed it.
    xdp_passed,
    xdp_dropped_source,
    xdp_dropped_total,
    /// A retransmitted SYN, or a quiet caller's cookie, passed on the reserve.
    reserve_drawn,
    /// sk_lookup gave a packet to the listener.
    lookup_steered,
    /// sk_lookup had no listener, or an earlier program, such as an older agent's, had chosen one.
    lookup_declined,
    /// tc answered a SYN with a cookie.
    tc_cookie_sent,
    /// XDP answered a SYN with a cookie.
    xdp_cookie_sent,
    /// An ACK returned a cookie, and was charged and passed.
    cookie_redeemed,
    /// tc answered a challenge for the account.
    tc_answered,
    /// XDP answered a challenge for the account.
    xdp_answered,
    /// A segment was of no use, and the kernel might have reset its caller for it.
    ack_absorbed,
    /// A caller that had its answer closed, or one sent a segment after its connection's end, and was reset.
    reset_sent,
}
