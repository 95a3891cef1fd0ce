//! Lets go of the code that the copier has finished with.
//!
//! It shares a program of 10 MB with the operator. The kernel maps the neighbours of each page that
//! runs, so starting and checking one key leave two thirds of that resident, and waiting needs few.

use rustix::{
    mm::{Advice, madvise},
    param::page_size,
};

#[expect(unsafe_code)]
pub fn release_code() {
    unsafe extern "C" {
        // The linker puts the program's first byte and the end of its code at these.
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    let length = (end.addr() - start.addr()) / page_size() * page_size();
    // SAFETY: these whole pages are a read-only view of the program's file. The kernel maps each
    // again, with the same content, when it is next used. So a failure only costs memory, too.
    let _ = unsafe { madvise(start.cast_mut().cast(), length, Advice::LinuxDontNeed) };
}
