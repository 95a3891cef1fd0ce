//! Runs the tests that depend on the kernel on one of Debian 12's: the data path's, and those that need
//! cgroup v2. The machine is emulated, sees this one's files read-only, and has no link to it.

use std::{
    env, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Mutex,
    thread,
};

use anyhow::{Context, Result, ensure};
use proxy_lab::open_vswitch;
use serde_json::Value;
use xshell::{Shell, TempDir, cmd};

use crate::{
    build, debian,
    lab::add_program,
    tools::{self, Tool, Tool::Debian},
};

const TOOLS: &[Tool] = &[
    Debian("qemu-system-x86_64", "qemu-system-x86"),
    Debian("busybox", "busybox-static"),
    Debian("cpio", "cpio"),
    Debian("depmod", "kmod"),
    Debian("xz", "xz-utils"),
    // For Open vSwitch.
    Debian("/usr/lib/x86_64-linux-gnu/libnuma.so.1", "libnuma1"),
    Debian("/usr/lib/x86_64-linux-gnu/libunbound.so.8", "libunbound8"),
    Debian("/usr/lib/x86_64-linux-gnu/libxdp.so.1", "libxdp1"),
];
const MODULES: &str = "virtio_pci virtio_net 9pnet_virtio 9p crc32c_generic 8021q bonding bridge dummy \
    macvlan nf_conntrack_netlink nft_chain_nat nft_ct nft_fib_inet nft_nat nft_numgen openvswitch \
    overlay sch_ingress tcp_diag veth vrf";
/// Two NICs that reach only each other, and the files.
const DEVICES: &str = "-netdev hubport,id=a,hubid=0 -device virtio-net-pci,netdev=a,romfile= \
    -netdev hubport,id=b,hubid=0 -device virtio-net-pci,netdev=b,romfile= \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kernel {
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    V6_12,
}

/// The tests for one emulated machine.
struct Job {
    series: &'static str,
    suites: &'static [&'static str],
    /// For the test harness.
    arguments: String,
}

/// An emulated machine that is ready to boot.
struct Machine {
    release: String,
    suites: usize,
    qemu: Command,
    log: PathBuf,
    _scratch: TempDir,
}

impl Kernel {
    fn jobs(self, filters: &[String]) -> Vec<Job> {
        let job = |series, suites, arguments| Job { series, suites, arguments };
        let choice = match filters {
            [] => "--skip other_shapes:: --skip crowds::".to_owned(),
            _ => filters.join(" "),
        };
        let both = &["datapath", "memory"];
        match (self, filters) {
            (Self::V6_1, _) => {
                vec![job("6.1", &["datapath"], format!("{choice} --skip with_tcx::"))]
            }
            // One machine would take ten minutes for all of these. The longer job starts first.
            (Self::V6_12, []) => vec![
                job("6.12", both, format!("{choice} --skip with_tcx:: --skip without_tcx::")),
                job("6.12", &["datapath"], format!("{choice} with_tcx::")),
            ],
            (Self::V6_12, _) => vec![job("6.12", both, format!("{choice} --skip without_tcx::"))],
        }
    }
}

/// The output of several machines is shown at the end.
pub fn test(sh: &Shell, kernels: &[Kernel], filters: &[String]) -> Result<()> {
    tools::install(sh, &[tools::NETWORK, tools::DATA_PATH, tools::ACME, TOOLS])?;
    build::release(sh, &["proxy-agent"])?;
    let jobs = kernels.iter().flat_map(|kernel| kernel.jobs(filters));
    let mut machines = jobs.map(|job| prepare(sh, job)).collect::<Result<Vec<_>>>()?;
    let is_alone = machines.len() == 1;
    run_each_on_a_core(&mut machines, is_alone)?;

    let logs = machines.iter().map(|machine| sh.read_file(&machine.log));
    let logs = logs.collect::<Result<Vec<_>, _>>()?;
    if !is_alone {
        println!("{}", logs.concat());
    }
    for (Machine { release, suites, .. }, log) in machines.iter().zip(logs) {
        let suites_that = |end| log.matches(end).count();
        ensure!(suites_that("test result: ok.") == *suites, "the tests failed on Linux {release}");
        ensure!(
            suites_that("ok. 0 passed") < *suites,
            "no test matches {filters:?} on Linux {release}"
        );
    }
    Ok(())
}

fn run_each_on_a_core(machines: &mut [Machine], shows_output: bool) -> Result<()> {
    let queue = Mutex::new(machines.iter_mut());
    let next = || queue.lock().expect("no thread panics while it has the lock").next();
    let work = || -> io::Result<()> {
        while let Some(Machine { release, qemu, .. }) = next() {
            println!("Booting Linux {release}");
            let output = if shows_output { Stdio::inherit() } else { Stdio::null() };
            qemu.stdin(Stdio::null()).stdout(output).status()?;
        }
        Ok(())
    };
    let cores = thread::available_parallelism()?.get();
    Ok(thread::scope(|scope| {
        let workers = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
        workers.into_iter().try_for_each(|worker| worker.join().expect("it does not panic"))
    })?)
}

fn prepare(sh: &Shell, Job { series, suites, arguments }: Job) -> Result<Machine> {
    let (unpacked, release) = debian::kernel(sh, series)?;
    let scratch = sh.create_temp_dir()?;
    let [root, initramfs, log] = ["root", "initramfs", "log"].map(|name| scratch.path().join(name));
    add_program(sh, &root, &tools::find("busybox").context("busybox is missing")?, "busybox")?;
    add_modules(sh, &root, &unpacked, &release)?;
    let binaries = suites.iter().map(|suite| test_binary(sh, suite)).collect::<Result<Vec<_>>>()?;
    sh.write_file(
        root.join("suites"),
        lines(binaries.iter().map(|path| path.display().to_string())),
    )?;
    sh.write_file(root.join("environment"), environment(sh)?)?;
    sh.copy_file("xtask/src/init.sh", root.join("init"))?;
    let files = cmd!(sh, "find {root} -mindepth 1 -printf %P\\n").read()?;
    cmd!(sh, "cpio --quiet -o -H newc -D {root} -O {initramfs}").stdin(files).quiet().run()?;

    let image = unpacked.join(format!("boot/vmlinuz-{release}"));
    // QEMU keeps what it has translated only while programs load at the same address.
    let line =
        format!("console=ttyS0 quiet panic=-1 norandmaps mitigations=off TESTS=\"{arguments}\"");
    // With two CPUs, QEMU sometimes runs code that the kernel has since patched, which panics it.
    let qemu = cmd!(sh, "timeout --foreground 30m qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 1 -m 2G -nodefaults -display none -no-reboot")
        .args(["-serial", "chardev:console", "-chardev", &format!("stdio,id=console,logfile={}", log.display())])
        .args(DEVICES.split_whitespace())
        .args(["-append", &line])
        .args(["-kernel".as_ref(), image.as_os_str(), "-initrd".as_ref(), initramfs.as_os_str()]);
    Ok(Machine { release, suites: suites.len(), qemu: qemu.into(), log, _scratch: scratch })
}

/// The tests' variables, a line for each.
fn environment(sh: &Shell) -> Result<String> {
    let agent = proxy_lab::binary("proxy-agent")?;
    let paths = [
        ("LAB_BIN_DIR", agent.parent().context("no folder")?.to_owned()),
        ("LAB_EBPF_OBJECT", proxy_lab::bpf::object()),
        (open_vswitch::ROOT_VARIABLE, debian::open_vswitch(sh)?),
    ];
    let paths =
        paths.map(|(name, path)| format!("{name}={}", sh.current_dir().join(path).display()));
    // The usual folders come first, as each look into a shared folder is slow.
    let path = format!("PATH=/usr/sbin:/usr/bin:{}", env::var("PATH")?);
    Ok(lines(paths.into_iter().chain([path])))
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| line + "\n").collect()
}

fn test_binary(sh: &Shell, suite: &str) -> Result<PathBuf> {
    let messages = cmd!(sh, "cargo test --locked --workspace --test {suite} --no-run --message-format json-render-diagnostics").read()?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let built = messages.find(|message| message["target"]["name"] == suite);
    built
        .and_then(|built| built["executable"].as_str().map(PathBuf::from))
        .context("no test was built")
}

/// Copies the modules under names that sort in the order to load them.
fn add_modules(sh: &Shell, root: &Path, unpacked: &Path, release: &str) -> Result<()> {
    let modules = MODULES.split_whitespace();
    let plan =
        cmd!(sh, "modprobe -C /dev/null -d {unpacked} -S {release} --show-depends -a {modules...}")
            .read()?;
    let mut seen = Vec::new();
    for module in plan.lines().filter_map(|line| line.strip_prefix("insmod ")).map(str::trim) {
        if !seen.contains(&module) {
            seen.push(module);
            let plain =
                cmd!(sh, "xz --decompress --stdout --force {module}").quiet().output()?.stdout;
            sh.write_file(root.join(format!("modules/{:02}.ko", seen.len())), plain)?;
        }
    }
    Ok(())
}
