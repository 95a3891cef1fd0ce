//! Unpacks Debian packages into the cache without installing them, for the emulated machine.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::tools;

/// Installing it would start a switch on this machine.
pub fn open_vswitch(sh: &Shell) -> Result<PathBuf> {
    unpack(sh, "openvswitch", || {
        Ok(["openvswitch-common", "openvswitch-switch"].map(String::from).into())
    })
}

/// The newest generic kernel of `series`. Says where it is, and its release.
pub fn kernel(sh: &Shell, series: &str) -> Result<(PathBuf, String)> {
    let unpacked = unpack(sh, &format!("linux-{series}-generic"), || {
        let pattern = format!(r"^linux-image-{}\.[-+0-9deb]*-amd64$", series.replace('.', r"\."));
        let listed = cmd!(sh, "apt-cache search --names-only {pattern}").read()?;
        let sorted = cmd!(sh, "sort --version-sort").stdin(listed).read()?;
        let package = sorted.lines().last().and_then(|line| line.split(' ').next());
        let missing = || format!("apt offers no Linux {series}, as Debian 12's does");
        Ok(vec![package.with_context(missing)?.to_owned()])
    })?;
    let modules = sh.read_dir(unpacked.join("lib/modules"))?.pop().context("no modules")?;
    let release = modules.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if !modules.join("modules.dep.bin").exists() {
        cmd!(sh, "depmod -b {unpacked} {release}").run()?;
    }
    Ok((unpacked, release))
}

fn unpack(
    sh: &Shell,
    name: &str,
    packages: impl FnOnce() -> Result<Vec<String>>,
) -> Result<PathBuf> {
    let (unpacked, partial) = (tools::cache()?.join(name), tools::cache()?.join("partial"));
    if !unpacked.exists() {
        cmd!(sh, "apt-get update -qq").run()?;
        let packages = packages()?;
        sh.remove_path(&partial)?;
        let _inside = sh.push_dir(sh.create_dir(&partial)?);
        cmd!(sh, "apt-get download -qq {packages...}").run()?;
        for archive in sh.read_dir(".")? {
            cmd!(sh, "dpkg-deb -x {archive} root").run()?;
        }
        fs::rename(partial.join("root"), &unpacked)?;
        sh.remove_path(&partial)?;
    }
    Ok(unpacked)
}
