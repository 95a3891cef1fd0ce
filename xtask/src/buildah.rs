//! buildah with no daemon, no base image, and storage that goes when it is dropped.

use std::{fs, path::Path};

use anyhow::Result;
use xshell::{Cmd, Shell, TempDir, cmd};

pub struct Buildah<'a> {
    sh: &'a Shell,
    storage: TempDir,
}

impl<'a> Buildah<'a> {
    pub fn new(sh: &'a Shell) -> Result<Self> {
        Ok(Self { sh, storage: sh.create_temp_dir()? })
    }

    /// Builds the Containerfile in `context` as the image `name`, and adds it to our one index.
    pub fn build(&self, context: &Path, name: &str, architecture: &str) -> Result<()> {
        // With no time in it, the same files give the same digest.
        let fixed = ["bud", "--quiet", "--isolation=chroot", "--pull-never", "--timestamp=0"];
        let named = ["--manifest=index", "--tag", name, "--arch", architecture];
        Ok(self.command().args(fixed).args(named).arg(context).read().map(drop)?)
    }

    /// Writes an archive that `podman load`, `docker load` and `ctr images import` read.
    pub fn save(&self, name: &str, archive: &Path, reference: &str) -> Result<()> {
        // An interrupted run must leave nothing that the next would take for finished.
        let draft = archive.with_extension("draft");
        self.sh.remove_path(&draft)?;
        let destination = format!("docker-archive:{}:{reference}", draft.display());
        self.command().args(["push", "--quiet", name, &destination]).run()?;
        Ok(fs::rename(draft, archive)?)
    }

    /// Sends the index and its images to `destination`, and gives the index's digest there.
    pub fn push_index(&self, destination: &str) -> Result<String> {
        let digest = self.storage.path().join("digest");
        let push = || self.command().args(["manifest", "push", "--quiet", "--all"]);
        // Asked for the digest, buildah 1.28 hides a failure. So that is a second push.
        push().args(["index", destination]).run()?;
        push().arg("--digestfile").arg(&digest).args(["index", destination]).run()?;
        Ok(self.sh.read_file(digest)?)
    }

    fn command(&self) -> Cmd<'a> {
        let storage = self.storage.path();
        cmd!(self.sh, "buildah --root {storage}/root --runroot {storage}/run --storage-driver vfs")
            .quiet()
    }
}
