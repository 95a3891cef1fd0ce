//! `cargo xtask upgrade`: upgrades an earlier revision to the working tree.

use anyhow::{Context, Result};
use proxy_lab::cluster::{Release, image::ARCHIVE};
use xshell::{Shell, cmd};

use crate::{build, lab, tools};

/// What the usual tests upgrade from: 0.3.0.
pub const LAST_RELEASE: &str = "ce45bd9";

#[derive(clap::Args)]
pub struct Options {
    /// The release to start from: a tag, a commit, or whatever else git takes.
    revision: String,
}

pub fn run(sh: &Shell, Options { revision }: &Options) -> Result<()> {
    tools::need_root("upgrade")?;
    lab::prepare_clusters(sh)?;
    // The first release had no `certificate` commands, and so left nothing of theirs to take over.
    let operator = prepare(sh, revision)?.operator();
    let has_commands = cmd!(sh, "{operator} --help").read()?.contains("  certificate ");
    let skipped = (!has_commands).then_some("--skip=certificate::");
    let test = cmd!(sh, "cargo test --locked --workspace --test upgrade -- --nocapture");
    Ok(test.args(skipped).run()?)
}

/// Builds a revision's binaries and image, and tells the tests where they are.
pub fn prepare(sh: &Shell, revision: &str) -> Result<Release> {
    let wanted = format!("{}^{{commit}}", revision.trim());
    let commit = cmd!(sh, "git rev-parse --quiet --verify --end-of-options {wanted}").read();
    let commit = commit.with_context(|| format!("this repository has no commit {revision:?}"))?;
    // Outside the checkout, or cargo would read the working tree's configuration too.
    let release = Release::earlier(&tools::cache()?.join("releases").join(&commit));
    if !release.checkout.join(ARCHIVE).exists() {
        build(sh, &commit, &release)?;
    }
    sh.set_var("LAB_EARLIER_RELEASE", &release.checkout);
    Ok(release)
}

/// It is not optimised, and starts from the libraries that the working tree has built already.
fn build(sh: &Shell, commit: &str, release: &Release) -> Result<()> {
    build::tests(sh)?;
    let ours = [".fingerprint", "build", "deps"].map(|part| format!("target/debug/{part}"));
    let theirs = sh.create_dir(release.checkout.join("target/debug"))?;
    cmd!(sh, "cp --archive {ours...} {theirs}").run()?;

    let files = cmd!(sh, "git archive {commit}").output()?.stdout;
    let _inside = sh.push_dir(&release.checkout);
    // New times keep cargo from taking the working tree's crates for these.
    cmd!(sh, "tar --extract --touch").stdin(files).run()?;
    // The tests are built too, so that the libraries get the same features as ours did.
    cmd!(sh, "cargo build --locked --workspace --bins --test agent --target-dir target").run()?;
    let binaries = sh.create_dir("target/lab")?;
    for name in build::PACKAGES {
        sh.copy_file(theirs.join(name), &binaries)?;
    }
    sh.remove_path(theirs)?;
    lab::pack_draft(sh, &binaries)
}
