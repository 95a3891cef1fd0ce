//! The eBPF object loaded with no agent, for feeding it packets and for use as a foreign program.

use std::{
    fs,
    net::IpAddr,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use aya::{
    Ebpf, EbpfLoader,
    maps::{Array, HashMap, PerCpuArray},
    programs::{
        ProgramInfo, SchedClassifier, SkLookup, TestRun, TestRunOptions, TestRunResult, Xdp,
        XdpMode, loaded_programs,
    },
};
use aya_obj::programs::XdpAttachType;
use proxy_common::datapath::{
    Address, Budgets, Counters,
    challenge::{self, HostKey, THUMBPRINT_LENGTH},
    name,
};

use crate::{
    Site,
    lan::API_NAME,
    site::NODE,
    solver::THUMBPRINT,
    syscall::{self, Hook},
};

pub const TC_NEXT: i32 = -1;
pub const TC_DROP: i32 = 2;
pub const TC_REDIRECT: i32 = 7;
pub const XDP_DROP: i32 = 1;
pub const XDP_PASS: i32 = 2;
pub const XDP_TX: i32 = 3;

/// `$LAB_EBPF_OBJECT`, or else the committed object.
pub fn object() -> PathBuf {
    let committed = || crate::workspace().join("proxy-agent/ebpf/http01.bpf.o");
    std::env::var_os("LAB_EBPF_OBJECT").map_or_else(committed, PathBuf::from)
}

pub struct Programs(Ebpf);

impl Programs {
    /// `vips` says of each API VIP whether the node holds it.
    pub fn load(budgets: Budgets, vips: &[(IpAddr, bool)]) -> Result<Self> {
        Self::load_with(budgets, vips, false)
    }

    /// In account mode, for the lab's name and the solver's account.
    pub fn load_answering(budgets: Budgets, vips: &[(IpAddr, bool)]) -> Result<Self> {
        let mut programs = Self::load_with(budgets, vips, true)?;
        let mut hosts: HashMap<_, HostKey, [u8; THUMBPRINT_LENGTH]> =
            programs.0.map_mut(name::HOSTS).context("no map")?.try_into()?;
        let thumbprint: [u8; THUMBPRINT_LENGTH] = THUMBPRINT.as_bytes().try_into()?;
        challenge::host_keys(API_NAME)
            .into_iter()
            .try_for_each(|key| hosts.insert(key, thumbprint, 0))?;
        Ok(programs)
    }

    fn load_with(budgets: Budgets, vips: &[(IpAddr, bool)], answers: bool) -> Result<Self> {
        let mut ebpf = EbpfLoader::new()
            .btf(None)
            .override_global(name::BUDGETS, &budgets.words(), true)
            .override_global(name::ANSWERS_CHALLENGES, &u8::from(answers), true)
            .override_global("AYA_LOG_LEVEL", &0u8, true)
            .load(&fs::read(object())?)
            .context("loading eBPF needs root")?;
        let mut map: HashMap<_, [u8; 16], u8> =
            ebpf.map_mut(name::VIPS).context("no map")?.try_into()?;
        for &(vip, held) in vips {
            map.insert(Address::from(vip).octets, u8::from(held), 0)?;
        }
        let mut programs = Self(ebpf);
        programs.tc()?.load()?;
        programs.xdp()?.load()?;
        programs.lookup()?.load()?;
        Ok(programs)
    }

    pub fn tc(&mut self) -> Result<&mut SchedClassifier> {
        Ok(self.0.program_mut(name::TC).context("no tc program")?.try_into()?)
    }

    /// It is loaded on first use, as few tests need it.
    pub fn egress(&mut self) -> Result<&mut SchedClassifier> {
        let program: &mut SchedClassifier =
            self.0.program_mut(name::EGRESS).context("no egress program")?.try_into()?;
        if program.fd().is_err() {
            program.load()?;
        }
        Ok(program)
    }

    pub fn lookup(&mut self) -> Result<&mut SkLookup> {
        Ok(self.0.program_mut(name::LOOKUP).context("no sk_lookup program")?.try_into()?)
    }

    pub fn xdp(&mut self) -> Result<&mut Xdp> {
        Ok(self.0.program_mut(name::XDP).context("no XDP program")?.try_into()?)
    }

    /// Lets the programs send cookies for good, to any source but those in `never_answered`.
    pub fn allow_cookies(&mut self, never_answered: &[IpAddr]) -> Result<()> {
        let mut leases: Array<_, [u64; 2]> =
            self.0.map_mut(name::COOKIE_LEASES).context("no map")?.try_into()?;
        (0..leases.len()).try_for_each(|slot| leases.set(slot, [u64::MAX; 2], 0))?;
        let mut sources: HashMap<_, [u8; 16], u8> =
            self.0.map_mut(name::NEVER_ANSWERED).context("no map")?.try_into()?;
        for &source in never_answered {
            sources.insert(Address::from(source).octets, 1, 0)?;
        }
        Ok(())
    }

    /// The counters that are not zero, which are then reset.
    pub fn take_counts(&mut self) -> Result<Vec<(&'static str, u64)>> {
        const COUNT: usize = Counters::NAMES.len();
        let mut map: PerCpuArray<_, [u64; COUNT]> =
            self.0.map_mut(name::COUNTERS).context("no map")?.try_into()?;
        let cpus = map.get(&0, 0)?;
        map.set(0, vec![[0; COUNT]; cpus.len()].try_into()?, 0)?;
        let sums = (0..).map(|slot| cpus.iter().map(|cpu| cpu[slot]).sum());
        Ok(Counters::NAMES.into_iter().zip(sums).filter(|(_, sum)| *sum > 0).collect())
    }
}

/// A program's verdict on `frame`, and the frame as it left it.
pub fn run(
    program: &impl for<'a> TestRun<Opts<'a> = TestRunOptions<'a>, Result = TestRunResult>,
    frame: &[u8],
) -> Result<(i32, Vec<u8>)> {
    let mut after = vec![0; frame.len() + 256];
    let result = program.test_run(TestRunOptions {
        data_in: Some(frame),
        data_out: Some(&mut after),
        ..TestRunOptions::default()
    })?;
    after.truncate(result.data_size_out as usize);
    Ok((result.return_value as i32, after))
}

/// A tc program that does nothing but return `verdict`.
pub fn constant_tc(verdict: i32) -> Result<SchedClassifier> {
    let loaded = syscall::constant(Hook::Tc, verdict)?;
    Ok(SchedClassifier::from_program_info(info(&loaded)?, "constant".into())?)
}

/// The same for XDP.
pub fn constant_xdp(verdict: i32) -> Result<Xdp> {
    let loaded = syscall::constant(Hook::Xdp, verdict)?;
    Ok(Xdp::from_program_info(info(&loaded)?, "constant".into(), XdpAttachType::Interface)?)
}

/// Gives `verdict` to all that the node sends, at its switch port, until this is dropped.
///
/// A veth delivers what XDP sends back only if its peer has a program too, which a NIC does not need.
pub fn on_switch_port(site: &Site, verdict: i32) -> Result<Xdp> {
    let mut program = constant_xdp(verdict)?;
    site.lan.switch.enter(|| program.attach(&format!("port{NODE}"), XdpMode::Driver).map(drop))?;
    Ok(program)
}

fn info(program: &OwnedFd) -> Result<ProgramInfo> {
    let id =
        id_in(&fs::read_to_string(format!("/proc/self/fdinfo/{}", program.as_raw_fd()))?, "prog");
    loaded_programs().flatten().find(|info| Some(info.id()) == id).context("no such program")
}

/// The ids of the `prog`, `map` or `link` objects that a process holds, with what /proc says of each.
pub fn held_by(pid: u32, kind: &str) -> Result<Vec<(u32, String)>> {
    held_at(format!("/proc/{pid}").as_ref(), kind)
}

/// [`held_by`] the process that has this directory, which may be in a node's own `/proc`.
pub fn held_at(process: &Path, kind: &str) -> Result<Vec<(u32, String)>> {
    let files = fs::read_dir(process.join("fdinfo"))?.flatten();
    let infos = files.filter_map(|file| fs::read_to_string(file.path()).ok());
    Ok(infos.filter_map(|info| Some((id_in(&info, kind)?, info))).collect())
}

fn id_in(fdinfo: &str, kind: &str) -> Option<u32> {
    fdinfo
        .lines()
        .find_map(|line| line.strip_prefix(kind)?.strip_prefix("_id:")?.trim().parse().ok())
}
