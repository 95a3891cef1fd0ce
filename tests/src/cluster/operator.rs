//! The operator as a plain process, with no more rights than the chart gives its account.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};

use super::{ControlPlane, NAMESPACE, image};
use crate::{Daemon, Host, binary, http};

pub struct Operator {
    pub daemon: Daemon,
    host: Host,
}

impl Operator {
    /// The chart must be installed. Returns once the operator answers.
    pub fn start(
        host: &Host,
        control_plane: &ControlPlane,
        arguments: &str,
        variables: &[(&str, &str)],
    ) -> Result<Self> {
        let token = control_plane.kubectl.run("create token http01-proxy-operator")?;
        let mut command = host.command(binary("proxy-operator")?);
        command.args(["run", "--namespace", NAMESPACE]).args(arguments.split_whitespace());
        command.env_clear().envs(variables.iter().copied());
        command.env("KUBECONFIG", control_plane.kubeconfig(&host.name, token.trim(), "ca")?);
        command.env("RELATED_IMAGE_CERT_MANAGER_HTTP01PROXY", image::name());
        let operator =
            Self { daemon: Daemon::start("operator", &mut command)?, host: host.clone() };
        operator.daemon.wait_until(|| operator.get("/healthz"))?;
        Ok(operator)
    }

    /// Fails unless the answer is 200.
    pub fn get(&self, path: &str) -> Result<String> {
        let reply =
            http::send(&self.host, (Ipv4Addr::LOCALHOST, 8085), &http::request("lab", path))?;
        ensure!(reply.status == 200, "{path} gave {reply:?}");
        Ok(reply.body)
    }

    /// The value of a series, named without `http01_proxy_operator_`; 0 if there is none.
    pub fn metric(&self, series: &str) -> Result<u64> {
        let (metrics, name) = (self.get("/metrics")?, format!("http01_proxy_operator_{series} "));
        Ok(metrics.lines().find_map(|line| line.strip_prefix(&name)).map_or(Ok(0), str::parse)?)
    }
}
