//! The flags and volumes that kubeadm gives each static pod by itself.

use super::{kubeadm::Configuration, static_pod::Component};

/// A flag's name and value. With no value, it depends on the node, and any will do.
pub type DefaultFlag = (&'static str, Option<String>);

/// kubeadm mounts the system's CAs from wherever a node has them.
const VOLUMES: [&str; 10] = [
    "ca-certs",
    "etc-ca-certificates",
    "etc-pki",
    "etc-pki-ca-trust",
    "etc-pki-tls-certs",
    "flexvolume-dir",
    "k8s-certs",
    "kubeconfig",
    "usr-local-share-ca-certificates",
    "usr-share-ca-certificates",
];

pub fn has_volume(name: &str) -> bool {
    VOLUMES.contains(&name) || name.starts_with("etcd-certs-")
}

pub fn flags(stored: &Configuration, component: Component) -> Vec<DefaultFlag> {
    match component {
        Component::ApiServer => [api_server(stored), etcd_client(stored)].concat(),
        Component::ControllerManager => {
            [controller("controller-manager"), controller_manager(stored)].concat()
        }
        Component::Scheduler => controller("scheduler"),
    }
}

fn text(value: &str) -> Option<String> {
    Some(value.to_owned())
}

fn api_server(stored: &Configuration) -> Vec<DefaultFlag> {
    let file = |name| Some(format!("{}/{name}", stored.certificates_dir()));
    let domain = stored.text("/networking/dnsDomain").unwrap_or("cluster.local");
    vec![
        ("advertise-address", None),
        ("allow-privileged", text("true")),
        ("authorization-mode", text("Node,RBAC")),
        ("client-ca-file", file("ca.crt")),
        ("enable-admission-plugins", text("NodeRestriction")),
        ("enable-bootstrap-token-auth", text("true")),
        ("kubelet-client-certificate", file("apiserver-kubelet-client.crt")),
        ("kubelet-client-key", file("apiserver-kubelet-client.key")),
        ("kubelet-preferred-address-types", text("InternalIP,ExternalIP,Hostname")),
        ("proxy-client-cert-file", file("front-proxy-client.crt")),
        ("proxy-client-key-file", file("front-proxy-client.key")),
        ("requestheader-allowed-names", text("front-proxy-client")),
        ("requestheader-client-ca-file", file("front-proxy-ca.crt")),
        ("requestheader-extra-headers-prefix", text("X-Remote-Extra-")),
        ("requestheader-group-headers", text("X-Remote-Group")),
        ("requestheader-username-headers", text("X-Remote-User")),
        ("secure-port", None),
        ("service-account-issuer", Some(format!("https://kubernetes.default.svc.{domain}"))),
        ("service-account-key-file", file("sa.pub")),
        ("service-account-signing-key-file", file("sa.key")),
        ("service-cluster-ip-range", service_subnet(stored)),
        ("tls-cert-file", file("apiserver.crt")),
        ("tls-private-key-file", file("apiserver.key")),
    ]
}

fn etcd_client(stored: &Configuration) -> Vec<DefaultFlag> {
    let external = stored.texts("/etcd/external/endpoints");
    let files = [
        ("etcd-cafile", "caFile", "etcd/ca.crt"),
        ("etcd-certfile", "certFile", "apiserver-etcd-client.crt"),
        ("etcd-keyfile", "keyFile", "apiserver-etcd-client.key"),
    ];
    let mut flags = Vec::new();
    for (flag, key, local) in files {
        let file = match external.is_empty() {
            true => Some(format!("{}/{local}", stored.certificates_dir())),
            false => stored.text(&format!("/etcd/external/{key}")).map(str::to_owned),
        };
        flags.extend(file.map(|file| (flag, Some(file))));
    }
    flags.push(("etcd-servers", (!external.is_empty()).then(|| external.join(","))));
    flags
}

/// What the controller manager and the scheduler share.
fn controller(name: &str) -> Vec<DefaultFlag> {
    let kubeconfig = Some(format!("/etc/kubernetes/{name}.conf"));
    vec![
        ("authentication-kubeconfig", kubeconfig.clone()),
        ("authorization-kubeconfig", kubeconfig.clone()),
        ("bind-address", text("127.0.0.1")),
        ("kubeconfig", kubeconfig),
        ("leader-elect", text("true")),
    ]
}

fn controller_manager(stored: &Configuration) -> Vec<DefaultFlag> {
    let file = |name| Some(format!("{}/{name}", stored.certificates_dir()));
    let mut flags = vec![
        ("client-ca-file", file("ca.crt")),
        ("cluster-name", text(stored.text("/clusterName").unwrap_or("kubernetes"))),
        ("cluster-signing-cert-file", file("ca.crt")),
        ("cluster-signing-key-file", file("ca.key")),
        // On a node that lacks the CA's key, these two are empty instead.
        ("cluster-signing-cert-file", text("")),
        ("cluster-signing-key-file", text("")),
        ("controllers", text("*,bootstrapsigner,tokencleaner")),
        ("requestheader-client-ca-file", file("front-proxy-ca.crt")),
        ("root-ca-file", file("ca.crt")),
        ("service-account-private-key-file", file("sa.key")),
        ("use-service-account-credentials", text("true")),
    ];
    if let Some(pods) = stored.text("/networking/podSubnet") {
        flags.extend([
            ("allocate-node-cidrs", text("true")),
            ("cluster-cidr", text(pods)),
            ("service-cluster-ip-range", service_subnet(stored)),
        ]);
    }
    flags
}

fn service_subnet(stored: &Configuration) -> Option<String> {
    text(stored.text("/networking/serviceSubnet").unwrap_or("10.96.0.0/12"))
}
