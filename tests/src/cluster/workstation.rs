//! An administrator's workstation, which runs `proxy-operator check`.

use std::{ffi::OsStr, net::IpAddr, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::ControlPlane;
use crate::{
    Host, binary,
    lan::{API_NAME, ENDPOINT_NAME},
    wait_for,
};

/// A command on `host` for which the API's names resolve to `records`, and no other name resolves.
pub(super) fn resolving(host: &Host, records: &[IpAddr], program: impl AsRef<OsStr>) -> Command {
    let line = |record| format!("{record} {API_NAME} {ENDPOINT_NAME}\n");
    let hosts: String = records.iter().map(line).collect();
    let script = r#"mount -t tmpfs tmpfs /run; printf %s "$0" > /run/hosts
        mount --bind /run/hosts /etc/hosts; exec "$@""#;
    let mut command = host.command("unshare");
    command.args(["--mount", "sh", "-ec", script, &hosts]).arg(program);
    // Without it, glibc gives only the first line for a name.
    command.env("RESOLV_MULTI", "on");
    command
}

pub struct Workstation {
    pub host: Host,
    pub kubeconfig: PathBuf,
    /// What the API's name resolves to.
    pub records: Vec<IpAddr>,
}

impl Workstation {
    pub fn new(host: &Host, control_plane: &ControlPlane, records: &[IpAddr]) -> Self {
        let kubeconfig = control_plane.path("admin.json");
        Self { host: host.clone(), kubeconfig, records: records.to_vec() }
    }

    /// Returns whether it succeeded, and all that it printed.
    pub fn check(&self, arguments: &str) -> Result<(bool, String)> {
        let mut command = resolving(&self.host, &self.records, binary("proxy-operator")?);
        command.arg("check").args(arguments.split_whitespace());
        command.env("KUBECONFIG", &self.kubeconfig).env("NO_PROXY", "*");
        let output = command.output()?;
        Ok((output.status.success(), String::from_utf8([output.stdout, output.stderr].concat())?))
    }

    /// What it prints when its output is a terminal.
    pub fn check_on_terminal(&self) -> Result<String> {
        let mut command = resolving(&self.host, &self.records, "script");
        let line = format!("{} check", binary("proxy-operator")?.display());
        command
            .args(["--quiet", "--command", &line, "/dev/null"])
            .env("TERM", "xterm")
            .env_remove("NO_COLOR");
        command.env("KUBECONFIG", &self.kubeconfig).env("NO_PROXY", "*");
        Ok(String::from_utf8(command.output()?.stdout)?)
    }

    /// Each finding, as in "fail dns: message fix". The exit status must agree with them.
    pub fn findings(&self, arguments: &str) -> Result<Vec<String>> {
        let (succeeded, output) = self.check(&format!("--output json {arguments}"))?;
        let findings: Vec<Value> = serde_json::from_str(&output).context(output.clone())?;
        let failures = || findings.iter().filter(|finding| finding["result"] == "fail");
        ensure!(succeeded == (failures().count() == 0), "wrong exit status for {output}");
        ensure!(failures().all(|finding| finding["fix"].is_string()), "no fix in {output}");
        let line = |finding: &Value| {
            let [result, check, message, fix] = ["result", "check", "message", "fix"]
                .map(|field| finding[field].as_str().unwrap_or_default());
            format!("{result} {check}: {message} {fix}")
        };
        Ok(findings.iter().map(line).collect())
    }

    /// Waits until exactly these checks fail, in this order, each with its words.
    pub fn expect_failures(&self, arguments: &str, expected: &[(&str, &str)]) -> Result<()> {
        let is_expected = |(failure, (check, words)): (&&str, &(&str, &str))| {
            failure.starts_with(&format!("{check}: ")) && failure.contains(words)
        };
        // The API server takes up a new kind or certificate a moment after it is given one.
        wait_for(&format!("the failures {expected:?}"), || {
            let findings = self.findings(arguments)?;
            let failures: Vec<_> =
                findings.iter().filter_map(|it| it.strip_prefix("fail ")).collect();
            let agree =
                failures.len() == expected.len() && failures.iter().zip(expected).all(is_expected);
            ensure!(agree, "check found {findings:#?}");
            Ok(())
        })
    }
}
