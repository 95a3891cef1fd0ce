//! The eBPF object in the kernel: loads its programs, and attaches them.
//!
//! Everything is attached by a BPF link and nothing is pinned, so all of it ends with the process.

use std::{error::Error as StdError, fs::File, io};

use aya::{
    Ebpf, EbpfLoader,
    programs::{
        LinkOrder, Program, ProgramError, ProgramType, SchedClassifier, SkLookup, TcAttachType,
        Xdp, XdpMode,
        sk_lookup::SkLookupLink,
        tc::{SchedClassifierLink, TcAttachOptions},
        xdp::XdpLink,
    },
    sys::{BpfHelper, is_helper_supported},
};
use proxy_common::{
    datapath::{Budgets, name},
    settings::{Settings, Steering},
};
use rustix::io::Errno;
use tracing::Level;

use super::{
    debug_log,
    maps::{self, answered_account},
};
use crate::node::Interface;

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../ebpf/http01.bpf.o");

type Cause = Box<dyn StdError + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}{hint}")]
pub struct Error {
    action: &'static str,
    cause: String,
    hint: &'static str,
}

/// The files that the data path needs of its network namespace.
pub struct Namespace {
    pub(super) handle: File,
    /// Absent on a kernel without SYN cookies.
    pub(super) syncookies_sysctl: Option<File>,
    /// Absent while the kernel has not loaded conntrack.
    pub(super) loose_sysctl: Option<File>,
}

impl Namespace {
    /// The data path's only use of files, so that access to them can end after this.
    pub fn open() -> Result<Self, Error> {
        attempt("read /proc and /sys", || {
            // aya reads these once, and remembers them.
            aya::util::nr_cpus().map_err(|(_, error)| error)?;
            let _ = aya::util::KernelVersion::current();
            Ok(Self {
                handle: File::open("/proc/self/ns/net")?,
                syncookies_sysctl: File::open("/proc/sys/net/ipv4/tcp_syncookies").ok(),
                loose_sysctl: File::open("/proc/sys/net/netfilter/nf_conntrack_tcp_loose").ok(),
            })
        })
    }
}

pub struct Programs {
    pub ebpf: Ebpf,
    pub has_tcx: bool,
    pub has_cookie_helpers: bool,
}

impl Programs {
    /// Loads the programs that `settings` can come to use. Only this needs privilege.
    pub fn load(settings: &Settings) -> Result<Self, Error> {
        let mut programs = attempt("create the eBPF maps", || Self::create(settings))?;
        attempt("load the sk_lookup program", || {
            Ok(programs.get::<SkLookup>(name::LOOKUP)?.load()?)
        })?;
        if programs.has_tcx && settings.steering == Steering::Tc {
            attempt("load the tc programs", || {
                programs.get::<SchedClassifier>(name::TC)?.load()?;
                Ok(programs.get::<SchedClassifier>(name::EGRESS)?.load()?)
            })?;
        }
        if !settings.xdp_interfaces.is_empty() {
            attempt("load the XDP program", || Ok(programs.get::<Xdp>(name::XDP)?.load()?))?;
        }
        Ok(programs)
    }

    fn create(settings: &Settings) -> Result<Self, Cause> {
        let guard = settings.guard;
        let budgets = Budgets::new(
            (guard.source_rate, guard.source_burst),
            (guard.total_rate, guard.total_burst),
        );
        let budgets = if guard.on { budgets } else { Budgets::OFF }.words();
        // Below debug the verifier removes the programs' log calls as dead code.
        let is_traced = settings.log_level >= Level::DEBUG;
        let level = if is_traced { aya_log::Level::Debug as u8 } else { 0 };
        // Asked, not guessed from the version: RHEL 9 has these and tcx on 5.14.
        let helper = BpfHelper::BPF_FUNC_tcp_raw_gen_syncookie_ipv4;
        let has_cookie_helpers = is_helper_supported(ProgramType::Xdp, helper)?;
        let has_tcx = SchedClassifier::query_tcx("lo", TcAttachType::Ingress).is_ok();
        let answers = u8::from(answered_account(settings).is_some());
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            .map_max_entries(name::HOSTS, maps::host_keys(settings).count() as u32)
            .override_global(name::ANSWERS_CHALLENGES, &answers, true)
            .override_global(name::BUDGETS, &budgets, true)
            .override_global(name::HAS_COOKIE_HELPERS, &u8::from(has_cookie_helpers), true)
            .override_global(aya_log::LEVEL, &level, true)
            .load(OBJECT)?;
        if is_traced {
            debug_log::forward(&mut ebpf)?;
        }
        Ok(Self { ebpf, has_tcx, has_cookie_helpers })
    }

    fn get<'a, P>(&'a mut self, name: &str) -> Result<&'a mut P, ProgramError>
    where
        &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
    {
        self.ebpf.program_mut(name).ok_or(ProgramError::NotLoaded)?.try_into()
    }

    pub fn attach_lookup(&mut self, namespace: File) -> Result<SkLookupLink, Error> {
        attempt("attach the sk_lookup program", || {
            let program = self.get::<SkLookup>(name::LOOKUP)?;
            let link = program.attach(namespace)?;
            Ok(program.take_link(link)?)
        })
    }

    /// In each direction first in the chain, as a program ahead of ours could end it.
    pub fn attach_tc(&mut self, interface: &Interface) -> io::Result<[SchedClassifierLink; 2]> {
        let mut attach = |name, direction| {
            let first = TcAttachOptions::TcxOrder(LinkOrder::first());
            let attached = self.get::<SchedClassifier>(name).and_then(|program| {
                let link = program.attach_with_options(&interface.name, direction, first)?;
                program.take_link(link)
            });
            attached.map_err(|error| os_error(&error))
        };
        Ok([attach(name::TC, TcAttachType::Ingress)?, attach(name::EGRESS, TcAttachType::Egress)?])
    }

    /// Never generic XDP, which turns GRO off and halves the API server's throughput.
    pub fn attach_xdp(&mut self, interface: &Interface) -> io::Result<XdpLink> {
        let attached = self.get::<Xdp>(name::XDP).and_then(|program| {
            let link = program.attach_to_if_index(interface.index, XdpMode::Driver)?;
            program.take_link(link)
        });
        attached.map_err(|error| os_error(&error))
    }
}

/// Turns a failure into one sentence. The verifier's log, hundreds of lines, is for debug level.
pub fn attempt<T>(
    action: &'static str,
    step: impl FnOnce() -> Result<T, Cause>,
) -> Result<T, Error> {
    step().map_err(|error| {
        tracing::debug!("cannot {action}: {error}");
        let cause = os_error(&*error);
        let hint = match Errno::from_io_error(&cause) {
            Some(Errno::PERM) => "; seccomp, SELinux or a user namespace may be denying bpf()",
            _ => "; the kernel may lack an eBPF feature, and --log-level debug says more",
        };
        Error { action, cause: cause.to_string(), hint }
    })
}

/// The system's own error at the bottom of aya's, or else the text at the bottom.
fn os_error(mut error: &(dyn StdError + 'static)) -> io::Error {
    while let Some(source) = error.source() {
        error = source;
    }
    let code = error.downcast_ref().and_then(io::Error::raw_os_error);
    code.map_or_else(|| io::Error::other(error.to_string()), io::Error::from_raw_os_error)
}
