//! Bounds-checked reads of the packet that a program is given.

use aya_ebpf::programs::{TcContext, XdpContext};
use proxy_common::datapath::packet::Frame;

pub struct TcFrame<'a>(pub &'a TcContext);
pub struct XdpFrame<'a>(pub &'a XdpContext);

impl Frame for TcFrame<'_> {
    #[inline(always)]
    fn read<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        // Some drivers leave headers outside the linear part, where only a helper reaches.
        self.peek(offset).or_else(|| self.0.load(offset).ok())
    }

    #[inline(always)]
    fn peek<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        read(self.0.data(), self.0.data_end(), offset)
    }
}

impl Frame for XdpFrame<'_> {
    #[inline(always)]
    fn read<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        read(self.0.data(), self.0.data_end(), offset)
    }
}

#[inline(always)]
fn read<const N: usize>(data: usize, end: usize, offset: usize) -> Option<[u8; N]> {
    let mut start = data;
    // SAFETY: one addition. In Rust, LLVM would rearrange it and the comparison below into an equal
    // form that the verifier cannot follow.
    unsafe {
        core::arch::asm!("{} += {}", inout(reg) start, in(reg) offset, options(nomem, nostack, pure))
    };
    // SAFETY: the bytes lie within the packet, and an array of bytes needs no alignment.
    (start + N <= end).then(|| unsafe { *(start as *const [u8; N]) })
}
