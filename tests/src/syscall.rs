//! The uses of `bpf()` that aya has no call for: programs of two instructions, and timed runs.

use std::{
    io,
    os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
    time::Instant,
};

use anyhow::{Result, ensure};

const PROG_LOAD: i32 = 5;
const PROG_TEST_RUN: i32 = 10;

/// The kernel's numbers for types of program.
#[derive(Clone, Copy, PartialEq)]
pub enum Hook {
    Tc = 3,
    Xdp = 6,
    Lookup = 30,
}

/// A program that does nothing but return `verdict`.
#[expect(unsafe_code)]
pub fn constant(hook: Hook, verdict: i32) -> Result<OwnedFd> {
    // r0 = verdict; exit
    let code = [pair(0xb7, verdict as u32), 0x95];
    let attach_type = pair(0, if hook == Hook::Lookup { 36 } else { 0 });
    let mut request = [
        pair(hook as u32, 2),
        code.as_ptr() as u64,
        c"GPL".as_ptr() as u64,
        0,
        0,
        0,
        0,
        0,
        attach_type,
    ];
    // SAFETY: the code and the licence are alive. The descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(bpf(PROG_LOAD, &mut request)?) })
}

/// Nanoseconds for each of `repeat` runs.
#[expect(unsafe_code)]
pub fn time(program: BorrowedFd, frame: &[u8], context: &[u8], repeat: u32) -> Result<f64> {
    let at = |bytes: &[u8]| if bytes.is_empty() { 0 } else { bytes.as_ptr() as u64 };
    let mut request = [
        program.as_raw_fd() as u64,
        frame.len() as u64,
        at(frame),
        0,
        repeat.into(),
        context.len() as u64,
        at(context),
    ];
    let start = Instant::now();
    // SAFETY: the frame and the context are alive, and no output is asked for.
    unsafe { bpf(PROG_TEST_RUN, &mut request) }?;
    Ok(start.elapsed().as_secs_f64() * 1e9 / f64::from(repeat))
}

/// Two 32-bit fields, on a little-endian machine.
fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

/// # Safety
/// Every address in `request`, which is the start of a `bpf_attr`, must suit `command`.
#[expect(unsafe_code)]
unsafe fn bpf(command: i32, request: &mut [u64]) -> Result<i32> {
    // SAFETY: the size is the request's own, and the caller vouches for the rest.
    let result = unsafe {
        libc::syscall(libc::SYS_bpf, command, request.as_mut_ptr(), size_of_val(request))
    };
    ensure!(result >= 0, "bpf() command {command} failed: {}", io::Error::last_os_error());
    Ok(result as i32)
}
