//! `cargo xtask image`: one `FROM scratch` image with both binaries.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use proxy_lab::cluster::image;
use xshell::{Shell, cmd};

use crate::{build, tools};

pub const ARCHIVE: &str = "target/http01-proxy-image.tar";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// Push it there too, with the credentials of `buildah login`, `podman login` or `docker login`.
    #[arg(long, value_name = "REPOSITORY[:TAG]")]
    push: Option<String>,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let target = options.push.as_deref().map(repository_and_tag).transpose()?;
    // Once in buildah's user namespace, below, we are root and everything is built.
    if std::env::var_os("_CONTAINERS_USERNS_CONFIGURED").is_none() {
        tools::install(sh, &[tools::IMAGE])?;
        build::release(sh, &build::PACKAGES)?;
    }
    if !tools::is_root() {
        // Only root, of any user namespace, can give a file capabilities.
        let (xtask, arguments) = (std::env::current_exe()?, std::env::args_os().skip(1));
        return Ok(cmd!(sh, "buildah unshare {xtask} {arguments...}").run()?);
    }
    let archive = archive(sh)?;
    let megabytes = archive.metadata()?.len() as f64 / 1e6;
    println!("Built {} ({megabytes:.1} MB), as {}", archive.display(), image::name());
    if let Some((repository, tag)) = target {
        let digest = image::product(&format!("docker://{repository}:{tag}"))?;
        println!(
            "Pushed {repository}:{tag}. Install it with:\n  helm upgrade --install http01-proxy \
             operator/chart --namespace cert-manager-operator \\\n    \
             --set image.repository={repository} --set image.digest={digest}"
        );
    }
    Ok(())
}

/// Packs the release binaries into an archive that `podman load` and `ctr images import` read.
pub fn archive(sh: &Shell) -> Result<PathBuf> {
    let path = sh.current_dir().join(ARCHIVE);
    // buildah will not overwrite one.
    sh.remove_path(&path)?;
    image::product(&format!("docker-archive:{}:{}", path.display(), image::name()))?;
    Ok(path)
}

fn repository_and_tag(name: &str) -> Result<(&str, &str)> {
    let name = name.trim();
    ensure!(!name.contains("://") && !name.contains('@'), "give {name} without a scheme or digest");
    let (_, last) = name.rsplit_once('/').context("name the registry too: HOST/REPOSITORY")?;
    match last.split_once(':') {
        None => Ok((name, VERSION)),
        Some((_, "latest" | "")) => bail!("give a version as the tag, or none for {VERSION}"),
        Some((_, tag)) => Ok((&name[..name.len() - tag.len() - 1], tag)),
    }
}
