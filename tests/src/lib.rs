//! The lab: closed networks of real parts, for the tests, the demo and the benchmark.
//!
//! Every host is an unnamed network namespace with no link to the machine's own, and every process
//! dies with the thread that started it. So even a killed run leaves no address, link or server.

pub mod acme;
pub mod agent;
pub mod bare_metal;
pub mod bpf;
pub mod caller;
pub mod cluster;
pub mod conntrack;
pub mod crowd;
pub mod daemon;
pub mod flood;
pub mod forged;
pub mod host;
pub mod http;
pub mod ingress;
pub mod json;
pub mod lan;
pub mod load;
pub mod manual;
pub mod open_vswitch;
pub mod packet;
pub mod raw_crowd;
pub mod remote;
pub mod site;
pub mod solver;
pub mod syscall;
pub mod trunk;
pub mod vrrp;
pub mod wait;

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};

pub use crate::{agent::Agent, daemon::Daemon, host::Host, lan::Lan, site::Site, wait::wait_for};

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the lab is inside the workspace")
}

/// Rust's target for a machine as `uname -m` names it.
pub fn target(machine: &str) -> String {
    format!("{machine}-unknown-linux-gnu")
}

/// Where the static release binaries for that machine are built.
pub fn release_dir(machine: &str) -> PathBuf {
    workspace().join("target").join(target(machine)).join("release")
}

/// One of our binaries as it ships, or the one in `$LAB_BIN_DIR`.
pub fn binary(name: &str) -> Result<PathBuf> {
    let dir = env::var_os("LAB_BIN_DIR").map(PathBuf::from);
    let path = dir.unwrap_or_else(|| release_dir(env::consts::ARCH)).join(name);
    ensure!(path.exists(), "{} is missing: `cargo xtask test` builds it", path.display());
    Ok(path)
}
