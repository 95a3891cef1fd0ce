//! Finds the programs that a task needs. One on PATH is used as it is; any other is installed if
//! that is possible, and named if not. All of that happens before the task starts.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

/// A program, by name or absolute path, and the package that has it.
#[derive(Clone, Copy)]
pub enum Tool {
    Debian(&'static str, &'static str),
    /// The package may carry a version, as in `etcd=3.4`.
    Conda(&'static str, &'static str),
}

use Tool::{Conda, Debian};

/// What every closed network needs.
pub const NETWORK: &[Tool] = &[Debian("ip", "iproute2"), Debian("nft", "nftables")];

/// What the data path's tests need, on any kernel.
pub const DATA_PATH: &[Tool] = &[
    Debian("/usr/bin/python3", "python3"),
    Debian("bpftool", "bpftool"),
    Debian("curl", "curl"),
    Debian("ethtool", "ethtool"),
];

/// What it takes to get a certificate.
pub const ACME: &[Tool] = &[
    Debian("pebble", "pebble"),
    Debian("lego", "lego"),
    Debian("dnsmasq", "dnsmasq-base"),
    Debian("haproxy", "haproxy"),
    Debian("keepalived", "keepalived"),
    Debian("openssl", "openssl"),
];

/// What it takes to build the image.
pub const IMAGE: &[Tool] = &[Debian("buildah", "buildah"), Debian("setcap", "libcap2-bin")];

/// What it takes to check the chart.
pub const CHART: &[Tool] = &[Conda("helm", "kubernetes-helm"), Debian("promtool", "prometheus")];

/// What it takes to run Kubernetes, and to test the operator on it.
pub const KUBERNETES: &[Tool] = &[
    Conda("etcd", "etcd"),
    Conda("helm", "kubernetes-helm"),
    Conda("kube-apiserver", "kubernetes-server=1.34"),
    Conda("kubeadm", "kubernetes-node=1.34"),
    Conda("kubectl", "kubernetes-client=1.34"),
    Conda("kubelet", "kubernetes-node=1.34"),
    Conda("oc", "openshift-cli"),
    Debian("/usr/lib/cni/bridge", "containernetworking-plugins"),
    Debian("bpftool", "bpftool"),
    Debian("containerd", "containerd"),
    Debian("microsocks", "microsocks"),
    Debian("prometheus", "prometheus"),
    Debian("runc", "runc"),
    Debian("tinyproxy", "tinyproxy-bin"),
];

/// Where installed tools are kept, outside the checkout.
pub fn cache() -> Result<PathBuf> {
    let home = || Some(env::home_dir()?.join(".cache"));
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home);
    Ok(base.context("neither XDG_CACHE_HOME nor HOME is set")?.join("http01-proxy"))
}

/// The user's PATH, and after it the places that tools are installed to.
pub fn path() -> Result<std::ffi::OsString> {
    let mut dirs: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let ours =
        ["/usr/sbin".into(), "/sbin".into(), cache()?.join("bin"), cache()?.join("conda/bin")];
    let missing: Vec<_> = ours.into_iter().filter(|dir| !dirs.contains(dir)).collect();
    dirs.extend(missing);
    Ok(env::join_paths(dirs)?)
}

pub fn find(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|dir| dir.join(program)).find(|path| path.is_file())
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn need_root(task: &str) -> Result<()> {
    ensure!(
        is_root(),
        "this task makes network namespaces and loads eBPF programs, so it needs root:\n  \
         sudo -E env \"PATH=$PATH\" cargo xtask {task}"
    );
    Ok(())
}

pub fn install(sh: &Shell, groups: &[&[Tool]]) -> Result<()> {
    let (mut debian, mut conda) = (Vec::new(), Vec::new());
    for &tool in groups.iter().copied().flatten() {
        match tool {
            Debian(program, package) if find(program).is_none() => debian.push(package),
            Conda(program, package) if find(program).is_none() => conda.push(package),
            _ => {}
        }
    }
    if !debian.is_empty() && (find("apt-get").is_none() || !is_root()) {
        bail!("install these Debian packages, or their like, first: {}", debian.join(" "));
    }
    if !conda.is_empty() {
        conda_install(sh, &cache()?.join("conda"), &conda)?;
    }
    if !debian.is_empty() {
        apt_install(sh, &debian)?;
    }
    Ok(())
}

fn apt_install(sh: &Shell, packages: &[&str]) -> Result<()> {
    let _quiet = sh.push_env("DEBIAN_FRONTEND", "noninteractive");
    cmd!(sh, "apt-get update -qq").run()?;
    Ok(cmd!(sh, "apt-get install -qq --no-install-recommends {packages...}").run()?)
}

pub fn conda_install(sh: &Shell, prefix: &Path, packages: &[&str]) -> Result<()> {
    let manager =
        ["micromamba", "mamba", "conda"].into_iter().find_map(find).with_context(|| {
            format!("install micromamba, or put these on PATH yourself: {}", packages.join(" "))
        })?;
    let verb = if prefix.join("conda-meta").exists() { "install" } else { "create" };
    Ok(cmd!(
        sh,
        "{manager} {verb} -qy -p {prefix} --override-channels -c conda-forge {packages...}"
    )
    .run()?)
}

/// Puts the API servers of the oldest versions that we support on PATH, as in `kube-apiserver-1.29`.
pub fn install_older_api_servers(sh: &Shell) -> Result<()> {
    for version in ["1.29", "1.30"] {
        let program = format!("kube-apiserver-{version}");
        if find(&program).is_none() {
            let scratch = sh.create_temp_dir()?;
            let prefix = scratch.path().join("conda");
            conda_install(sh, &prefix, &["--no-deps", &format!("kubernetes-server={version}")])?;
            let destination = sh.create_dir(cache()?.join("bin"))?.join(program);
            sh.copy_file(prefix.join("bin/kube-apiserver"), destination)?;
        }
    }
    Ok(())
}

/// Builds a program from its crate, unless one is on PATH.
pub fn cargo_install(sh: &Shell, program: &str, version: &str) -> Result<()> {
    if find(program).is_none() {
        let root = cache()?;
        cmd!(sh, "cargo install --locked --debug --root {root} {program}@{version}").run()?;
    }
    Ok(())
}
