//! Steers TCP for an API VIP's port 80 to the agent, and passes everything else untouched.
//!
//! No packet of an open connection is ever dropped, or turned into a reply. Start with `tc`, and
//! then `guard`.

#![no_std]
#![no_main]
// The BPF target has an atomic add, but `core` offers it only as an intrinsic.
#![feature(core_intrinsics, asm_experimental_arch)]
#![expect(internal_features)]

mod answer;
mod budgets;
mod cookie;
mod egress;
mod guard;
mod history;
mod hook;
mod lookup;
mod maps;
mod reply;
mod socket;
mod tc;
mod xdp;

// SAFETY: the loader reads this section, and nothing else is in it.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier rejects an endless loop, so a program that could panic never loads.
    loop {}
}
