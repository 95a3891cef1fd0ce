//! `cargo xtask test`: the tests, against the binaries as they ship.

use std::os::unix::fs::symlink;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{
    build::{self, Arch},
    ebpf,
    kernel::{self, Kernel},
    lab,
    tools::{self, Tool, Tool::Debian},
};

const TOOLS: &[Tool] = &[Debian("setpriv", "util-linux"), Debian("strace", "strace")];

#[derive(clap::Args)]
pub struct Options {
    /// Run the data path's tests on these kernels, in QEMU.
    #[arg(long, value_delimiter = ',')]
    kernel: Vec<Kernel>,
    /// Run only the unit tests, which need neither root nor other programs.
    #[arg(long, conflicts_with = "kernel")]
    unit: bool,
    /// Run only the tests whose names contain one of these.
    filters: Vec<String>,
}

pub fn run(sh: &Shell, Options { kernel, unit, filters }: &Options) -> Result<()> {
    if *unit {
        return Ok(cmd!(sh, "cargo test --locked --workspace --lib --bins -- {filters...}").run()?);
    }
    tools::need_root("test")?;
    if !kernel.is_empty() {
        return kernel::test(sh, kernel, filters);
    }
    tools::install(sh, &[tools::DATA_PATH, TOOLS])?;
    tools::cargo_install(sh, "cargo-nextest", "0.9.143")?;
    if filters.is_empty() {
        lab::prepare_clusters(sh)?;
        tools::install_older_api_servers(sh)?;
    } else {
        prepare_for(sh, filters)?;
    }
    cmd!(sh, "cargo nextest run --locked --workspace {filters...}").run()?;
    if filters.is_empty() {
        // The agent embeds the committed object. This shows that the source makes one as good.
        let _rebuilt = sh.push_env("LAB_EBPF_OBJECT", ebpf::build(sh)?);
        cmd!(
            sh,
            "cargo nextest run --locked --workspace -E 'binary(datapath)' packets:: budgets::"
        )
        .run()?;
    }
    Ok(())
}

/// Builds only what these tests run. The operator is the one that cargo builds beside the tests,
/// which saves minutes of optimising.
fn prepare_for(sh: &Shell, filters: &[String]) -> Result<()> {
    cmd!(sh, "cargo build --locked --workspace --all-targets --target-dir target").run()?;
    let listed =
        cmd!(sh, "cargo nextest list --locked --workspace -T oneline {filters...}").read()?;
    let includes = |suites: &[&str]| {
        let mut chosen = listed.lines().filter_map(|line| line.strip_prefix("proxy-lab::"));
        chosen.any(|line| suites.iter().any(|suite| line.starts_with(suite)))
    };
    let has_nodes = includes(&["cluster", "kubeadm"]);
    if has_nodes || includes(&["agent", "datapath", "memory", "operator"]) {
        tools::install(sh, &[tools::NETWORK, tools::ACME])?;
        build::release(sh, &["proxy-agent"])?;
    }
    if has_nodes || includes(&["operator"]) {
        tools::install(sh, &[tools::IMAGE, tools::KUBERNETES])?;
        tools::install_older_api_servers(sh)?;
    }
    let dir = sh.current_dir().join("target/lab");
    sh.remove_path(&dir)?;
    sh.create_dir(&dir)?;
    symlink(Arch::native()?.binary("proxy-agent"), dir.join("proxy-agent"))?;
    symlink("../debug/proxy-operator", dir.join("proxy-operator"))?;
    sh.set_var("LAB_BIN_DIR", &dir);
    if has_nodes {
        lab::pack_draft(sh, &dir)?;
    }
    Ok(())
}
