//! Prepares what the lab's clusters run: their tools, the product's image, and a pause image.

use std::path::Path;

use anyhow::Result;
use proxy_lab::cluster::image::{PAUSE, PAUSE_ARCHIVE};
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
    buildah.save("pause", &sh.current_dir().join(PAUSE_ARCHIVE), PAUSE)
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
