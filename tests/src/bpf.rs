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
    maps::{HashMap, PerCpuArray},
    programs::{
        ProgramInfo, SchedClassifier, SkLookup, TestRun, TestRunOptions, TestRunResult, Xdp,
        loaded_programs,
    },
};
use aya_obj::programs::XdpAttachType;
use proxy_common::datapath::{Address, Budgets, Counters, name};

use crate::syscall::{self, Hook};

/// `$LAB_EBPF_OBJECT`, or else the committed object.
pub fn object() -> PathBuf {
    let committed = || crate::workspace().join("proxy-agent/ebpf/http01.bpf.o");
    std::env::var_os("LAB_EBPF_OBJECT").map_or_else(committed, PathBuf::from)
}

pub struct Programs(Ebpf);

impl Programs {
    /// `vips` says of each API VIP whether the node holds it.
    pub fn load(budgets: Budgets, vips: &[(IpAddr, bool)]) -> Result<Self> {
        let mut loader = EbpfLoader::new();
        let words = budgets.words();
        loader.btf(None).override_global(name::BUDGETS, &words, true).override_global(
            "AYA_LOG_LEVEL",
            &0u8,
            true,
        );
        let mut ebpf = loader.load(&fs::read(object())?).context("loading eBPF needs root")?;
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

    pub fn lookup(&mut self) -> Result<&mut SkLookup> {
        Ok(self.0.program_mut(name::LOOKUP).context("no sk_lookup program")?.try_into()?)
    }

    pub fn xdp(&mut self) -> Result<&mut Xdp> {
        Ok(self.0.program_mut(name::XDP).context("no XDP program")?.try_into()?)
    }

    /// The counters that are not zero.
    pub fn counted(&self) -> Result<Vec<(&'static str, u64)>> {
        let map = self.0.map(name::COUNTERS).context("no map")?;
        let cpus = PerCpuArray::<_, [u64; Counters::NAMES.len()]>::try_from(map)?.get(&0, 0)?;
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
