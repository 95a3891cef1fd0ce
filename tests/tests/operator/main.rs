//! The operator against a real API server, under the chart's RBAC, with no nodes.

mod account;
mod api;
mod certificate;
mod chart;
mod check;
mod discovery;
mod drift;
mod failover;
mod install;
mod lifecycle;
mod manual;
mod migrate;
mod neighbours;
mod outcome;
mod rollout;
mod scheduling;
mod status;

use anyhow::{Result, ensure};
use proxy_lab::{
    Host, Site,
    cluster::{ControlPlane, DAEMON_SET, Kubectl, Operator},
    wait_for,
};
use serde_json::Value;

/// The objects that the operator owns.
const OWNED: [&str; 4] = [
    DAEMON_SET,
    "serviceaccount/http01-proxy-agent",
    "networkpolicy/http01-proxy-agent-deny-all",
    "networkpolicy/http01-proxy-agent-allow",
];

struct Lab {
    kubectl: Kubectl,
    control_plane: ControlPlane,
    host: Host,
    /// No agent runs on its node, so the API VIPs refuse connections.
    site: Site,
}

impl Lab {
    /// With the chart installed.
    fn new() -> Result<Self> {
        Self::with_api_server("kube-apiserver")
    }

    fn with_api_server(program: &'static str) -> Result<Self> {
        let site = Site::new()?;
        let control_plane = ControlPlane::with_program(&site.lan, program)?;
        control_plane.kubectl.install("")?;
        let (kubectl, host) = (control_plane.kubectl.clone(), site.lan.host("operator", 40)?);
        Ok(Self { kubectl, control_plane, host, site })
    }

    fn operator(&self, arguments: &str) -> Result<Operator> {
        Operator::start(&self.host, &self.control_plane, arguments, &[])
    }

    /// Waits until the agents are given all of these arguments, and returns their pod's spec.
    fn wait_for_arguments(&self, wanted: &[&str]) -> Result<Value> {
        let mut daemon_set = self.kubectl.wait_until(DAEMON_SET, |daemon_set| {
            let given = daemon_set["spec"]["template"]["spec"]["containers"][0]["args"].as_array();
            given.is_some_and(|given| wanted.iter().all(|it| given.contains(&(*it).into())))
        })?;
        Ok(daemon_set["spec"]["template"]["spec"].take())
    }

    /// Waits for `Degraded` with this reason and these words.
    fn degraded(&self, reason: &str, words: &str) -> Result<()> {
        wait_for(words, || {
            let message = self.kubectl.wait_for("Degraded", "True", reason)?;
            ensure!(message.contains(words), "{message}");
            Ok(())
        })
    }
}
