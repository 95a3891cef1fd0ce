//! `cargo xtask lint`: formatting, linters, licences, and whether what is generated is current.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{
    ebpf, generate,
    tools::{
        self,
        Tool::{Conda, Debian},
    },
};

pub fn run(sh: &Shell) -> Result<()> {
    tools::install(
        sh,
        &[&[Conda("cargo-deny", "cargo-deny"), Debian("shellcheck", "shellcheck")]],
    )?;
    ebpf::check_digest(sh)?;
    for manifest in ["Cargo.toml", "proxy-ebpf/Cargo.toml", "fuzz/Cargo.toml"] {
        cmd!(sh, "cargo fmt --all --check --manifest-path {manifest}").run()?;
    }
    cmd!(sh, "cargo clippy --locked --workspace --all-targets -- -Dwarnings").run()?;
    // Nothing is linked, so libFuzzer's C++ need not be built.
    cmd!(sh, "cargo clippy --locked --manifest-path fuzz/Cargo.toml -- -Dwarnings")
        .env("CUSTOM_LIBFUZZER_PATH", "/dev/null")
        .run()?;
    cmd!(sh, "cargo-deny --locked --workspace check licenses").run()?;
    ebpf::clippy(sh)?;
    generate::run(sh, &generate::Options { check: true })?;
    Ok(cmd!(sh, "shellcheck .ci/run xtask/src/init.sh").run()?)
}
