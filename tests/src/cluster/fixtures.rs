//! Objects for the tests, and stand-ins for other projects' CRDs.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::NAMESPACE;
use crate::lan::{API_NAME, INTERNAL_API_NAME};

/// A kind that takes any content and has no status subresource, so one write sets all of it.
#[derive(Clone, Copy)]
pub struct Kind {
    group: &'static str,
    name: &'static str,
    plural: &'static str,
    scope: &'static str,
}

pub(super) const fn global(group: &'static str, name: &'static str, plural: &'static str) -> Kind {
    Kind { group, name, plural, scope: "Cluster" }
}

pub(super) const fn namespaced(
    group: &'static str,
    name: &'static str,
    plural: &'static str,
) -> Kind {
    Kind { group, name, plural, scope: "Namespaced" }
}

pub const API_SERVER: Kind = global("config.openshift.io", "APIServer", "apiservers");
pub const CHALLENGE: Kind = namespaced("acme.cert-manager.io", "Challenge", "challenges");
pub const INFRASTRUCTURE: Kind = global("config.openshift.io", "Infrastructure", "infrastructures");
pub const INGRESS_CONTROLLER: Kind =
    namespaced("operator.openshift.io", "IngressController", "ingresscontrollers");
pub const MACHINE_CONFIG: Kind =
    global("machineconfiguration.openshift.io", "MachineConfig", "machineconfigs");
pub const MONITORING: [Kind; 2] = [
    namespaced("monitoring.coreos.com", "PrometheusRule", "prometheusrules"),
    namespaced("monitoring.coreos.com", "ServiceMonitor", "servicemonitors"),
];
pub const PROXY: Kind = global("config.openshift.io", "Proxy", "proxies");
pub const RED_HATS_PROXY: Kind = global("operator.openshift.io", "HTTP01Proxy", "http01proxies");
pub const ROUTE: Kind = namespaced("route.openshift.io", "Route", "routes");
pub const SCC: Kind =
    global("security.openshift.io", "SecurityContextConstraints", "securitycontextconstraints");

impl Kind {
    pub(super) fn definition(&self) -> Value {
        let Self { group, name, plural, scope } = self;
        let version = self.version();
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "scope": scope,
                "names": {"kind": name, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": anything}}],
            },
        })
    }

    fn version(&self) -> &'static str {
        if self.name == RED_HATS_PROXY.name { "v1alpha1" } else { "v1" }
    }

    pub fn object(&self, name: &str, mut content: Value) -> Value {
        content["apiVersion"] = format!("{}/{}", self.group, self.version()).into();
        content["kind"] = self.name.into();
        content["metadata"]["name"] = name.into();
        content
    }
}

/// The HTTP01Proxy with these fields in its spec.
pub fn object(spec: Value) -> Value {
    json!({
        "apiVersion": "http01-proxy.io/v1alpha1",
        "kind": "HTTP01Proxy",
        "metadata": {"name": "default", "namespace": NAMESPACE},
        "spec": spec,
    })
}

/// An HTTP01Proxy that needs no discovery.
pub fn explicit_object() -> Value {
    object(json!({"apiVIPs": ["192.0.2.100"], "ingressVIPs": ["192.0.2.101"], "hosts": [API_NAME]}))
}

pub fn infrastructure(platform: &str, key: &str, block: Value) -> Value {
    let status = json!({
        "apiServerURL": format!("https://{API_NAME}:6443"),
        "apiServerInternalURI": format!("https://{INTERNAL_API_NAME}:6443"),
        "platformStatus": {"type": platform, key: block},
    });
    INFRASTRUCTURE.object("cluster", json!({"status": status}))
}

pub fn bare_metal(api_vips: &[IpAddr], ingress_vips: &[IpAddr]) -> Value {
    let block = json!({"apiServerInternalIPs": api_vips, "ingressIPs": ingress_vips});
    infrastructure("BareMetal", "baremetal", block)
}

pub fn cluster_proxy(url: &str, no_proxy: &str) -> Value {
    let settings = json!({"httpProxy": url, "noProxy": no_proxy});
    PROXY.object("cluster", json!({"spec": settings, "status": settings}))
}

pub fn tls_secret(namespace: &str, name: &str, certificate: &str, key: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": namespace, "name": name},
        "type": "kubernetes.io/tls",
        "stringData": {"tls.crt": certificate, "tls.key": key},
    })
}

/// An HTTP-01 Challenge for the API's name, of the Issuer called "api".
pub fn challenge(namespace: &str, name: &str, thumbprint: &str) -> Value {
    let spec = json!({
        "type": "HTTP-01",
        "dnsName": API_NAME,
        "issuerRef": {"name": "api"},
        "token": "token",
        "key": format!("token.{thumbprint}"),
    });
    CHALLENGE.object(name, json!({"metadata": {"namespace": namespace}, "spec": spec}))
}

/// A DaemonSet that has nothing to do with us.
pub fn unrelated_daemon_set(name: &str) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "main", "image": "registry.example.com/other:1"}]},
            },
        },
    })
}
