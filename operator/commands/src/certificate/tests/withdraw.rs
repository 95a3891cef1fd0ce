//! What `withdraw` writes and refuses.

use k8s_openapi::ByteString;
use kube::api::DeleteParams;
use serde_json::json;

use super::{HOST, ORDER, Step, VALID, World};
use crate::certificate::{kubeconfig::bundle, named::successor};

const CERTIFICATE: &str = "Certificate openshift-config/api";

#[test]
fn a_kubeconfig_with_only_the_public_root_is_given_the_clusters() {
    let mut world = World::serving();
    world.workstation.listed_roots = Some(vec![world.public_ca.root()]);
    world.refuses("withdraw --update-kubeconfig", "would stop trusting the API");
    let ByteString(pem) = bundle(&[world.own_ca.root()]);
    world.put(
        "ConfigMap openshift-config/kube-root-ca.crt",
        json!({"data": {"ca.crt": String::from_utf8(pem).unwrap()}}),
    );
    assert_eq!(
        world.run("withdraw --update-kubeconfig"),
        ["edit the kubeconfig", "change APIServer cluster"]
    );
}

#[test]
fn a_name_that_only_our_certificate_covers_is_refused_unless_another_takes_over() {
    let mut world = World::serving();
    world.workstation.server_name = "k8s.corp.example".into();
    world.list(&[("api-certificate", "k8s.corp.example")]);
    world.refuses("withdraw", "which only our certificate covers");

    let entries = json!([
        {"names": ["k8s.corp.example"], "servingCertificate": {"name": "api-certificate"}},
        {"servingCertificate": {"name": "unnamed"}},
        {"names": ["*.corp.example"], "servingCertificate": {"name": "wildcard"}},
    ]);
    world.put(
        "APIServer cluster",
        json!({"spec": {"servingCerts": {"namedCertificates": entries}}}),
    );
    for (secret, name) in [("unnamed", "k8s.corp.example"), ("wildcard", "*.corp.example")] {
        world.fill(secret, &[name], VALID);
        assert_eq!(
            successor(&world.found("withdraw"), "k8s.corp.example").unwrap().names(),
            [name]
        );
    }
    world.plan("withdraw").unwrap();
}

#[test]
fn without_the_certificate_our_entry_is_known_by_cert_managers_mark() {
    let mut world = World::ordered();
    world.delete(CERTIFICATE);
    world.delete("Secret openshift-config/api-certificate");
    world.fill("own-name", &[HOST], VALID);
    world.list(&[("own-name", HOST)]);
    world.refuses("withdraw", "cannot tell whether Secret own-name");
    assert!(world.plan("withdraw --purge").unwrap().questions()[0].contains("Its entry will stay"));
    for (certificate, writes) in [("theirs", vec![]), ("api", vec!["change APIServer cluster"])] {
        let mark =
            json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": certificate}}});
        world.put("Secret openshift-config/own-name", mark);
        assert_eq!(world.run("withdraw"), writes);
    }
}

#[test]
fn a_purge_spares_the_secrets_and_while_agents_run_the_reservation() {
    let mut world = World::ordered();
    let owner = json!({"apiVersion": "v1", "kind": "Certificate", "name": "api", "uid": "1"});
    world.put(
        "Secret openshift-config/api-certificate",
        json!({"metadata": {"ownerReferences": [owner]}}),
    );
    world.put(CERTIFICATE, json!({"metadata": {"labels": null}}));
    let plan = world.plan("withdraw --purge").unwrap();
    assert_eq!(
        plan.questions(),
        [format!("{CERTIFICATE} was not made by this command, and will be deleted.")]
    );
    assert!(plan.steps.iter().any(|it| matches!(it, Step::Delete(at, params) if at.resource.kind == "Certificate" && *params == DeleteParams::orphan())));
    assert_eq!(
        world.run("withdraw --purge"),
        [&format!("delete {CERTIFICATE}"), "delete Issuer openshift-config/api"]
    );

    world.delete("HTTP01Proxy proxy/default");
    world.put("DaemonSet proxy/cert-manager-http01-proxy", json!({}));
    assert!(world.says("withdraw --purge").contains("once their DaemonSet has gone"));
    world.delete("DaemonSet proxy/cert-manager-http01-proxy");
    assert_eq!(world.run("withdraw --purge").len(), 5);
    let kinds = Vec::from_iter(world.objects.iter().map(|object| &object["kind"]));
    assert_eq!(kinds, ["ClusterRoleBinding", "APIServer", "Infrastructure", "Secret"]);
}

#[test]
fn plain_kubernetes_is_not_purged_while_it_serves_a_copy() {
    let mut world = World::kubernetes();
    world.run(&format!("{ORDER} --host {HOST} --api-vip 192.0.2.1"));
    world.fill("api-certificate", &[HOST], VALID);
    assert!(world.says("withdraw").contains("not set to serve"));
    world.served[0] = Ok(world.found("withdraw").chain().unwrap());
    world.fill("api-certificate", &[HOST], VALID);
    world.refuses("withdraw --purge", "The API still serves");
    assert!(world.says("withdraw").contains("--tls-sni-cert-key"));
}
