//! etcd and kube-apiserver on a host of their own, and the controllers when they are wanted.

use std::{fs, net::IpAddr, path::PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{CLUSTER_TIMEOUT, Kubectl, NAMESPACE, Pki};
use crate::{
    Daemon, Host, Lan,
    lan::{API_NAME, API_VIPS, INTERNAL_API_NAME, addresses},
    wait::wait_within,
};

const NUMBER: u8 = 10;
/// The `kubernetes` Service. With no kube-proxy, the API server's host simply holds it.
pub const SERVICE_ADDRESS: &str = "203.0.113.1";

pub struct ControlPlane {
    pub host: Host,
    /// With every right.
    pub kubectl: Kubectl,
    program: &'static str,
    controllers: Vec<Daemon>,
    pub(super) api_servers: Vec<ApiServer>,
    _etcd: Daemon,
    dir: TempDir,
}

pub(super) struct ApiServer {
    pub port: u16,
    /// From its next start.
    pub further_flags: String,
    daemon: Option<Daemon>,
}

impl ControlPlane {
    pub const ADDRESS: IpAddr = addresses(NUMBER)[0];

    pub fn start(lan: &Lan) -> Result<Self> {
        Self::with_program(lan, "kube-apiserver")
    }

    /// With another version's API server, such as `kube-apiserver-1.29`.
    pub fn with_program(lan: &Lan, program: &'static str) -> Result<Self> {
        let host = lan.host("control-plane", NUMBER)?;
        host.hold(SERVICE_ADDRESS.parse()?)?;
        let dir = TempDir::with_prefix("http01-lab-")?;
        let path = dir.path().display();
        let etcd = daemon(&host, &format!("etcd --data-dir {path}/etcd --unsafe-no-fsync"))?;

        let pki = Pki { host: &host, dir: dir.path() };
        pki.authority("ca")?;
        pki.authority("accounts")?;
        fs::write(dir.path().join("tokens"), "admin,admin,1,system:masters\nguest,guest,2\n")?;
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "rules": [{"level": "Metadata", "users": [
                format!("system:serviceaccount:{NAMESPACE}:http01-proxy-operator"),
                "guest",
            ]}],
        });
        fs::write(dir.path().join("audit.json"), policy.to_string())?;

        let kubectl = Kubectl::new(&host, dir.path(), "admin");
        let (controllers, api_servers) = (Vec::new(), Vec::new());
        let mut this = Self { host, kubectl, program, controllers, api_servers, _etcd: etcd, dir };
        this.kubeconfig("admin", "admin", "ca")?;
        this.serve_certificate("-1day", "90days")?;
        this.add_api_server()?;
        this.kubectl.run(&format!("create namespace {NAMESPACE}"))?;
        // For the tests that play OpenShift, where the chart puts a Role in it.
        this.kubectl.run("create namespace openshift-config")?;
        let label = "pod-security.kubernetes.io/enforce=privileged";
        this.kubectl.run(&format!("label namespace {NAMESPACE} {label}"))?;
        Ok(this)
    }

    /// The first is on port 443, and is the one that the lab's kubeconfigs and pods call.
    pub fn add_api_server(&mut self) -> Result<()> {
        let index = self.api_servers.len();
        let (port, further_flags) = (443 + index as u16, String::new());
        self.api_servers.push(ApiServer { port, further_flags, daemon: None });
        self.restart(index)
    }

    pub fn start_api_server(&mut self) -> Result<()> {
        self.restart(0)
    }

    pub(super) fn restart(&mut self, index: usize) -> Result<()> {
        let ApiServer { port, further_flags, daemon: running } = &mut self.api_servers[index];
        *running = None;
        let reconciler = if index == 0 { "lease" } else { "none" };
        let (program, path, address) = (self.program, self.dir.path().display(), Self::ADDRESS);
        // OpenShift checks owner references too. The other plugin needs a controller that we omit.
        let line = format!(
            "{program} --etcd-servers http://127.0.0.1:2379 --advertise-address {address} \
             --secure-port {port} --endpoint-reconciler-type {reconciler} \
             --service-cluster-ip-range 203.0.113.0/24 --allow-privileged \
             --tls-cert-file {path}/serving.pem --tls-private-key-file {path}/serving.pem \
             --client-ca-file {path}/ca.pem --token-auth-file {path}/tokens \
             --authorization-mode Node,RBAC \
             --service-account-issuer https://lab.example \
             --service-account-key-file {path}/accounts.pem \
             --service-account-signing-key-file {path}/accounts.key \
             --enable-admission-plugins OwnerReferencesPermissionEnforcement \
             --disable-admission-plugins TaintNodesByCondition \
             --kubelet-preferred-address-types InternalIP \
             --audit-policy-file {path}/audit.json --audit-log-path {path}/audit.log \
             {further_flags}"
        );
        let server = running.insert(daemon(&self.host, &line)?);
        let ready = format!("get --raw /readyz --server https://{address}:{port}");
        wait_within(CLUSTER_TIMEOUT, "kube-apiserver", || self.kubectl.run(&ready))
            .map(drop)
            .map_err(|error| error.context(server.log()))
    }

    pub fn stop_api_server(&mut self) {
        self.api_servers[0].daemon = None;
    }

    /// Start them after the CRDs are in, or garbage collection takes a minute to learn of those.
    pub fn start_controllers(&mut self) -> Result<()> {
        let wanted =
            "daemonset,deployment,endpointslice,garbagecollector,replicaset,root-ca-cert-publisher";
        self.controllers =
            vec![self.controller_manager(wanted)?, self.component("kube-scheduler")?];
        Ok(())
    }

    /// Runs only these controllers, until it is dropped.
    pub fn controller_manager(&self, controllers: &str) -> Result<Daemon> {
        let authority = self.path("ca.pem");
        self.component(&format!(
            "kube-controller-manager --root-ca-file {} --controllers {controllers}",
            authority.display()
        ))
    }

    fn component(&self, line: &str) -> Result<Daemon> {
        let kubeconfig = self.path("admin.json");
        let flags = "--leader-elect=false --secure-port 0";
        daemon(&self.host, &format!("{line} --kubeconfig {} {flags}", kubeconfig.display()))
    }

    /// Gives the API server a new certificate, with times as in `-1day`. It reloads by itself.
    pub fn serve_certificate(&self, from: &str, until: &str) -> Result<()> {
        let names = format!(
            "DNS:{API_NAME},DNS:{INTERNAL_API_NAME},DNS:kubernetes.default.svc,IP:{},IP:{SERVICE_ADDRESS}",
            Self::ADDRESS
        );
        let (certificate, key) = self.issue("ca", &names, [from, until])?;
        self.replace("serving.pem", (certificate + &key).as_bytes())
    }

    /// Makes a port of `node`, which holds the API VIPs, lead to the API server.
    pub fn serve_behind(&self, node: &Host, port: u16) -> Result<()> {
        let to = Self::ADDRESS;
        let rules = format!(
            "table ip api {{
                chain in {{ type nat hook prerouting priority -100; ip daddr {vip} tcp dport {port} dnat to {to}:443; }}
                chain out {{ type nat hook postrouting priority 100; ct status dnat ip daddr {to} masquerade; }}
            }}", vip = API_VIPS[0]
        );
        node.sysctl("ipv4/ip_forward", "1")?;
        node.feed("nft -f -", &rules).map(drop)
    }

    /// A certificate and its key, from "ca" or "accounts", for names as in `DNS:a,IP:192.0.2.1`.
    /// Its first and last times are as `date --date` reads them, such as `-1day`.
    pub fn issue(
        &self,
        authority: &str,
        names: &str,
        period: [&str; 2],
    ) -> Result<(String, String)> {
        self.pki().issue(authority, names, period)
    }

    /// The authorities, which a test may add to.
    pub fn pki(&self) -> Pki<'_> {
        Pki { host: &self.host, dir: self.dir.path() }
    }

    /// Writes by a rename, so that a running server never reads a part, or a mismatched pair.
    pub fn replace(&self, name: &str, content: &[u8]) -> Result<()> {
        fs::write(self.path("next"), content)?;
        Ok(fs::rename(self.path("next"), self.path(name))?)
    }

    /// Writes a kubeconfig that trusts "ca", or "accounts", which signed no certificate.
    /// The token "guest" has no rights.
    pub fn kubeconfig(&self, name: &str, token: &str, authority: &str) -> Result<PathBuf> {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": name, "namespace": NAMESPACE}}],
            "clusters": [{"name": "lab", "cluster": {
                "server": format!("https://{}", Self::ADDRESS),
                "certificate-authority": self.path(&format!("{authority}.pem")),
            }}],
            "users": [{"name": name, "user": {"token": token}}],
        });
        let path = self.path(&format!("{name}.json"));
        fs::write(&path, config.to_string())?;
        Ok(path)
    }

    /// A file that goes when the control plane does.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Each request so far by the operator's account or the guest, as in "patch daemonsets".
    pub fn audit(&self) -> Result<Vec<String>> {
        let log = fs::read_to_string(self.path("audit.log"))?;
        // The last line may be half written.
        let events = log.lines().flat_map(serde_json::from_str::<Value>);
        let word = |value: &Value| value.as_str().unwrap_or("-").to_owned();
        Ok(events
            .filter(|event| event["stage"] == "RequestReceived")
            .map(|event| word(&event["verb"]) + " " + &word(&event["objectRef"]["resource"]))
            .collect())
    }
}

/// Starts a line of words.
pub(super) fn daemon(host: &Host, line: &str) -> Result<Daemon> {
    let mut words = line.split_whitespace();
    let program = words.next().unwrap_or_default();
    Daemon::start(program, host.command(program).args(words))
}
