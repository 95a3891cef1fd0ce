//! A kubeadm cluster with all that `proxy-operator certificate` needs, for the tests and the demo.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};

use super::{CLIENT, Kubeadm};
use crate::{
    acme::Ca,
    cluster::{
        Administrator, CLUSTER_TIMEOUT, Node, Transcript, Workstation, cert_manager::CertManager,
    },
    lan::{API_NAME, API_VIPS, addresses},
    wait::wait_within,
};

/// From the Secret to the API: kubelet's sync period of a minute with its jitter of half that, the
/// API server's minute between two reads, and a margin for a busy machine.
const RENEWAL_BOUND: Duration = Duration::from_secs(90 + 60 + 30);

pub struct KubeadmJourney {
    pub administrator: Administrator,
    pub ca: Ca,
    cert_manager: CertManager,
    pub cluster: Kubeadm,
}

/// The commands in printed steps. Each is an indented paragraph, as an excerpt of YAML is too.
pub fn commands(steps: &str) -> Vec<&str> {
    let is_command = |paragraph: &&str| {
        paragraph.starts_with("    ") && !paragraph.trim_start().starts_with("apiServer:")
    };
    steps.split("\n\n").filter(is_command).collect()
}

impl KubeadmJourney {
    /// The administrator has kubeadm's `admin.conf`, the certificate of the CA's server in
    /// `pebble.pem`, and its root in `root.pem`.
    pub fn start() -> Result<Self> {
        let cluster = Kubeadm::start()?;
        let Kubeadm { kubectl, client, control_plane, .. } = &cluster;
        let cert_manager = CertManager::install(kubectl, client, API_VIPS[0])?;
        let ca = Ca::start(client, addresses(CLIENT)[0], &API_VIPS[..1])?;
        let kubeconfig = fs::read_to_string(control_plane[0].path("/etc/kubernetes/admin.conf"))?;
        let administrator = Administrator::with_kubeconfig(client, &kubeconfig)?;
        fs::copy(ca.https_certificate(), administrator.path("pebble.pem"))?;
        fs::copy(ca.root()?, administrator.path("root.pem"))?;
        Ok(Self { administrator, ca, cert_manager, cluster })
    }

    /// The arguments of `order` for one name.
    pub fn order(&self, host: &str) -> String {
        format!("order --server {} --ca-bundle pebble.pem --host {host}", self.ca.directory)
    }

    /// Runs a command while the stand-in for cert-manager does its part.
    pub fn run(&mut self, arguments: &str) -> Result<Transcript> {
        self.administrator.run(arguments, || self.cert_manager.step())
    }

    /// The administrator's machine, for `check`.
    pub fn workstation(&self) -> Workstation {
        let (host, kubeconfig) = (self.cluster.client.clone(), self.administrator.path("config"));
        Workstation { host, kubeconfig, records: self.administrator.records.clone() }
    }

    /// Runs a printed command on the administrator's machine.
    pub fn on_workstation(&self, command: &str) -> Result<String> {
        Ok(self.administrator.shell(command)?.success("").context(command.to_owned())?.stdout)
    }

    /// Runs a printed command on one control-plane node after another, and waits after each until
    /// that node's API server is ready.
    pub fn on_each_node(&self, command: &str) -> Result<()> {
        self.cluster.control_plane.iter().try_for_each(|node| self.on_node(node, command))
    }

    pub fn on_node(&self, node: &Node, command: &str) -> Result<()> {
        node.shell(command)?;
        self.wait_until_ready(node)
    }

    pub fn wait_until_ready(&self, node: &Node) -> Result<()> {
        let ready = format!("get --raw /readyz --server https://{}:6443", node.address);
        wait_within(CLUSTER_TIMEOUT, "the API server", || self.cluster.kubectl.run(&ready))
            .map(drop)
    }

    /// The issuer and the serial number of what a node serves for the public name.
    pub fn served(&self, node: &Node) -> Result<String> {
        let (client, address) = (&self.cluster.client, node.address);
        let shown =
            client.run(&format!("openssl s_client -servername {API_NAME} {address}:6443"))?;
        client.feed("openssl x509 -noout -issuer -serial", &shown)
    }

    /// Lists the nodes through this one, with a kubectl that trusts only the CA's root.
    pub fn call_with_public_root(&self, node: &Node) -> Result<String> {
        self.administrator.kubectl(&format!(
            "get nodes --server https://{}:6443 --tls-server-name {API_NAME} \
             --certificate-authority root.pem",
            node.address
        ))
    }

    /// Has cert-manager renew, and gives how long after that the last API server followed.
    pub fn renew(&mut self, namespace: &str) -> Result<Duration> {
        self.cert_manager.renew(namespace, "api")?;
        self.cert_manager.wait_until_issued(namespace, "api")?;
        let start = Instant::now();
        let renewed = self.on_workstation(&format!(
            r"kubectl -n {namespace} get secret api-certificate -o 'jsonpath={{.data.tls\.crt}}' |
                base64 -d | openssl x509 -noout -issuer -serial",
        ))?;
        wait_within(RENEWAL_BOUND, "the API servers to reload", || {
            for node in &self.cluster.control_plane {
                let served = self.served(node)?;
                ensure!(served == renewed, "{} still serves {served}", node.host.name);
            }
            Ok(start.elapsed())
        })
    }
}
