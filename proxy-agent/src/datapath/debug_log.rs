//! Passes the eBPF programs' debug lines to the log, within the limit on what clients cause.

use std::io;

use aya::Ebpf;
use aya_log::EbpfLogger;
use tokio::io::{Interest, unix::AsyncFd};
use tracing::{Level, debug};

use crate::logging;

#[expect(unsafe_code)]
pub fn forward(ebpf: &mut Ebpf) -> io::Result<()> {
    let logger = EbpfLogger::init_with_logger(ebpf, Limited).map_err(io::Error::other)?;
    // SAFETY: the logger owns its descriptor.
    let mut logger = unsafe { AsyncFd::register_with_interest(logger, Interest::READABLE) }?;
    tokio::task::spawn_local(async move {
        while let Ok(mut readable) = logger.readable_mut().await {
            readable.get_inner_mut().flush();
            readable.clear_ready();
        }
    });
    Ok(())
}

struct Limited;

impl log::Log for Limited {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        if logging::admit(Level::DEBUG) {
            debug!("{}", record.args());
        }
    }

    fn flush(&self) {}
}
