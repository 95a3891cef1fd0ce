//! `cargo xtask kubeadm`: the tests on kubeadm that take too long for every change.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{lab, tools};

pub fn run(sh: &Shell) -> Result<()> {
    tools::need_root("kubeadm")?;
    lab::prepare_clusters(sh)?;
    let harness = ["--ignored", "--nocapture", "--test-threads=1"];
    Ok(cmd!(sh, "cargo test --locked --workspace --test kubeadm -- {harness...}").run()?)
}
