//! Real Kubernetes on the lab's network: a control plane alone, or a whole cluster with the chart.

mod administrator;
pub mod cert_manager;
mod cgroup;
mod control_plane;
pub mod fixtures;
pub mod footprint;
pub mod forward_proxy;
pub mod image;
mod journey;
pub mod kubeadm;
mod kubectl;
mod node;
pub mod openshift_api;
mod operator;
mod pki;
mod workstation;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub use self::{
    administrator::{Administrator, Transcript},
    control_plane::ControlPlane,
    image::Release,
    journey::Journey,
    kubectl::{CLUSTER_TIMEOUT, CRD, DAEMON_SET, Kubectl, NAMESPACE, OBJECT},
    node::Node,
    operator::Operator,
    pki::Pki,
    workstation::Workstation,
};
use crate::{
    Host, Lan,
    ingress::Ingress,
    lan::{API_VIPS, INGRESS_VIPS},
    wait::wait_within,
};

/// Three control-plane nodes, of which the first holds the API VIPs, and a router outside them.
pub struct Cluster {
    pub nodes: Vec<Node>,
    pub control_plane: ControlPlane,
    pub kubectl: Kubectl,
    /// Holds the ingress VIPs.
    pub router: Host,
    pub ingress: Option<Ingress>,
    /// Stands for the internet.
    pub client: Host,
    pub lan: Lan,
}

impl Cluster {
    /// A bare-metal OpenShift as far as the operator can tell, with the built image on each node
    /// and the chart installed with these further `helm` arguments.
    pub fn start(helm_arguments: &str) -> Result<Self> {
        Self::start_with(&Release::working_tree(), helm_arguments)
    }

    /// The same with another release installed. The nodes have the working tree's image as well.
    pub fn start_with(release: &Release, helm_arguments: &str) -> Result<Self> {
        let imports = image::import_commands(release)?;
        let lan = Lan::new()?;
        let control_plane = ControlPlane::start(&lan)?;
        let kubectl = control_plane.kubectl.clone();
        let nodes = (0..3).map(|index| Node::start(&lan, index, &control_plane, &imports));
        let nodes = nodes.collect::<Result<Vec<_>>>()?;

        let (router, client) = (lan.host("router", 20)?, lan.host("client", 30)?);
        API_VIPS.iter().try_for_each(|&vip| nodes[0].host.hold(vip))?;
        INGRESS_VIPS.iter().try_for_each(|&vip| router.hold(vip))?;
        let ingress = Some(Ingress::start(&router, &INGRESS_VIPS)?);

        let mut cluster = Self { nodes, control_plane, kubectl, router, ingress, client, lan };
        let Self { nodes, control_plane, kubectl, router, .. } = &cluster;
        for host in nodes.iter().map(|node| &node.host).chain([&control_plane.host, router]) {
            cluster.route_pods_from(host)?;
        }

        kubectl.define(&[fixtures::INFRASTRUCTURE, fixtures::PROXY])?;
        kubectl.define(&fixtures::MONITORING)?;
        kubectl.apply(&fixtures::bare_metal(&API_VIPS[..1], &INGRESS_VIPS[..1]))?;
        kubectl.install_release(release, helm_arguments)?;
        cluster.control_plane.start_controllers()?;
        Ok(cluster)
    }

    /// Lets `host` reach every pod.
    pub fn route_pods_from(&self, host: &Host) -> Result<()> {
        self.nodes.iter().try_for_each(|node| node.route_pods_from(host))
    }

    /// [`Cluster::start`], and then an object that forwards for the lab's solver, until it is ready.
    pub fn with_proxy(helm_arguments: &str) -> Result<Self> {
        let cluster = Self::start(helm_arguments)?;
        cluster
            .kubectl
            .apply(&fixtures::object(json!({"allowedAccounts": [crate::solver::THUMBPRINT]})))?;
        cluster.kubectl.wait_for("Ready", "True", "ChallengePasses")?;
        Ok(cluster)
    }

    /// Kills a node, and marks it and its agent as the node controller would within a minute.
    pub fn stop_last_node(&mut self) -> Result<()> {
        let name = self.nodes.pop().context("no node is left")?.host.name.clone();
        for effect in ["NoSchedule", "NoExecute"] {
            self.kubectl
                .run(&format!("taint node {name} node.kubernetes.io/unreachable:{effect}"))?;
        }
        let now = self.client.run("date -u +%FT%TZ")?;
        let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": now.trim()});
        for pod in self
            .kubectl
            .run(&format!("get pods -o name --field-selector spec.nodeName={name}"))?
            .lines()
        {
            let status = json!({"status": {"conditions": [unready]}});
            self.kubectl.patch(&format!("{pod} --subresource status"), &status)?;
        }
        Ok(())
    }

    /// The pods of "agent" or "operator".
    pub fn pods(&self, component: &str) -> Result<Vec<Value>> {
        self.kubectl.list(&format!("pods -l app.kubernetes.io/name=http01-proxy-{component}"))
    }

    /// Waits until exactly `count` pods of the component exist, and all are ready.
    pub fn wait_for_pods(&self, component: &str, count: usize) -> Result<Vec<Value>> {
        wait_within(CLUSTER_TIMEOUT, &format!("{count} {component} pods"), || {
            let pods = self.pods(component)?;
            let is_ready = |pod: &Value| pod["status"]["containerStatuses"][0]["ready"] == true;
            let is_done = pods.len() == count && pods.iter().all(is_ready);
            ensure!(is_done, "{}", self.kubectl.run("get pods -o wide")?);
            Ok(pods)
        })
    }
}
