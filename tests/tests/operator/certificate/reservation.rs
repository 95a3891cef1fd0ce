//! On plain Kubernetes: the admission policies as the real API server judges them.

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{
        Kubectl, OBJECT,
        cert_manager::{self, CERTIFICATE},
        fixtures::{self, CHALLENGE},
    },
    lan::API_NAME,
    wait_for,
};
use serde_json::{Value, json};

use super::{ORDER, Setup};

fn within(namespace: &str, spec: Value) -> Value {
    json!({"metadata": {"namespace": namespace}, "spec": spec})
}

fn ingress(spec: Value) -> Value {
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "claim"}, "spec": spec})
}

fn submit(kubectl: &Kubectl, namespace: &str, object: &Value) -> Result<String> {
    kubectl.feed(&format!("create -n {namespace} --dry-run=server -f -"), &object.to_string())
}

/// A policy takes effect a moment after it is written.
fn expect_reserved(attempt: impl Fn() -> Result<String>) -> Result<()> {
    wait_for("the policy", || {
        let outcome = attempt().unwrap_or_else(|error| error.to_string());
        ensure!(outcome.contains("is reserved for namespace kube-system"), "{outcome}");
        Ok(())
    })
}

#[test]
fn on_plain_kubernetes_the_name_is_reserved_until_it_is_purged() -> Result<()> {
    let setup = Setup::kubernetes()?;
    let kubectl = &setup.lab.kubectl;
    setup.cert_manager()?;
    let mut older = CHALLENGE.object("older", within("default", json!({"dnsName": API_NAME})));
    older["metadata"]["finalizers"] = json!(["finalizer.acme.cert-manager.io"]);
    kubectl.apply(&older)?;

    setup.refuses(ORDER, "--api-vip")?;
    let order = format!("{ORDER} --host {API_NAME} --api-vip 192.0.2.100 --timeout 0");
    setup.refuses(&format!("{order} --forward --ingress-vip 192.0.2.101"), "--ingress-class")?;
    setup.run(&format!("{order} --yes"))?.success("")?;
    kubectl.get("certificate/api -n kube-system")?;

    // Only the name and its wildcard are reserved.
    let backend = json!({"service": {"name": "solver", "port": {"number": 80}}});
    for host in [API_NAME, "*.cluster.example"] {
        expect_reserved(|| {
            submit(kubectl, "default", &ingress(json!({"rules": [{}, {"host": host}]})))
        })?;
    }
    for catch_all in [json!({"rules": [{}]}), json!({"defaultBackend": backend})] {
        submit(kubectl, "default", &ingress(catch_all))?;
    }
    setup.read_only(&order)?.success("")?;

    let spec = |spec| json!({"spec": spec});
    for claim in [
        CERTIFICATE.object("claim", spec(json!({"dnsNames": ["shop.example", API_NAME]}))),
        CERTIFICATE.object("claim", spec(json!({"dnsNames": ["API.Cluster.Example"]}))),
        CERTIFICATE.object("claim", spec(json!({"dnsNames": ["api.cluster.example."]}))),
        CERTIFICATE.object("claim", spec(json!({"commonName": API_NAME}))),
        cert_manager::ORDER.object("claim", spec(json!({"commonName": "API.cluster.example."}))),
        CHALLENGE.object("claim", spec(json!({"dnsName": API_NAME}))),
        ingress(json!({"rules": [{"host": "shop.example"}, {"host": API_NAME}]})),
        ingress(json!({"rules": [{"host": "*.cluster.example"}]})),
    ] {
        expect_reserved(|| submit(kubectl, "default", &claim))?;
        submit(kubectl, "kube-system", &claim)?;
    }
    submit(kubectl, "default", &ingress(json!({"rules": [{"host": "shop.cluster.example"}]})))?;
    kubectl.apply(
        &CERTIFICATE.object("shop", within("default", json!({"dnsNames": ["shop.example"]}))),
    )?;
    let update = json!({"spec": {"dnsNames": [API_NAME]}});
    expect_reserved(|| {
        kubectl.patch("certificate/shop -n default", &update).map(|()| String::new())
    })?;
    kubectl.patch("challenge/older -n default", &json!({"metadata": {"finalizers": null}}))?;

    let names = format!("DNS:{API_NAME}");
    let (certificate, key) =
        setup.lab.control_plane.issue("accounts", &names, ["-1day", "90days"])?;
    kubectl.apply(&fixtures::tls_secret("kube-system", "api-certificate", &certificate, &key))?;
    setup.refuses("serve --yes", "cannot go further")?;

    let policies = || kubectl.list("validatingadmissionpolicies,validatingadmissionpolicybindings");
    assert_eq!(policies()?.len(), 4);
    setup.run("withdraw --purge")?.success("Issuer kube-system/api is deleted")?;
    assert!(kubectl.get(OBJECT).is_err());
    assert_eq!(policies()?.len(), 0);
    kubectl.get("secret/api-certificate -n kube-system").map(drop)
}
