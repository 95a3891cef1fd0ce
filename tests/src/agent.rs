//! The agent as it ships, run on a host and asked through its own admin socket.

use std::{
    fs::{self, Permissions},
    io::{Read, Write},
    net::IpAddr,
    os::unix::{fs::PermissionsExt, net::UnixStream},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use proxy_common::settings::ADMIN_SOCKET_VARIABLE;
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    Daemon, Host, binary, http,
    lan::{API_NAME, API_VIPS, INGRESS_VIPS},
};

pub struct Agent {
    pub daemon: Daemon,
    dir: TempDir,
}

pub fn list(addresses: &[IpAddr]) -> String {
    addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// `program run` with the lab's VIPs, name and account, which a flag in `flags` overrides.
pub fn command(node: &Host, program: &Path, flags: &str) -> Command {
    let mut command = node.command(program);
    command.arg("run").args(flags.split_whitespace()).env("HTTP01_PROXY_HOST", API_NAME);
    command.env("HTTP01_PROXY_ALLOW_ACCOUNT", crate::solver::THUMBPRINT);
    command.env("HTTP01_PROXY_API_VIP", list(&API_VIPS));
    command.env("HTTP01_PROXY_INGRESS_VIP", list(&INGRESS_VIPS));
    command
}

/// Like [`command`], run by another program such as `strace`.
pub fn wrapped(node: &Host, wrapper: &[&str], program: &Path, flags: &str) -> Command {
    let (inner, mut outer) = (command(node, program, flags), node.command(wrapper[0]));
    outer.args(&wrapper[1..]).arg(program).args(inner.get_args());
    outer.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    outer
}

/// Like [`command`], with the user and the capabilities of the systemd unit. The program is copied to
/// `dir`, as that user may not reach the checkout.
pub fn unprivileged(node: &Host, dir: &Path, flags: &str) -> Result<Command> {
    let program = dir.join("proxy-agent");
    fs::copy(binary("proxy-agent")?, &program)?;
    fs::set_permissions(dir, Permissions::from_mode(0o755))?;
    let three = "-all,+bpf,+net_admin,+perfmon";
    let nobody = format!(
        "setpriv --reuid 65534 --regid 65534 --clear-groups --pdeathsig keep --inh-caps {three} --ambient-caps {three}"
    );
    Ok(wrapped(node, &Vec::from_iter(nobody.split(' ')), &program, flags))
}

impl Agent {
    /// Returns once it is ready.
    pub fn start(node: &Host, flags: &str) -> Result<Self> {
        Self::launch(command(node, &binary("proxy-agent")?, flags))
    }

    pub fn launch(mut command: Command) -> Result<Self> {
        let dir = TempDir::with_prefix("http01-lab-")?;
        // The agent may run as another user.
        fs::set_permissions(&dir, Permissions::from_mode(0o777))?;
        command.env(ADMIN_SOCKET_VARIABLE, dir.path().join("admin"));
        let agent = Self { daemon: Daemon::start("the agent", &mut command)?, dir };
        agent.wait_for_status("/ready", true)?;
        Ok(agent)
    }

    pub fn socket(&self) -> PathBuf {
        self.dir.path().join("admin")
    }

    /// The body of an admin route.
    pub fn get(&self, route: &str) -> Result<String> {
        let (mut stream, mut reply) = (UnixStream::connect(self.socket())?, String::new());
        stream.set_read_timeout(Some(http::REPLY_TIMEOUT))?;
        stream.write_all(http::request("localhost", route).as_bytes())?;
        stream.read_to_string(&mut reply)?;
        Ok(reply.split_once("\r\n\r\n").context("no reply")?.1.to_owned())
    }

    /// The part of `/status` that a JSON pointer names.
    pub fn status(&self, pointer: &str) -> Result<Value> {
        let status: Value = serde_json::from_str(&self.get("/status")?)?;
        status.pointer(pointer).cloned().with_context(|| format!("no {pointer} in {status}"))
    }

    /// A counter, named as in `packets/tc_steered`.
    pub fn count(&self, name: &str) -> Result<u64> {
        self.status(&format!("/counters/{name}"))?.as_u64().context("not a count")
    }

    pub fn wait_for_status(&self, pointer: &str, wanted: impl Into<Value>) -> Result<()> {
        let wanted = wanted.into();
        self.daemon.wait_until(|| {
            let found = self.status(pointer)?;
            ensure!(found == wanted, "{pointer} is {found}, not {wanted}");
            Ok(())
        })
    }

    /// What `proxy-agent status` prints.
    pub fn describe(&self) -> Result<String> {
        let mut command = Command::new(binary("proxy-agent")?);
        let output = command.arg("status").arg("--admin-socket").arg(self.socket()).output()?;
        ensure!(output.status.success(), "{output:?}");
        Ok(String::from_utf8(output.stdout)?)
    }

    /// The id of the process that sweeps conntrack.
    pub fn sweeper(&self) -> Result<u32> {
        self.daemon.children()?.pop().context("the agent has no sweeper")
    }

    pub fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.daemon.pid()))?.count())
    }
}
