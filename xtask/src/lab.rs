//! Prepares what the lab's clusters run: their tools, the product's image, and Kubernetes' images.

use std::{fs, os::unix::fs::symlink, path::Path};

use anyhow::{Context, Result};
use proxy_lab::cluster::image::{KUBERNETES_PROGRAMS, PAUSE, PAUSE_ARCHIVE, kubernetes};
use xshell::{Shell, cmd};

use crate::{
    build::{self, Arch},
    buildah::Buildah,
    image, tools,
};

pub fn prepare_clusters(sh: &Shell) -> Result<()> {
    tools::install(sh, &[tools::NETWORK, tools::ACME, tools::IMAGE, tools::KUBERNETES])?;
    build::release(sh, &build::PACKAGES)?;
    let native = Arch::native()?;
    image::pack(sh, &[native])?;

    let (buildah, context) = (Buildah::new(sh)?, sh.create_temp_dir()?);
    add_program(sh, context.path(), Path::new("/bin/sleep"), "sleep")?;
    let recipe = "FROM scratch\nCOPY . /\nENTRYPOINT [\"/bin/sleep\", \"infinity\"]\n";
    sh.write_file(context.path().join("Containerfile"), recipe)?;
    buildah.build(context.path(), "pause", native.image_name())?;
    buildah.save("pause", &sh.current_dir().join(PAUSE_ARCHIVE), PAUSE)?;
    pack_kubernetes(sh, native)
}

/// One image with all that kubeadm runs. It is large, so it is built once for each version.
fn pack_kubernetes(sh: &Shell, native: Arch) -> Result<()> {
    let (archive, name) = kubernetes(&cmd!(sh, "kubeadm version --output short").read()?);
    if archive.exists() {
        return Ok(());
    }
    let (buildah, context) = (Buildah::new(sh)?, sh.create_temp_dir()?);
    for program in KUBERNETES_PROGRAMS.into_iter().chain(["nft"]) {
        let path = tools::find(program).with_context(|| format!("{program} is not on PATH"))?;
        add_program(sh, context.path(), &path, program)?;
    }
    // Without it nft lists protocols by number, and a restarted kube-proxy deletes its own rules.
    sh.write_file(context.path().join("etc/protocols"), "tcp 6\nudp 17\nsctp 132\n")?;
    // kubeadm calls this one by its whole path.
    let usual = sh.create_dir(context.path().join("usr/local/bin"))?.join("kube-proxy");
    symlink("/bin/kube-proxy", usual)?;
    sh.write_file(context.path().join("Containerfile"), "FROM scratch\nCOPY . /\nENV PATH=/bin\n")?;
    buildah.build(context.path(), "kubernetes", native.image_name())?;
    // An interrupted run must leave nothing that the next would take for finished.
    let draft = archive.with_extension("draft");
    buildah.save("kubernetes", &draft, &name)?;
    Ok(fs::rename(draft, archive)?)
}

/// Copies a program to `/bin` under `root`, and its libraries to where they are on this machine.
pub fn add_program(sh: &Shell, root: &Path, program: &Path, name: &str) -> Result<()> {
    sh.copy_file(program, sh.create_dir(root.join("bin"))?.join(name))?;
    let libraries = cmd!(sh, "ldd {program}").ignore_status().ignore_stderr().read()?;
    for library in libraries.split_whitespace().filter(|word| word.starts_with('/')) {
        cmd!(sh, "cp --dereference --parents {library} {root}").quiet().run()?;
    }
    Ok(())
}
