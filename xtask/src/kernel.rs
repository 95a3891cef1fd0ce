//! Runs the tests that depend on the kernel on one of Debian 12's, in an emulated machine with no
//! network: the data path's, and those that need cgroup v2.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::{
    build,
    lab::add_program,
    tools::{self, Tool, Tool::Debian},
};

const TOOLS: &[Tool] = &[
    Debian("qemu-system-x86_64", "qemu-system-x86"),
    Debian("bpftool", "bpftool"),
    Debian("busybox", "busybox-static"),
    Debian("cpio", "cpio"),
    Debian("depmod", "kmod"),
    Debian("ethtool", "ethtool"),
    Debian("xz", "xz-utils"),
];
const PROGRAMS: [&str; 8] = ["busybox", "bpftool", "ethtool", "ip", "nft", "nstat", "ss", "tc"];
const MODULES: [&str; 11] = [
    "8021q",
    "bridge",
    "dummy",
    "macvlan",
    "nft_chain_nat",
    "nft_fib_inet",
    "nft_nat",
    "sch_ingress",
    "tcp_diag",
    "veth",
    "vrf",
];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kernel {
    #[value(name = "6.1")]
    V6_1,
    #[value(name = "6.12")]
    V6_12,
}

pub fn test(sh: &Shell, kernel: Kernel, filters: &[String]) -> Result<()> {
    let (series, suites, skipped): (_, &[&str], _) = match kernel {
        Kernel::V6_1 => ("6.1", &["datapath"], "with_tcx::"),
        Kernel::V6_12 => ("6.12", &["datapath", "memory"], "without_tcx::"),
    };
    tools::install(sh, &[tools::NETWORK, TOOLS])?;
    build::release(sh, &["proxy-agent"])?;
    let (unpacked, release) = download(sh, series)?;

    let scratch = sh.create_temp_dir()?;
    let (root, initramfs, log) =
        (scratch.path().join("root"), scratch.path().join("initramfs"), scratch.path().join("log"));
    for name in PROGRAMS {
        let program = tools::find(name).with_context(|| format!("{name} is missing"))?;
        add_program(sh, &root, &program, name)?;
    }
    for suite in suites {
        add_program(sh, &root, &test_binary(sh, suite)?, &format!("test-{suite}"))?;
    }
    add_program(sh, &root, &proxy_lab::binary("proxy-agent")?, "proxy-agent")?;
    add_modules(sh, &root, &unpacked, &release)?;
    sh.copy_file(proxy_lab::bpf::object(), root.join("http01.bpf.o"))?;
    sh.copy_file("xtask/src/init.sh", root.join("init"))?;
    let files = cmd!(sh, "find {root} -mindepth 1 -printf %P\\n").read()?;
    cmd!(sh, "cpio --quiet -o -H newc -D {root} -O {initramfs}").stdin(files).quiet().run()?;

    let image = unpacked.join(format!("boot/vmlinuz-{release}"));
    let choice = match filters {
        [] => format!("--skip {skipped} --skip other_shapes::"),
        _ => format!("--skip {skipped} {}", filters.join(" ")),
    };
    // QEMU keeps what it has translated only while programs load at the same address.
    let line =
        format!("console=ttyS0 quiet panic=-1 norandmaps mitigations=off TESTS=\"{choice}\"");
    // With two CPUs, QEMU sometimes runs code that the kernel has since patched, which panics it.
    cmd!(sh, "timeout --foreground 20m qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 1 -m 1G -nodefaults -display none -no-reboot")
        .args(["-serial", "chardev:console", "-chardev", &format!("stdio,id=console,logfile={}", log.display())])
        .args(["-append", &line])
        .args(["-kernel".as_ref(), image.as_os_str(), "-initrd".as_ref(), initramfs.as_os_str()])
        .stdin("")
        .run()?;
    let log = sh.read_file(log)?;
    let suites_that = |end| log.matches(end).count();
    ensure!(suites_that("test result: ok.") == suites.len(), "the tests failed on Linux {release}");
    ensure!(suites_that("ok. 0 passed") < suites.len(), "no test matches {filters:?}");
    Ok(())
}

/// Unpacks the newest cloud kernel of `series` into the cache. Says where, and its release.
fn download(sh: &Shell, series: &str) -> Result<(PathBuf, String)> {
    let unpacked = tools::cache()?.join(format!("linux-{series}"));
    if !unpacked.exists() {
        cmd!(sh, "apt-get update -qq").run()?;
        let pattern =
            format!(r"^linux-image-{}\.[-+0-9deb]*-cloud-amd64$", series.replace('.', r"\."));
        let listed = cmd!(sh, "apt-cache search --names-only {pattern}").read()?;
        let sorted = cmd!(sh, "sort --version-sort").stdin(listed).read()?;
        let package = sorted.lines().last().and_then(|line| line.split(' ').next());
        let package = package
            .with_context(|| format!("apt offers no Linux {series}, as Debian 12's does"))?;

        let partial = tools::cache()?.join("partial");
        sh.remove_path(&partial)?;
        let _inside = sh.push_dir(sh.create_dir(&partial)?);
        cmd!(sh, "apt-get download -qq {package}").run()?;
        let archives = sh.read_dir(".")?;
        cmd!(sh, "dpkg-deb -x {archives...} linux").run()?;
        let release = package.trim_start_matches("linux-image-");
        cmd!(sh, "depmod -b linux {release}").run()?;
        fs::rename(partial.join("linux"), &unpacked)?;
        sh.remove_path(&partial)?;
    }
    let release =
        fs::read_dir(unpacked.join("lib/modules"))?.next().context("no modules")??.file_name();
    Ok((unpacked, release.to_string_lossy().into_owned()))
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
    let plan =
        cmd!(sh, "modprobe -C /dev/null -d {unpacked} -S {release} --show-depends -a {MODULES...}")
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
