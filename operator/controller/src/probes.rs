//! Keeps the probes of a target running in the background.

use std::{net::IpAddr, sync::Arc, time::Duration};

use cluster::probe::{
    self,
    certificate::{CertificateProbe, NodeProbe},
    path::PathProbe,
};
use jiff::Timestamp;
use model::{
    Chain, ClusterProxyProbe, ClusterProxyResults, Handshake, NodeHandshakes, PathResults, Probes,
    Reason, Snapshot, Target, Truth, Verdict,
    decide::{agents, certificate, cluster_proxy, path, root, served},
};
use tokio::sync::Notify;

use super::monitor::{Monitor, Probe};

pub struct Monitors {
    path: Monitor<TargetProbe>,
    cluster_proxy: Monitor<ClusterProxyProbe>,
    certificate: Monitor<CertificateProbe>,
    own_certificate: Monitor<CertificateProbe>,
    nodes: Monitor<NodeProbe>,
}

/// A change of any field starts the probe afresh.
#[derive(Clone, PartialEq)]
struct TargetProbe {
    target: Target,
    agents: Vec<IpAddr>,
    /// A result from the middle of a rollout must not be taken for the result after it.
    is_rolling: bool,
}

impl Monitors {
    pub fn new(interval: Duration, changed: &Arc<Notify>) -> Self {
        Self {
            path: Monitor::new(interval, changed.clone()),
            cluster_proxy: Monitor::new(interval, changed.clone()),
            certificate: Monitor::new(interval, changed.clone()),
            own_certificate: Monitor::new(interval, changed.clone()),
            nodes: Monitor::new(interval, changed.clone()),
        }
    }

    /// Probes this target, or nothing, and gives the latest results.
    pub fn follow(&mut self, target: Option<Target>, snapshot: &Snapshot) -> Probes {
        // A snapshot with holes is no reason to change what is probed.
        if snapshot.read_error().is_some() && self.path.probe().is_some() {
            return Probes {
                path: self.path.latest(),
                cluster_proxy: self.cluster_proxy.latest(),
                certificates: self.certificate.latest().map(|(handshakes, _)| handshakes),
                own_certificate: first_chain(self.own_certificate.latest()),
                node_certificates: self.nodes.latest(),
            };
        }
        let (agents, is_rolling) = agents::assess(snapshot)
            .map(|all| (all.addresses(), all.is_rolling))
            .unwrap_or_default();
        let path = self.path.follow(target.clone().map(|target| TargetProbe {
            target,
            agents,
            is_rolling,
        }));

        let handshakes = target.clone().map(|Target { api_vips, hosts, .. }| CertificateProbe {
            vips: api_vips,
            port: certificate::api_port(snapshot),
            hosts,
        });
        let own = handshakes.clone().zip(root::own_name(snapshot));
        let own = own.map(|(probe, name)| CertificateProbe { hosts: vec![name], ..probe });
        let own_certificate = first_chain(self.own_certificate.follow(own));
        let nodes = handshakes.clone().zip(served::nodes(snapshot));
        let nodes =
            nodes.map(|(probe, nodes)| NodeProbe { nodes, port: probe.port, hosts: probe.hosts });
        let certificates = self.certificate.follow(handshakes).map(|(handshakes, _)| handshakes);

        // While the path itself fails, a probe through the proxy would blame the proxy.
        let can_pass = self
            .path_verdicts()
            .is_some_and(|verdicts| path::overall(&verdicts).truth() != Truth::False);
        let proxy = snapshot.cluster_proxy.found();
        let probe = target
            .filter(|_| can_pass)
            .and_then(|target| cluster_proxy::needed(proxy, &target.hosts).ok());
        Probes {
            path,
            cluster_proxy: self.cluster_proxy.follow(probe),
            certificates,
            own_certificate,
            node_certificates: self.nodes.follow(nodes),
        }
    }

    /// The latest verdict on each VIP. `None` while a new probe has yet to finish.
    pub fn path_verdicts(&self) -> Option<Vec<(IpAddr, Verdict)>> {
        match self.path.probe() {
            Some(probe) => Some(path::judge_each(&self.path.latest()?, &probe.target)),
            None => Some(Vec::new()),
        }
    }
}

fn first_chain(result: Option<(Vec<Handshake>, Reason)>) -> Option<Chain> {
    result?.0.into_iter().next()?.result.ok()
}

impl Probe for TargetProbe {
    type Result = PathResults;

    async fn run(&self) -> PathResults {
        let (vips, host) = (self.target.api_vips.clone(), self.target.hosts[0].clone());
        PathProbe { vips, host, agents: self.agents.clone() }.run().await
    }

    fn has_failed(&self, results: &PathResults) -> bool {
        let verdicts = path::judge_each(results, &self.target);
        let is_bad = |verdict: &Verdict| {
            verdict.truth() == Truth::False || verdict.reason() == Reason::AgentBusy
        };
        verdicts.iter().any(|(_, verdict)| is_bad(verdict))
    }
}

impl Probe for ClusterProxyProbe {
    type Result = ClusterProxyResults;

    async fn run(&self) -> ClusterProxyResults {
        probe::cluster_proxy::run(self).await
    }

    fn has_failed(&self, results: &ClusterProxyResults) -> bool {
        cluster_proxy::judge(results).truth() == Truth::False
    }
}

impl Probe for CertificateProbe {
    /// The reason makes the result change, and so wakes the controller, when time alone makes a
    /// certificate overdue.
    type Result = (Vec<Handshake>, Reason);

    async fn run(&self) -> Self::Result {
        let handshakes = CertificateProbe::run(self).await;
        let reason = certificate::overall(&handshakes, &[], Timestamp::now()).reason();
        (handshakes, reason)
    }

    fn has_failed(&self, (handshakes, _): &Self::Result) -> bool {
        handshakes.iter().any(|handshake| handshake.result.is_err())
    }
}

impl Probe for NodeProbe {
    type Result = NodeHandshakes;

    async fn run(&self) -> NodeHandshakes {
        NodeProbe::run(self).await
    }

    /// A node that does not answer is ignored, as it may run no API server.
    fn has_failed(&self, _: &NodeHandshakes) -> bool {
        false
    }
}
