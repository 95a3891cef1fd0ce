//! The copier's two folders: a Secret as kubelet mounts it, and ours among kubeadm's
//! certificates on a small disk.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use anyhow::{Result, ensure};
use proxy_lab::{Daemon, Host, binary, cluster::Pki, lan::API_NAME, wait_for};
use tempfile::TempDir;

pub const NAMES: &str = "DNS:api.cluster.example";
/// What kubeadm's pair holds.
pub const OWN: &str = "own\n";
pub const VALID: [&str; 2] = ["-1day", "90days"];

pub struct Folders {
    host: Host,
    /// Holds the mount namespace in which the disk is mounted, so that it goes with the test.
    disk: Daemon,
    dir: TempDir,
}

impl Folders {
    pub fn new() -> Result<Self> {
        let (host, dir) = (Host::new("node")?, TempDir::with_prefix("http01-lab-")?);
        Pki { host: &host, dir: dir.path() }.authority("ca")?;
        let script = "mkdir secret disk; mount -t tmpfs -o size=256k tmpfs disk
            mkdir -p disk/http01-proxy/slot; echo own | tee disk/apiserver.crt disk/apiserver.key
            echo mounted; exec sleep infinity";
        let mut command = host.command("unshare");
        command.current_dir(&dir).args(["--mount", "sh", "-ec", script]);
        let disk = Daemon::start("the disk", &mut command)?;
        disk.wait_for_log("mounted")?;
        for name in ["tls.crt", "tls.key"] {
            symlink(format!("..data/{name}"), dir.path().join("secret").join(name))?;
        }
        Ok(Self { host, disk, dir })
    }

    /// `wrapper` is the start of a command line that runs the rest.
    pub fn start(&self, wrapper: &str) -> Result<Daemon> {
        let (program, dir) = (binary("proxy-operator")?, self.dir.path().display());
        let line = format!(
            "--target {} --mount {wrapper} setpriv --bounding-set -all --inh-caps -all {} \
             copier run --from {dir}/secret --to {dir}/disk/http01-proxy --host {API_NAME}",
            self.disk.pid(),
            program.display(),
        );
        Daemon::start("the copier", self.host.command("nsenter").args(line.split_whitespace()))
    }

    /// What the pod's readiness probe says.
    pub fn is_ready(&self) -> Result<bool> {
        self.has_done("serve")
    }

    pub fn has_done(&self, task: &str) -> Result<bool> {
        let mut probe = self.host.command("nsenter");
        probe.args(["--mount", "--target", &self.disk.pid().to_string()]);
        probe.arg(binary("proxy-operator")?).args(["copier", "status", "--task", task, "--to"]);
        Ok(probe.arg(self.dir.path().join("disk/http01-proxy")).output()?.status.success())
    }

    /// What an API server would read for both its certificate and its key.
    pub fn served(&self) -> Result<String> {
        let read = |name| fs::read_to_string(self.disk().join("slot/../..").join(name));
        let (certificate, key) = (read("apiserver.crt")?, read("apiserver.key")?);
        ensure!(certificate == key, "the path of the key leads elsewhere");
        Ok(certificate)
    }

    pub fn wait_until_served(&self, content: &str) -> Result<()> {
        wait_for("the path to lead there", || {
            ensure!(self.served()? == content, "it leads to something else");
            Ok(())
        })
    }

    pub fn issue(&self, names: &str, period: [&str; 2]) -> Result<(String, String)> {
        Pki { host: &self.host, dir: self.dir.path() }.issue("ca", names, period)
    }

    /// From a new CA of this name.
    pub fn issue_by(&self, ca: &str, names: &str, period: [&str; 2]) -> Result<(String, String)> {
        let pki = Pki { host: &self.host, dir: self.dir.path() };
        pki.authority(ca)?;
        pki.issue(ca, names, period)
    }

    /// Puts a new pair in the Secret, and gives what the file should then hold.
    pub fn fill(&self, names: &str, period: [&str; 2]) -> Result<String> {
        let (certificate, key) = self.issue(names, period)?;
        self.mount(&[("tls.crt", &certificate), ("tls.key", &key)])?;
        Ok(certificate + &key)
    }

    /// Replaces all of the Secret's entries at once, by the swap of a link that kubelet makes.
    pub fn mount(&self, entries: &[(&str, &str)]) -> Result<()> {
        let secret = self.dir.path().join("secret");
        let version = TempDir::with_prefix_in("..", &secret)?.keep();
        entries.iter().try_for_each(|(name, value)| fs::write(version.join(name), value))?;
        symlink(version, secret.join("..next"))?;
        Ok(fs::rename(secret.join("..next"), secret.join("..data"))?)
    }

    pub fn file(&self) -> PathBuf {
        self.disk().join("api.pem")
    }

    /// The name of all that is in our folder, in order.
    pub fn files(&self) -> Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().display().to_string();
        let mut names = Vec::from_iter(fs::read_dir(self.disk())?.flatten().map(name));
        names.sort();
        Ok(names)
    }

    pub fn wait_for_files(&self, names: &[&str]) -> Result<()> {
        wait_for("these files and no others", || {
            let files = self.files()?;
            ensure!(files == names, "there are {files:?}");
            Ok(())
        })
    }

    fn disk(&self) -> PathBuf {
        format!("/proc/{}/root{}/disk/http01-proxy", self.disk.pid(), self.dir.path().display())
            .into()
    }
}
