//! An administrator who runs `proxy-operator certificate`, with a kubeconfig like the installer's.

use std::{
    ffi::{OsStr, OsString},
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::IpAddr,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::{NamedTempFile, TempDir};

use super::{CLUSTER_TIMEOUT, ControlPlane, workstation::resolving};
use crate::{
    Host, binary,
    lan::{API_NAME, API_VIPS},
    wait::wait_within,
};

/// It calls the API by name, and gives its CA by a file beside it.
const KUBECONFIG: &str = "\
apiVersion: v1
kind: Config
current-context: admin
contexts:
- {name: admin, context: {cluster: lab, user: admin}}
- {name: guest, context: {cluster: lab, user: guest}}
clusters:
- name: lab
  cluster:
    server: https://api.cluster.example:6443
    certificate-authority: ca.pem
users:
- {name: admin, user: {token: admin}}
- {name: guest, user: {token: guest}}
";

pub struct Administrator {
    host: Host,
    /// The `proxy-operator` that they have.
    pub program: PathBuf,
    /// What the API's name resolves to.
    pub records: Vec<IpAddr>,
    /// The value of `KUBECONFIG`.
    pub kubeconfigs: OsString,
    /// Holds `config`, `ca.pem`, and the system's roots in `system.pem`, of which there are none.
    pub home: TempDir,
}

#[derive(Debug)]
pub struct Transcript {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Administrator {
    /// Needs a [load balancer](super::openshift_api::load_balancer) on the IPv4 API VIP.
    pub fn new(host: &Host, control_plane: &ControlPlane) -> Result<Self> {
        let this = Self::with_kubeconfig(host, KUBECONFIG)?;
        fs::copy(control_plane.path("ca.pem"), this.path("ca.pem"))?;
        Ok(this)
    }

    pub fn with_kubeconfig(host: &Host, kubeconfig: &str) -> Result<Self> {
        let home = TempDir::with_prefix("http01-lab-")?;
        let config = home.path().join("config");
        fs::write(&config, kubeconfig)?;
        fs::set_permissions(&config, PermissionsExt::from_mode(0o600))?;
        fs::write(home.path().join("system.pem"), "")?;
        Ok(Self {
            host: host.clone(),
            program: binary("proxy-operator")?,
            records: vec![API_VIPS[0]],
            kubeconfigs: config.into(),
            home,
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Runs `proxy-operator certificate` or `migrate`, and calls `meanwhile` again and again until it ends.
    pub fn run(
        &self,
        arguments: &str,
        mut meanwhile: impl FnMut() -> Result<()>,
    ) -> Result<Transcript> {
        self.follow(arguments, |_| meanwhile())
    }

    /// Like [`Self::run`], but `meanwhile` is told whether the command has come to a wait.
    ///
    /// Only then may the lab restart its one API server. A real cluster has others to answer.
    pub fn follow(
        &self,
        arguments: &str,
        mut meanwhile: impl FnMut(bool) -> Result<()>,
    ) -> Result<Transcript> {
        let [out, err] = [NamedTempFile::new()?, NamedTempFile::new()?];
        let mut child =
            self.certificate(arguments).stdout(out.reopen()?).stderr(err.reopen()?).spawn()?;
        // An error from `meanwhile` must end the wait, so it is passed out as the inner result.
        let status = wait_within(CLUSTER_TIMEOUT, arguments, || {
            if let Some(status) = child.try_wait()? {
                return Ok(Ok(status));
            }
            let said = fs::read_to_string(&err)?;
            let heading = said.lines().rfind(|line| line.starts_with('['));
            match meanwhile(heading.is_some_and(|heading| heading.contains("] Wait "))) {
                Ok(()) => bail!("it still runs"),
                Err(error) => Ok(Err(error)),
            }
        });
        // Either fails only if the process is gone already.
        let _ = (child.kill(), child.wait());
        let (stdout, stderr) = (fs::read_to_string(out)?, fs::read_to_string(err)?);
        let status = status.flatten().with_context(|| format!("it said:\n{stderr}"))?;
        Ok(Transcript { succeeded: status.success(), stdout, stderr })
    }

    /// Runs it until it prints `words`, and then presses Ctrl-C, which must end it.
    pub fn interrupt(&self, arguments: &str, words: &str) -> Result<()> {
        // The reads below have no deadline, so the command must have one.
        let mut command = self.certificate(&format!("{arguments} --timeout 1m"));
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        let mut stderr = BufReader::new(child.stderr.take().context("no pipe")?);
        let mut said = String::new();
        while !said.contains(words) {
            ensure!(stderr.read_line(&mut said)? > 0, "it ended without {words:?}:\n{said}");
        }
        kill_process(Pid::from_child(&child), Signal::INT)?;
        stderr.read_to_string(&mut said)?;
        let (status, interrupt) = (child.wait()?, Signal::INT.as_raw());
        let has_obeyed =
            status.signal() == Some(interrupt) || status.code() == Some(128 + interrupt);
        ensure!(
            has_obeyed,
            "it went on after Ctrl-C at {words:?}, and ended with {status}:\n{said}"
        );
        Ok(())
    }

    /// Runs it on a terminal, where it is given `answer`, and returns all that the terminal showed.
    pub fn answer(&self, arguments: &str, answer: &str) -> Result<String> {
        let line = format!("{} certificate {arguments}", self.program.display());
        let mut keyboard = NamedTempFile::new()?;
        writeln!(keyboard, "{answer}")?;
        let mut script = self.command("script");
        script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
        let output = script.stdin(keyboard.reopen()?).output()?;
        let shown = String::from_utf8(output.stdout)?;
        ensure!(output.status.success(), "{shown}");
        Ok(shown)
    }

    /// Fails unless the real kubectl trusts the API with this kubeconfig.
    pub fn kubectl(&self, line: &str) -> Result<String> {
        let Transcript { succeeded, stdout, stderr } = self.shell(&format!("kubectl {line}"))?;
        ensure!(succeeded, "{stderr}");
        Ok(stdout)
    }

    /// Runs a script, whose mounts are its own, and in which `$certificate` is our command.
    pub fn shell(&self, script: &str) -> Result<Transcript> {
        let ours = format!("{} certificate", self.program.display());
        let output = self.command("sh").env("certificate", ours).args(["-ec", script]).output()?;
        let (stdout, stderr) =
            (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        Ok(Transcript { succeeded: output.status.success(), stdout, stderr })
    }

    /// The issuer and the serial number of what the API serves for its name, as openssl sees them.
    pub fn served(&self) -> Result<String> {
        let shown = self
            .host
            .run(&format!("openssl s_client -servername {API_NAME} {}:6443", API_VIPS[0]))?;
        self.host.feed("openssl x509 -noout -issuer -serial", &shown)
    }

    fn certificate(&self, arguments: &str) -> Command {
        let mut command = self.command(&self.program);
        if !arguments.starts_with("migrate") {
            command.arg("certificate");
        }
        command.args(arguments.split_whitespace());
        command
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = resolving(&self.host, &self.records, program);
        command.current_dir(&self.home).stdin(Stdio::null()).env("NO_PROXY", "*");
        command.env("KUBECONFIG", &self.kubeconfigs).env("KUBECACHEDIR", self.path("cache"));
        command
            .env("SSL_CERT_FILE", self.path("system.pem"))
            .env("SSL_CERT_DIR", self.path("cache"));
        command
    }
}

impl Transcript {
    /// Demands success, with these words in its progress.
    pub fn success(self, words: &str) -> Result<Self> {
        ensure!(
            self.succeeded && self.stderr.contains(words),
            "expected {words:?}:\n{}",
            self.stderr
        );
        Ok(self)
    }

    /// Demands a failure with these words, and with a fix.
    pub fn failure(self, words: &str) -> Result<Self> {
        let is_expected =
            !self.succeeded && self.stderr.contains(words) && self.stderr.contains("\nFix: ");
        ensure!(is_expected, "expected a failure with {words:?}:\n{}", self.stderr);
        Ok(self)
    }
}
