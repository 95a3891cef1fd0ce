//! `cargo xtask image`: one `FROM scratch` image with both binaries, for each architecture.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use proxy_lab::cluster::image::{ARCHIVE, name};
use xshell::{Shell, cmd};

use crate::{
    build::{self, Arch},
    buildah::Buildah,
    tools,
};

/// An OCI archive with every architecture that was built. [`ARCHIVE`] holds only the first.
pub const INDEX_ARCHIVE: &str = "target/http01-proxy-index.tar";
const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Options {
    /// Push it there too, with the credentials of `buildah login`, `podman login` or `docker login`.
    #[arg(long, value_name = "REPOSITORY[:TAG]")]
    push: Option<String>,
    /// The default is this machine's, and the other too if its C cross compiler is installed.
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    arch: Vec<Arch>,
}

pub fn run(sh: &Shell, Options { push, arch }: &Options) -> Result<()> {
    let target = push.as_deref().map(repository_and_tag).transpose()?;
    let mut architectures = if arch.is_empty() { Arch::at_hand()? } else { arch.clone() };
    // This machine's goes first, so that it is the one in `ARCHIVE`.
    architectures.sort_by_key(|arch| !arch.is_native());
    architectures.dedup();
    // Once in buildah's user namespace, below, we are root and everything is built.
    if std::env::var_os("_CONTAINERS_USERNS_CONFIGURED").is_none() {
        tools::install(sh, &[tools::IMAGE])?;
        architectures
            .iter()
            .try_for_each(|&arch| build::release_for(sh, arch, &build::PACKAGES))?;
    }
    if !tools::is_root() {
        // Only root, of any user namespace, can give a file capabilities.
        let (xtask, arguments) = (std::env::current_exe()?, std::env::args_os().skip(1));
        return Ok(cmd!(sh, "buildah unshare {xtask} {arguments...}").run()?);
    }
    let buildah = pack(sh, &architectures)?;
    let index = sh.current_dir().join(INDEX_ARCHIVE);
    buildah.push_index(&format!("oci-archive:{}:{}", index.display(), name()))?;

    let names = Vec::from_iter(architectures.iter().map(|arch| arch.image_name()));
    let megabytes = sh.current_dir().join(ARCHIVE).metadata()?.len() as f64 / 1e6;
    println!("Built {}:", name());
    println!("  {ARCHIVE} for {} ({megabytes:.1} MB)", names[0]);
    println!("  {INDEX_ARCHIVE} for {}", names.join(" and "));
    if let Some((repository, tag)) = target {
        let digest = buildah.push_index(&format!("docker://{repository}:{tag}"))?;
        println!(
            "Pushed {repository}:{tag}. Install it with:\n  helm upgrade --install http01-proxy \
             operator/chart --namespace cert-manager-operator --create-namespace \\\n    \
             --set image.repository={repository} --set image.digest={digest}"
        );
    }
    Ok(())
}

/// Makes an image of each architecture's release binaries, and writes the first to [`ARCHIVE`].
pub fn pack<'a>(sh: &'a Shell, architectures: &[Arch]) -> Result<Buildah<'a>> {
    let buildah = Buildah::new(sh)?;
    for arch in architectures {
        let context = sh.create_temp_dir()?;
        fill_context(sh, context.path(), build::PACKAGES.map(|package| arch.binary(package)))?;
        buildah.build(context.path(), arch.image_name(), arch.image_name())?;
    }
    let first = architectures.first().context("no architecture was chosen")?;
    buildah.save(first.image_name(), &sh.current_dir().join(ARCHIVE), &name())?;
    Ok(buildah)
}

/// Puts the two binaries and their Containerfile in `context`.
pub fn fill_context(sh: &Shell, context: &Path, binaries: [PathBuf; 2]) -> Result<()> {
    for file in binaries {
        sh.copy_file(file, context)?;
    }
    sh.copy_file("operator/Containerfile", context)?;
    // Permitted but not effective: the agent raises them itself, and so starts without them too.
    let agent = context.join("proxy-agent");
    Ok(cmd!(sh, "setcap cap_bpf,cap_net_admin,cap_perfmon=p {agent}").quiet().run()?)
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
