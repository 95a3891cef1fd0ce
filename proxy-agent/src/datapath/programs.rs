//! The eBPF object in the kernel: its three programs and the maps that the agent uses.
//!
//! Everything is attached by a BPF link and nothing is pinned, so all of it ends with the process.

use std::{error::Error as StdError, fs::File, io, net::IpAddr};

use aya::{
    Ebpf, EbpfLoader,
    maps::{HashMap, Map, MapData, MapError, PerCpuArray, SockMap},
    programs::{
        LinkOrder, Program, ProgramError, SchedClassifier, SkLookup, TcAttachType, Xdp, XdpMode,
        sk_lookup::SkLookupLink,
        tc::{SchedClassifierLink, TcAttachOptions},
        xdp::XdpLink,
    },
};
use proxy_common::{
    datapath::{Address, Budgets, Counters, listener_slot, name},
    settings::{Settings, Steering},
};
use rustix::io::Errno;
use tracing::Level;

use super::trace;
use crate::{listeners::Listeners, node::Interface};

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../ebpf/http01.bpf.o");

type Cause = Box<dyn StdError + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}{hint}")]
pub struct Error {
    action: &'static str,
    cause: String,
    hint: &'static str,
}

/// The network namespace that sk_lookup is attached to.
pub struct Namespace(File);

impl Namespace {
    /// The data path's only use of files, so that access to them can end after this.
    pub fn open() -> Result<Self, Error> {
        attempt("read /proc and /sys", || {
            // aya reads these once, and remembers them.
            aya::util::nr_cpus().map_err(|(_, error)| error)?;
            let _ = aya::util::KernelVersion::current();
            Ok(Self(File::open("/proc/self/ns/net")?))
        })
    }
}

pub struct Programs {
    ebpf: Ebpf,
    pub has_tcx: bool,
    vips: HashMap<MapData, [u8; 16], u8>,
    counters: PerCpuArray<MapData, [u64; Counters::NAMES.len()]>,
    unseen: HashMap<MapData, u32, [u8; 16]>,
    _sockets: SockMap<MapData>,
}

impl Programs {
    /// Loads the programs that `settings` can come to use. Only this needs privilege.
    pub fn load(settings: &Settings, listeners: &Listeners) -> Result<Self, Error> {
        let mut programs = attempt("create the eBPF maps", || Self::create(settings, listeners))?;
        attempt("load the sk_lookup program", || {
            Ok(programs.get::<SkLookup>(name::LOOKUP)?.load()?)
        })?;
        if programs.has_tcx && settings.steering == Steering::Tc {
            attempt("load the tc program", || {
                Ok(programs.get::<SchedClassifier>(name::TC)?.load()?)
            })?;
        }
        if !settings.xdp_interfaces.is_empty() {
            attempt("load the XDP program", || Ok(programs.get::<Xdp>(name::XDP)?.load()?))?;
        }
        Ok(programs)
    }

    fn create(settings: &Settings, listeners: &Listeners) -> Result<Self, Cause> {
        let guard = settings.guard;
        let budgets = Budgets::new(
            (guard.source_rate, guard.source_burst),
            (guard.total_rate, guard.total_burst),
        );
        let budgets = if guard.on { budgets } else { Budgets::OFF }.words();
        // Below debug the verifier removes the programs' log calls as dead code.
        let is_traced = settings.log_level >= Level::DEBUG;
        let level = if is_traced { aya_log::Level::Debug as u8 } else { 0 };
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            .override_global(name::BUDGETS, &budgets, true)
            .override_global(aya_log::LEVEL, &level, true)
            .load(OBJECT)?;
        if is_traced {
            trace::forward(&mut ebpf)?;
        }

        let mut sockets: SockMap<_> = take_map(&mut ebpf, name::LISTENERS)?;
        for (loopback, socket) in &listeners.sockets {
            sockets.set(listener_slot(loopback.is_ipv6()), socket, 0)?;
        }
        let mut programs = Self {
            // Asked, not guessed from the version: RHEL 9 has tcx on 5.14.
            has_tcx: SchedClassifier::query_tcx("lo", TcAttachType::Ingress).is_ok(),
            vips: take_map(&mut ebpf, name::VIPS)?,
            counters: take_map(&mut ebpf, name::COUNTERS)?,
            unseen: take_map(&mut ebpf, name::UNSEEN)?,
            _sockets: sockets,
            ebpf,
        };
        for vip in &settings.api_vips {
            programs.set_held(*vip, false)?;
        }
        Ok(programs)
    }

    fn get<'a, P>(&'a mut self, name: &str) -> Result<&'a mut P, ProgramError>
    where
        &'a mut P: TryFrom<&'a mut Program, Error = ProgramError>,
    {
        self.ebpf.program_mut(name).ok_or(ProgramError::NotLoaded)?.try_into()
    }

    pub fn attach_lookup(&mut self, namespace: Namespace) -> Result<SkLookupLink, Error> {
        attempt("attach the sk_lookup program", || {
            let program = self.get::<SkLookup>(name::LOOKUP)?;
            let link = program.attach(namespace.0)?;
            Ok(program.take_link(link)?)
        })
    }

    /// First in the chain, as a program ahead of ours could end it.
    pub fn attach_tc(&mut self, interface: &Interface) -> io::Result<SchedClassifierLink> {
        let first = TcAttachOptions::TcxOrder(LinkOrder::first());
        let attached = self.get::<SchedClassifier>(name::TC).and_then(|program| {
            let link =
                program.attach_with_options(&interface.name, TcAttachType::Ingress, first)?;
            program.take_link(link)
        });
        if attached.is_ok() {
            let _ = self.unseen.remove(&interface.index);
        }
        attached.map_err(|error| os_error(&error))
    }

    /// Never generic XDP, which turns GRO off and halves the API server's throughput.
    pub fn attach_xdp(&mut self, interface: &Interface) -> io::Result<XdpLink> {
        let attached = self.get::<Xdp>(name::XDP).and_then(|program| {
            let link = program.attach_to_if_index(interface.index, XdpMode::Driver)?;
            program.take_link(link)
        });
        attached.map_err(|error| os_error(&error))
    }

    pub fn set_held(&mut self, vip: IpAddr, held: bool) -> Result<(), MapError> {
        self.vips.insert(Address::from(vip).octets, u8::from(held), 0)
    }

    /// Each counter, summed over the CPUs.
    pub fn counters(&self) -> impl Iterator<Item = (String, u64)> {
        let cpus = self.counters.get(&0, 0).ok();
        cpus.into_iter().flat_map(|cpus| {
            let names = Counters::NAMES.into_iter().enumerate();
            names.map(move |(slot, name)| (name.to_owned(), cpus.iter().map(|cpu| cpu[slot]).sum()))
        })
    }

    /// The last caller that came in by `interface` without passing tc, unless one has since.
    pub fn unseen_caller(&self, interface: &Interface) -> Option<IpAddr> {
        self.unseen.get(&interface.index, 0).ok().map(|octets| Address { octets }.into())
    }
}

fn take_map<M: TryFrom<Map, Error = MapError>>(ebpf: &mut Ebpf, name: &str) -> Result<M, Cause> {
    Ok(ebpf.take_map(name).ok_or_else(|| format!("the object has no map {name}"))?.try_into()?)
}

/// Turns a failure into one sentence. The verifier's log, hundreds of lines, is for debug level.
fn attempt<T>(action: &'static str, step: impl FnOnce() -> Result<T, Cause>) -> Result<T, Error> {
    step().map_err(|error| {
        tracing::debug!("cannot {action}: {error}");
        let cause = os_error(&*error);
        let hint = match Errno::from_io_error(&cause) {
            Some(Errno::PERM) => "; seccomp, SELinux or a user namespace may be denying bpf()",
            _ => "; the agent needs Linux 6.1 or later with BPF, and --log-level debug says more",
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
