//! `cargo xtask test`: the tests, against the binaries as they ship.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{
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
    lab::prepare_clusters(sh)?;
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
