//! Container images, built by buildah with no base image, daemon or lasting storage.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{binary, workspace};

pub const REPOSITORY: &str = "registry.example.com/http01-proxy";
/// Holds a pod's namespaces open. Having no agent in it, it is also an image that cannot start.
pub const PAUSE: &str = "registry.example.com/pause:1";

pub fn name() -> String {
    format!("{REPOSITORY}:{}", env!("CARGO_PKG_VERSION"))
}

/// Builds the product's image and sends it to `destination`, as `buildah push` names one.
/// Returns its digest there.
pub fn product(destination: &str) -> Result<String> {
    let context = TempDir::with_prefix("http01-lab-")?;
    for name in ["proxy-agent", "proxy-operator"] {
        fs::copy(binary(name)?, context.path().join(name))?;
    }
    fs::copy(workspace().join("operator/Containerfile"), context.path().join("Containerfile"))?;
    // Permitted but not effective: the agent raises them itself, and so starts without them too.
    let capabilities = "cap_bpf,cap_net_admin,cap_perfmon=p";
    run(Command::new("setcap").arg(capabilities).arg(context.path().join("proxy-agent")))?;
    build(context.path(), destination)
}

/// This machine's `sleep`, with the libraries that it needs.
pub(super) fn pause(archive: &Path) -> Result<()> {
    const SLEEP: &str = "/bin/sleep";
    let context = TempDir::with_prefix("http01-lab-")?;
    let libraries = run(Command::new("ldd").arg(SLEEP))?;
    let files = libraries.split_whitespace().filter(|word| word.starts_with('/'));
    let copy = ["--parents", "--dereference", SLEEP];
    run(Command::new("cp").args(copy).args(files).arg(context.path()))?;
    let recipe = format!("FROM scratch\nCOPY . /\nENTRYPOINT [\"{SLEEP}\", \"infinity\"]\n");
    fs::write(context.path().join("Containerfile"), recipe)?;
    build(context.path(), &format!("docker-archive:{}:{PAUSE}", archive.display())).map(drop)
}

fn build(context: &Path, destination: &str) -> Result<String> {
    let storage = TempDir::with_prefix("http01-lab-")?;
    let buildah = |arguments: &str| {
        let mut command = Command::new("buildah");
        command.arg("--root").arg(storage.path().join("root"));
        command.arg("--runroot").arg(storage.path().join("run"));
        command.args(["--storage-driver", "vfs"]).args(arguments.split(' '));
        command
    };
    // With no time in it, the same binaries give the same digest.
    run(buildah("bud --isolation chroot --pull-never --timestamp 0 --tag built").arg(context))?;
    let digest = storage.path().join("digest");
    run(buildah("push --digestfile").arg(&digest).args(["built", destination]))?;
    Ok(fs::read_to_string(digest)?)
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
