//! What the guard needs from tc and from XDP: bounds-checked access to the packet.

use core::ffi::c_void;

use aya_ebpf::{
    helpers::{
        bpf_l4_csum_replace, bpf_skb_change_tail, bpf_skb_load_bytes, bpf_skb_store_bytes,
        bpf_xdp_adjust_head, bpf_xdp_adjust_tail, bpf_xdp_get_buff_len, bpf_xdp_load_bytes,
        bpf_xdp_store_bytes,
    },
    programs::{TcContext, XdpContext},
};
use proxy_common::datapath::{checksum::Checksum, packet::Frame};

/// One program on one interface: twice the interface's index, plus one for XDP.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct HookId(u16);

impl HookId {
    #[inline(always)]
    pub fn is_tc(self) -> bool {
        self.0 & 1 == 0
    }
}

/// Each method that returns an `Option` gives `None` if the kernel refuses.
pub trait Hook: Frame {
    fn id(&self) -> HookId;
    /// Whether a frame that is sent back will reach its caller.
    fn can_reply(&self) -> bool;
    /// For the helpers that take either kind of context.
    fn context(&self) -> *mut c_void;
    fn load(&self, offset: usize, bytes: &mut [u8]) -> Option<()>;
    fn store(&self, offset: usize, bytes: &[u8]) -> Option<()>;
    /// Only the Ethernet header and its tags are sure to stay as they were.
    fn resize(&self, length: usize) -> Option<()>;
    /// Fills in a TCP checksum field that is zero.
    fn set_checksum(&self, offset: usize, checksum: Checksum) -> Option<()>;
}

pub struct Tc<'a>(pub &'a TcContext);

pub struct Xdp<'a> {
    pub ctx: &'a XdpContext,
    /// See `xdp`.
    pub may_lack_tag: bool,
}

impl Tc<'_> {
    #[inline(always)]
    pub fn interface(&self) -> u32 {
        // SAFETY: the context is valid for as long as the program runs.
        unsafe { (*self.0.skb.skb).ifindex }
    }
}

impl Frame for Tc<'_> {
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

impl Hook for Tc<'_> {
    #[inline(always)]
    fn id(&self) -> HookId {
        HookId((self.interface() << 1) as u16)
    }

    #[inline(always)]
    fn can_reply(&self) -> bool {
        true
    }

    #[inline(always)]
    fn context(&self) -> *mut c_void {
        self.0.skb.skb.cast()
    }

    #[inline(always)]
    fn load(&self, offset: usize, bytes: &mut [u8]) -> Option<()> {
        let (to, length) = (bytes.as_mut_ptr().cast(), bytes.len() as u32);
        // SAFETY: the length is the buffer's own.
        succeeded(unsafe { bpf_skb_load_bytes(self.context(), offset as u32, to, length) })
    }

    #[inline(always)]
    fn store(&self, offset: usize, bytes: &[u8]) -> Option<()> {
        let (from, length) = (bytes.as_ptr().cast(), bytes.len() as u32);
        // SAFETY: the length is the buffer's own.
        succeeded(unsafe { bpf_skb_store_bytes(self.0.skb.skb, offset as u32, from, length, 0) })
    }

    #[inline(always)]
    fn resize(&self, length: usize) -> Option<()> {
        // SAFETY: no pointer into the packet outlives a read.
        succeeded(unsafe { bpf_skb_change_tail(self.0.skb.skb, length as u32, 0) })
    }

    /// A segment from a virtual device may be marked for checksum offload, and its reply keeps the
    /// mark. The field must then hold the pseudo-header's sum alone. Only the helper can tell.
    #[inline(always)]
    fn set_checksum(&self, offset: usize, checksum: Checksum) -> Option<()> {
        const PSEUDO_HEADER: u64 = aya_ebpf::bindings::BPF_F_PSEUDO_HDR as u64;
        // SAFETY: as in `resize`.
        let add = |sum: u16, flags| unsafe {
            succeeded(bpf_l4_csum_replace(self.0.skb.skb, offset as u32, 0, sum.into(), flags))
        };
        add(checksum.pseudo_header, PSEUDO_HEADER)?;
        add(checksum.header, 0)
    }
}

impl Frame for Xdp<'_> {
    #[inline(always)]
    fn read<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        read(self.ctx.data(), self.ctx.data_end(), offset)
    }
}

impl Hook for Xdp<'_> {
    #[inline(always)]
    fn id(&self) -> HookId {
        HookId((self.ctx.ingress_ifindex() << 1 | 1) as u16)
    }

    #[inline(always)]
    fn can_reply(&self) -> bool {
        !self.may_lack_tag
    }

    #[inline(always)]
    fn context(&self) -> *mut c_void {
        self.ctx.ctx.cast()
    }

    #[inline(always)]
    fn load(&self, offset: usize, bytes: &mut [u8]) -> Option<()> {
        let (to, length) = (bytes.as_mut_ptr().cast(), bytes.len() as u32);
        // SAFETY: the length is the buffer's own.
        succeeded(unsafe { bpf_xdp_load_bytes(self.ctx.ctx, offset as u32, to, length) })
    }

    #[inline(always)]
    fn store(&self, offset: usize, bytes: &[u8]) -> Option<()> {
        let (from, length) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as u32);
        // SAFETY: the length is the buffer's own, and the helper only reads it.
        succeeded(unsafe { bpf_xdp_store_bytes(self.ctx.ctx, offset as u32, from, length) })
    }

    /// Some drivers leave no room after a frame. Those leave some before it, as XDP requires.
    #[inline(always)]
    fn resize(&self, length: usize) -> Option<()> {
        const WITH_TWO_TAGS: usize = 22;
        // SAFETY: the context is valid for as long as the program runs.
        let growth = length as i32 - unsafe { bpf_xdp_get_buff_len(self.ctx.ctx) } as i32;
        // SAFETY: no pointer into the packet outlives a read.
        succeeded(unsafe { bpf_xdp_adjust_tail(self.ctx.ctx, growth) }).or_else(|| {
            let mut link_header = [0; WITH_TWO_TAGS];
            self.load(0, &mut link_header)?;
            // SAFETY: as above.
            succeeded(unsafe { bpf_xdp_adjust_head(self.ctx.ctx, -growth) })?;
            self.store(0, &link_header)
        })
    }

    #[inline(always)]
    fn set_checksum(&self, offset: usize, checksum: Checksum) -> Option<()> {
        self.store(offset, &checksum.field())
    }
}

#[inline(always)]
fn succeeded(result: i64) -> Option<()> {
    (result == 0).then_some(())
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
