//! `cargo xtask upgrade`: upgrades an earlier revision to the working tree.

use std::path::PathBuf;

use anyhow::{Context, Result};
use proxy_lab::cluster::{Release, image::ARCHIVE};
use xshell::{Shell, cmd};

use crate::{lab, tools};

#[derive(clap::Args)]
pub struct Options {
    /// The release to start from: a tag, a commit, or whatever else git takes.
    revision: String,
}

pub fn run(sh: &Shell, Options { revision }: &Options) -> Result<()> {
    tools::need_root("upgrade")?;
    let wanted = format!("{}^{{commit}}", revision.trim());
    let commit = cmd!(sh, "git rev-parse --quiet --verify --end-of-options {wanted}").read();
    let commit = commit.with_context(|| format!("this repository has no commit {revision:?}"))?;
    lab::prepare_clusters(sh)?;
    let earlier = Release::earlier(&build_release(sh, &commit)?);
    let _earlier = sh.push_env("LAB_EARLIER_RELEASE", &earlier.checkout);
    // The first release had no `certificate` commands, and so left nothing of theirs to take over.
    let operator = earlier.operator();
    let has_commands = cmd!(sh, "{operator} --help").read()?.contains("  certificate ");
    let skipped = (!has_commands).then_some("--skip=certificate::");
    let test = cmd!(sh, "cargo test --locked --workspace --test upgrade --");
    Ok(test.args(["--ignored", "--nocapture"]).args(skipped).run()?)
}

/// Builds a commit's image with that commit's own task, and says where its files are.
fn build_release(sh: &Shell, commit: &str) -> Result<PathBuf> {
    // Outside the checkout, or cargo would read the working tree's configuration too.
    let checkout = sh.create_dir(tools::cache()?.join("releases").join(commit))?;
    if !checkout.join(ARCHIVE).exists() {
        let files = cmd!(sh, "git archive {commit}").output()?.stdout;
        let _inside = sh.push_dir(&checkout);
        cmd!(sh, "tar --extract").stdin(files).run()?;
        cmd!(sh, "cargo xtask image").env_remove("CARGO_TARGET_DIR").run()?;
    }
    Ok(checkout)
}
