//! Prepares what the lab's clusters run: their tools, the product's image, and Kubernetes' images.

use std::{os::unix::fs::symlink, path::Path};

use anyhow::{Context, Result};
use proxy_lab::cluster::image::{
    ARCHIVE, KUBERNETES_PROGRAMS, PAUSE, PAUSE_ARCHIVE, kubernetes, name,
};
use xshell::{Shell, cmd};

use crate::{
    build::{self, Arch},
    buildah::Buildah,
    image, tools,
};

/// Readies the lab's clusters for the binaries as they ship.
pub fn prepare_clusters(sh: &Shell) -> Result<()> {
    tools::install(sh, &[tools::NETWORK, tools::ACME, tools::IMAGE, tools::KUBERNETES])?;
    build::release(sh, &build::PACKAGES)?;
    image::pack(sh, &[Arch::native()?])?;
    pack_companions(sh)
}

/// Makes the product's image from the binaries in `dir`, which need not be static.
pub fn pack_draft(sh: &Shell, dir: &Path) -> Result<()> {
    let (buildah, context) = (Buildah::new(sh)?, sh.create_temp_dir()?);
    let libraries = sh.create_dir(context.path().join("libraries"))?;
    add_libraries(sh, &libraries, &dir.join("proxy-operator"))?;
    image::fill_context(sh, context.path(), build::PACKAGES.map(|name| dir.join(name)))?;
    let recipe = context.path().join("Containerfile");
    sh.write_file(&recipe, sh.read_file(&recipe)? + "COPY libraries /\n")?;
    buildah.build(context.path(), "draft", Arch::native()?.image_name())?;
    buildah.save("draft", &sh.current_dir().join(ARCHIVE), &name())
}

/// The images that are not ours, and so are built only once.
pub fn pack_companions(sh: &Shell) -> Result<()> {
    let native = Arch::native()?;
    pack_pause(sh, native)?;
    pack_kubernetes(sh, native)
}

fn pack_pause(sh: &Shell, native: Arch) -> Result<()> {
    if sh.path_exists(PAUSE_ARCHIVE) {
        return Ok(());
    }
    let (buildah, context) = (Buildah::new(sh)?, sh.create_temp_dir()?);
    add_program(sh, context.path(), Path::new("/bin/sleep"), "sleep")?;
    let recipe = "FROM scratch\nCOPY . /\nENTRYPOINT [\"/bin/sleep\", \"infinity\"]\n";
    sh.write_file(context.path().join("Containerfile"), recipe)?;
    buildah.build(context.path(), "pause", native.image_name())?;
    buildah.save("pause", &sh.current_dir().join(PAUSE_ARCHIVE), PAUSE)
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
    buildah.save("kubernetes", &archive, &name)
}

/// Copies a program to `/bin` under `root`, and its libraries to where they are on this machine.
pub fn add_program(sh: &Shell, root: &Path, program: &Path, name: &str) -> Result<()> {
    sh.copy_file(program, sh.create_dir(root.join("bin"))?.join(name))?;
    add_libraries(sh, root, program)
}

fn add_libraries(sh: &Shell, root: &Path, program: &Path) -> Result<()> {
    let libraries = cmd!(sh, "ldd {program}").ignore_status().ignore_stderr().read()?;
    for library in libraries.split_whitespace().filter(|word| word.starts_with('/')) {
        cmd!(sh, "cp --dereference --parents {library} {root}").quiet().run()?;
    }
    Ok(())
}
