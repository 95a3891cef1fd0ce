//! `serve` and `withdraw` on kubeadm and on other distributions.

mod refusals;
mod serve;
mod withdraw;

use serde_json::{Value, json};

use super::{HOST, ORDER, VALID, World, entry};

const SERVE: &str = "serve --yes";
const FLAG: &str = "/etc/kubernetes/pki/http01-proxy/api.pem,\
                    /etc/kubernetes/pki/http01-proxy/api.pem:api.example.com";
const COPIER: &str = "DaemonSet kube-system/http01-proxy-copier";
const CONFIGURATION: &str = "ConfigMap kube-system/kubeadm-config";
const NODES: [&str; 2] = ["one", "two"];

impl World {
    /// Two control-plane nodes after an order, with a kubeconfig like `admin.conf`.
    fn kubeadm() -> Self {
        let mut world = Self::kubernetes();
        world.run(&format!("{ORDER} --host {HOST} --api-vip 192.0.2.1"));
        world.fill("api-certificate", &[HOST], VALID);
        world.configure(json!({}));
        for node in NODES {
            let labels = json!({"node-role.kubernetes.io/control-plane": ""});
            world.put(&format!("Node {node}"), json!({"metadata": {"labels": labels}}));
            world.start_api_server(node, &[]);
        }
        world.run_operator("registry.example.com/proxy:1");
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
        world.configure(extra_arguments(&[FLAG]));
        for node in NODES {
            world.run_copier(node, json!({"conditions": [{"type": "Ready", "status": "True"}]}));
            world.start_api_server(node, &[&format!("--tls-sni-cert-key={FLAG}")]);
        }
        world
    }

    /// Stores kubeadm's configuration, with these fields merged into the usual ones.
    fn configure(&mut self, fields: Value) {
        let mut document = json!({
            "apiVersion": "kubeadm.k8s.io/v1beta4",
            "apiServer": {},
            "controlPlaneEndpoint": "nodes.example.com:8443",
        });
        json_patch::merge(&mut document, &fields);
        let data = json!({"ClusterConfiguration": document.to_string()});
        self.put(CONFIGURATION, json!({"metadata": {"resourceVersion": "7"}, "data": data}));
    }

    fn start_api_server(&mut self, node: &str, flags: &[&str]) {
        let address = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint";
        let container = json!({"name": "kube-apiserver", "command": flags});
        let pod = json!({
            "metadata": {"annotations": {address: "192.0.2.11:6443"}},
            "spec": {"nodeName": node, "containers": [container]},
        });
        self.put(&format!("Pod kube-system/kube-apiserver-{node}"), pod);
    }

    fn run_operator(&mut self, image: &str) {
        let pod = json!({"containers": [{"name": "operator", "image": image}]});
        self.put(
            "Deployment proxy/http01-proxy-operator",
            json!({"spec": {"template": {"spec": pod}}}),
        );
    }

    fn run_copier(&mut self, node: &str, status: Value) {
        let mut pod = self.get(COPIER)["spec"]["template"].clone();
        (pod["spec"]["nodeName"], pod["status"]) = (node.into(), status);
        self.put(&format!("Pod kube-system/copier-{node}"), pod);
    }
}

fn extra_arguments(values: &[&str]) -> Value {
    let arguments = values.iter().map(|value| json!({"name": "tls-sni-cert-key", "value": value}));
    json!({"apiServer": {"extraArgs": Value::from_iter(arguments)}})
}

/// The configuration that the printed `kubectl patch` would store, as a shell and kubectl read it.
fn stored_by(steps: &str) -> String {
    let command = steps.split("\n\n").find(|it| it.contains("patch configmap")).expect(steps);
    let patch: Value =
        serde_saphyr::from_str(&shlex::split(command).unwrap().pop().unwrap()).unwrap();
    assert_eq!(patch["metadata"], json!({"resourceVersion": "7"}));
    patch["data"]["ClusterConfiguration"].as_str().unwrap().to_owned()
}

fn extra_arguments_after(steps: &str) -> Value {
    serde_saphyr::from_str::<Value>(&stored_by(steps)).unwrap()["apiServer"]["extraArgs"].take()
}
