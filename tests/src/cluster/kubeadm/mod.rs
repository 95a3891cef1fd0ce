//! A cluster that the real kubeadm has made, with static pods and kube-proxy. Only etcd is outside.

mod config;
mod journey;

use std::fs;

use anyhow::{Result, ensure};
use tempfile::TempDir;

pub use self::journey::{KubeadmJourney, commands};
use super::{CLUSTER_TIMEOUT, Kubectl, NAMESPACE, Node, Release, control_plane::daemon, image};
use crate::{
    Daemon, Host, Lan,
    lan::{API_VIPS, addresses},
    wait::wait_within,
};

const ETCD: u8 = 10;
pub const CLIENT: u8 = 30;
const RESET: &str = "kubeadm reset --force --cri-socket unix:///run/containerd/containerd.sock >&2";

pub struct Kubeadm {
    /// The first holds the API VIP.
    pub control_plane: Vec<Node>,
    pub worker: Node,
    pub kubectl: Kubectl,
    /// Stands for the internet.
    pub client: Host,
    /// The version of kubeadm and of the programs. The cluster is told that it has an earlier one.
    pub version: String,
    imports: Vec<String>,
    _etcd: Daemon,
    lan: Lan,
    _dir: TempDir,
}

impl Kubeadm {
    /// Two control-plane nodes and a worker, with the chart installed.
    pub fn start() -> Result<Self> {
        let (lan, dir) = (Lan::new()?, TempDir::with_prefix("http01-lab-")?);
        let (store, client) = (lan.host("etcd", ETCD)?, lan.host("client", CLIENT)?);
        let (path, url) = (dir.path().display(), format!("http://{}:2379", addresses(ETCD)[0]));
        let urls = format!("--listen-client-urls {url} --advertise-client-urls {url}");
        let etcd =
            daemon(&store, &format!("etcd --data-dir {path}/etcd --unsafe-no-fsync {urls}"))?;

        let version = client.run("kubeadm version --output short")?.trim().to_owned();
        let earlier = format!("{}.0", version.rsplit_once('.').unwrap_or_default().0);
        let mut imports = image::import_commands(&Release::working_tree())?;
        imports.extend(image::kubernetes_import_commands(&version, &earlier)?);
        let script = config::boot_script(addresses(CLIENT)[0], &imports);
        let boot = |index| Node::boot(&lan, index, &script);
        let (first, second, worker) = (boot(0)?, boot(1)?, boot(2)?);

        first.host.hold(API_VIPS[0])?;
        kubeadm(&first, "init --upload-certs", &config::init(first.address, &url, &earlier))?;
        // The VIP is not in the API's certificate, and the client has no name for it.
        let own = format!(
            "cp /etc/kubernetes/admin.conf /run/lab.conf; export KUBECONFIG=/run/lab.conf
            kubectl config set-cluster kubernetes --server https://{}:6443 --tls-server-name kubernetes
            kubectl config set-context --current --namespace {NAMESPACE}",
            API_VIPS[0]
        );
        first.shell(&own)?;
        fs::write(dir.path().join("admin.json"), first.shell("cat /run/lab.conf")?)?;
        let kubectl = Kubectl::new(&client, dir.path(), "admin");
        kubectl.install("--create-namespace")?;

        let control_plane = vec![first];
        let mut this = Self {
            control_plane,
            worker,
            kubectl,
            client,
            version,
            imports,
            _etcd: etcd,
            lan,
            _dir: dir,
        };
        kubeadm(&this.worker, "join", &config::join(this.worker.address, false))?;
        connect(&this.worker, [&this.control_plane[0], &second])?;
        this.join(second)?;
        Ok(this)
    }

    /// A third control-plane node.
    pub fn add_control_plane_node(&mut self) -> Result<()> {
        let script = config::boot_script(addresses(CLIENT)[0], &self.imports);
        let node = Node::boot(&self.lan, 3, &script)?;
        connect(&node, [&self.worker])?;
        self.join(node)
    }

    /// Takes a node out of the cluster, and has kubeadm wipe it.
    pub fn reset(&self, node: &Node) -> Result<()> {
        node.shell(RESET)?;
        self.kubectl.run(&format!("delete node {}", node.host.name)).map(drop)
    }

    /// Joins a node that has been reset to the control plane.
    pub fn rejoin(&self, node: &Node) -> Result<()> {
        kubeadm(node, "join", &config::join(node.address, true))
    }

    /// Wipes the first node, and sets it up again from only its CAs and the stored configuration.
    pub fn reinstall(&self) -> Result<()> {
        let stored = "get configmap/kubeadm-config -n kube-system";
        let stored =
            self.kubectl.run(&format!("{stored} -o jsonpath={{.data.ClusterConfiguration}}"))?;
        let (node, pki) = (&self.control_plane[0], "/etc/kubernetes/pki");
        node.shell(&format!(
            "mkdir -p /run/backup; cp {pki}/ca.* {pki}/front-proxy-ca.* {pki}/sa.* /run/backup
            {RESET}
            cp /run/backup/* {pki}"
        ))?;
        kubeadm(node, "init", &config::init_with(node.address, &stored))
    }

    /// `kubeadm upgrade`, on one control-plane node after another.
    pub fn upgrade(&self) -> Result<()> {
        // The lab has no CoreDNS and no registry, and no image that kubeadm's trial Job could run.
        let ignored =
            "--ignore-preflight-errors CoreDNSUnsupportedPlugins,CoreDNSMigration,CreateJob";
        let options = "imagePullPolicy: Never, skipPhases: [addon/coredns]";
        let file = format!(
            "{{apiVersion: kubeadm.k8s.io/v1beta4, kind: UpgradeConfiguration, \
             apply: {{{options}}}, node: {{{options}}}}}"
        );
        let apply = format!("upgrade apply {} --yes {ignored}", self.version);
        kubeadm(&self.control_plane[0], &apply, &file)?;
        self.control_plane[1..].iter().try_for_each(|node| kubeadm(node, "upgrade node", &file))
    }

    fn join(&mut self, node: Node) -> Result<()> {
        connect(&node, &self.control_plane)?;
        kubeadm(&node, "join", &config::join(node.address, true))?;
        self.control_plane.push(node);
        Ok(())
    }
}

/// Lets `node` reach the pods of the others, and them reach its pods.
fn connect<'a>(node: &Node, others: impl IntoIterator<Item = &'a Node>) -> Result<()> {
    others.into_iter().try_for_each(|other| {
        node.route_pods_from(&other.host)?;
        other.route_pods_from(&node.host)
    })
}

fn kubeadm(node: &Node, arguments: &str, file: &str) -> Result<()> {
    wait_until_booted(node)?;
    let script = format!(
        "echo '---\n{file}' > /run/kubeadm.yaml\nkubeadm {arguments} --config /run/kubeadm.yaml >&2"
    );
    node.shell(&script).map(drop).map_err(|error| error.context(node.log_tail()))
}

fn wait_until_booted(node: &Node) -> Result<()> {
    let is_booted = || {
        ensure!(node.path("/run/booted").exists(), "{}", node.log_tail());
        Ok(())
    };
    wait_within(CLUSTER_TIMEOUT, "the node to import its images", is_booted)
}
