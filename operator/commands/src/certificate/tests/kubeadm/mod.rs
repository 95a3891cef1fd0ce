//! `serve` and `withdraw` on kubeadm and on other distributions.

mod hand_edits;
mod order;
mod refusals;
mod serve;
mod withdraw;

use model::{
    Chain, Handshake, SERVICE_NAME,
    decide::{
        copier::{self, Settings},
        testing::agent_options,
    },
};
use serde_json::{Value, json};

use super::{HOST, ORDER, VALID, World, entry};
use crate::Reading;

const SERVE: &str = "serve --yes";
const SLOT: &str = "/etc/kubernetes/pki/http01-proxy/slot";
const FLAG: &str = "/proc/self/root/../etc/kubernetes/pki/http01-proxy/slot/../../apiserver.crt,\
    /proc/self/root/../etc/kubernetes/pki/http01-proxy/slot/../../apiserver.key:api.example.com";
/// With this, an API server cannot start without our file.
const DIRECT_FLAG: &str = "/etc/kubernetes/pki/http01-proxy/api.pem,\
                           /etc/kubernetes/pki/http01-proxy/api.pem:api.example.com";
const COPIER: &str = "DaemonSet kube-system/http01-proxy-copier";
const CONFIGURATION: &str = "ConfigMap kube-system/kubeadm-config";
const NODES: [&str; 2] = ["one", "two"];

impl World {
    /// Two control-plane nodes after an order, with a kubeconfig like `admin.conf`.
    fn kubeadm() -> Self {
        let mut world = Self::kubernetes();
        let own = world.own_ca.issue(&[SERVICE_NAME, "nodes.example.com"], VALID);
        world.served = [(); 3].map(|()| Ok(Chain::from_pem(own[0].as_bytes()).unwrap()));
        world.run(&format!("{ORDER} --host {HOST} --api-vip 192.0.2.1"));
        world.fill("api-certificate", &[HOST], VALID);
        world.configure(json!({}));
        for node in NODES {
            let labels = json!({"node-role.kubernetes.io/control-plane": ""});
            world.put(&format!("Node {node}"), json!({"metadata": {"labels": labels}}));
            world.start_api_server(node, &[]);
        }
        let own = entry("kubernetes", "nodes.example.com", &[world.own_ca.root()]);
        world.workstation.server = own.server.clone();
        world.workstation.entries = vec![own];
        world.workstation.user = "kubernetes-admin".into();
        world
    }

    /// The same once the copier runs and the printed steps are done.
    fn kubeadm_serving() -> Self {
        let mut world = Self::kubeadm();
        world.run("serve --yes");
        world.run_copier("kube-system");
        world.configure(extra_arguments(&[FLAG]));
        for node in NODES {
            world.start_api_server(node, &[&format!("--tls-sni-cert-key={FLAG}")]);
        }
        world
    }

    /// Stores kubeadm's configuration, with these fields merged into the usual ones.
    fn configure(&mut self, fields: Value) {
        let mut document = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "apiServer": {},
            "controlPlaneEndpoint": "nodes.example.com:6443",
        });
        json_patch::merge(&mut document, &fields);
        let data = json!({"ClusterConfiguration": document.to_string()});
        self.put(CONFIGURATION, json!({"metadata": {"resourceVersion": "7"}, "data": data}));
    }

    /// With our flag comes our volume.
    fn start_api_server(&mut self, node: &str, flags: &[&str]) {
        let has_ours = flags.iter().any(|flag| flag.contains("/slot/"));
        let volumes = Vec::from_iter(has_ours.then_some(("http01-proxy", SLOT)));
        self.start_static_pod("kube-apiserver", node, flags, &volumes);
    }

    /// Each volume is a name, and a folder that is mounted at its own path.
    fn start_static_pod(
        &mut self,
        program: &str,
        node: &str,
        flags: &[&str],
        volumes: &[(&str, &str)],
    ) {
        let address = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";
        let mounts = volumes.iter().map(|(name, path)| json!({"name": name, "mountPath": path}));
        let sources =
            volumes.iter().map(|(name, path)| json!({"name": name, "hostPath": {"path": path}}));
        let command = [&[program], flags].concat();
        let container = json!({"command": command, "volumeMounts": Value::from_iter(mounts)});
        let pod = json!({
            "metadata": {"annotations": {address: "192.0.2.11:6443"}, "labels": {"component": program}},
            "spec": {"nodeName": node, "containers": [container], "volumes": Value::from_iter(sources)},
        });
        self.put(&format!("Pod kube-system/{program}-{node}"), pod);
    }

    /// Does what the operator and Kubernetes would, once `serve` has stored the settings.
    fn run_copier(&mut self, namespace: &str) {
        let stored = self.get(&format!("ConfigMap {namespace}/http01-proxy-copier")).clone();
        let settings = Settings::from_config_map(&serde_json::from_value(stored).unwrap()).unwrap();
        let mut daemon_set = json!(copier::daemon_set(&settings, &agent_options()));
        daemon_set["status"] = json!({
            "currentNumberScheduled": 2, "desiredNumberScheduled": 2,
            "numberReady": 2, "updatedNumberScheduled": 2,
        });
        for node in NODES {
            let mut pod = daemon_set["spec"]["template"].clone();
            pod["spec"]["nodeName"] = node.into();
            self.put(&format!("Pod {namespace}/copier-{node}"), pod);
        }
        self.put(&format!("DaemonSet {namespace}/http01-proxy-copier"), daemon_set);
    }

    /// What a command finds if the nodes answer with these for our name.
    fn answering(&self, line: &str, answers: [Option<&Chain>; 2]) -> Reading {
        let mut reading = self.reading(line);
        for (server, answer) in reading.control_plane.api_servers.iter_mut().zip(answers) {
            let Some(answer) = answer else { continue };
            server.handshakes = vec![
                Handshake { host: HOST.into(), result: Ok(answer.clone()) },
                Handshake { host: SERVICE_NAME.into(), result: self.served[1].clone() },
            ];
        }
        reading
    }
}

/// With our flag comes our volume, as Kubespray would store it.
fn extra_arguments(values: &[&str]) -> Value {
    let arguments = values.iter().map(|value| json!({"name": "tls-sni-cert-key", "value": value}));
    let volume = json!({"name": "http01-proxy", "hostPath": SLOT, "mountPath": "/http01-proxy"});
    let volumes = values.contains(&FLAG).then_some([volume]);
    json!({"apiServer": {"extraArgs": Value::from_iter(arguments), "extraVolumes": volumes}})
}

/// The configuration that the printed `kubectl patch` would store, as a shell and kubectl read it.
fn stored_by(steps: &str) -> String {
    let command = steps.split("\n\n").find(|part| part.contains("patch configmap")).expect(steps);
    let patch: Value =
        serde_saphyr::from_str(&shlex::split(command).unwrap().pop().unwrap()).unwrap();
    assert_eq!(patch["metadata"], json!({"resourceVersion": "7"}));
    patch["data"]["ClusterConfiguration"].as_str().unwrap().to_owned()
}

fn section_after(steps: &str) -> Value {
    serde_saphyr::from_str::<Value>(&stored_by(steps)).unwrap()["apiServer"].take()
}
