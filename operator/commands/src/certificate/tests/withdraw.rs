//! What `withdraw` writes and refuses.

use k8s_openapi::ByteString;
use serde_json::json;

use super::{HOST, LIST, ORDER, RECORD, Step, VALID, World};
use crate::{kubeconfig::edit::bundle, reading::PARKED};

const CERTIFICATE: &str = "Certificate openshift-config/api";

/// Each entry, as in "shop=shop.example".
fn listed(world: &World) -> Vec<String> {
    let reading = world.reading("withdraw");
    reading.entries().iter().map(|it| format!("{}={}", it.secret(), it.names.join(","))).collect()
}

/// Ours is followed by "a" for a.example, and by "b" for this name.
fn followed_by(name: &str) -> World {
    let mut world = World::serving();
    world.list(&[("api-certificate", HOST), ("a", "a.example"), ("b", name)]);
    world
}

#[test]
fn the_last_entry_takes_our_place_only_after_a_rollout_with_ours_parked() {
    let mut world = followed_by("b.example");
    let order = world.plan("withdraw").unwrap().into_steps().filter_map(|step| match step {
        Step::Write(write) if write.object_ref.resource.kind == "APIServer" => Some("apply"),
        Step::Wait(_) => Some("wait"),
        _ => None,
    });
    assert_eq!(Vec::from_iter(order), ["apply", "wait", "apply", "wait"]);

    assert!(world.says("withdraw --dry-run").contains("Run this command again"));
    assert_eq!(world.run("withdraw --timeout 0"), [RECORD, LIST]);
    assert_eq!(listed(&world)[0], format!("api-certificate={PARKED}"));
    assert_eq!(world.run("withdraw --timeout 0"), [""; 0]);
    world.served[2] = Ok(world.reading("withdraw").chain().unwrap());
    for (status, writes) in [("True", vec![]), ("False", vec![LIST])] {
        let conditions = json!([{"type": "Progressing", "status": status}]);
        world.put("ClusterOperator kube-apiserver", json!({"status": {"conditions": conditions}}));
        assert_eq!(world.run("withdraw --timeout 0"), writes);
    }
    assert_eq!(listed(&world), ["b=b.example", "a=a.example"]);
}

#[test]
fn ours_stays_parked_if_the_move_would_give_a_name_another_certificate() {
    let mut world = followed_by("a.example");
    assert!(world.says("withdraw").contains("It stays so"));
    world.run("withdraw");
    assert_eq!(
        listed(&world),
        [&format!("api-certificate={PARKED}"), "a=a.example", "b=a.example"]
    );
    world.run("serve");
    assert_eq!(listed(&world), listed(&followed_by("a.example")));
}

#[test]
fn a_removal_that_cannot_be_shown_to_be_safe_needs_consent() {
    let mut world = followed_by("b.example");
    world.delete("Secret openshift-config/api-certificate");
    assert!(world.says("withdraw").contains("a name may get another's certificate"));

    let mut world = followed_by("b.example");
    world.put("Secret openshift-config/api-certificate", json!({"data": {"tls.key": null}}));
    assert!(world.says("withdraw").contains("a name may get another's certificate"));

    let mut world = followed_by("b.example");
    world.is_out_of_reach = true;
    world.workstation.entries.clear();
    assert_eq!(world.run("withdraw"), [RECORD, LIST]);
    assert!(world.says("withdraw").contains("Go on only if"));
}

#[test]
fn a_kubeconfig_with_only_the_public_root_is_given_the_clusters() {
    let mut world = World::serving();
    world.workstation.entries[0].roots = Some(vec![world.public_ca.root()]);
    world.refuses("withdraw --update-kubeconfig", "would stop trusting the API");
    let ByteString(pem) = bundle(&[world.own_ca.root()]);
    world.put(
        "ConfigMap openshift-config/kube-root-ca.crt",
        json!({"data": {"ca.crt": String::from_utf8(pem).unwrap()}}),
    );
    assert_eq!(world.run("withdraw --update-kubeconfig"), ["edit lab", RECORD, LIST]);
}

#[test]
fn a_name_that_only_our_certificate_covers_is_refused_unless_another_takes_over() {
    let mut world = World::serving();
    world.workstation.entries[0].server.name = "k8s.corp.example".into();
    world.list(&[("api-certificate", "k8s.corp.example")]);
    world.refuses("withdraw", "which only our certificate covers");

    let entries = json!([
        {"names": ["k8s.corp.example"], "servingCertificate": {"name": "api-certificate"}},
        {"servingCertificate": {"name": "unnamed"}},
        {"names": ["*.corp.example"], "servingCertificate": {"name": "wildcard"}},
        {"names": ["k8s.corp.example"], "servingCertificate": {"name": "exact"}},
    ]);
    world.put(
        "APIServer cluster",
        json!({"spec": {"servingCerts": {"namedCertificates": entries}}}),
    );
    for (secret, name) in [
        ("unnamed", "k8s.corp.example"),
        ("wildcard", "*.corp.example"),
        ("exact", "k8s.corp.example"),
    ] {
        world.fill(secret, &[name], VALID);
        assert_eq!(
            world.reading("withdraw").successor("k8s.corp.example").unwrap().names(),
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
    assert!(world.plan("withdraw --purge").unwrap().questions[0].contains("Its entry will stay"));
    for (certificate, writes) in [("theirs", vec![]), ("api", vec![LIST])] {
        let mark =
            json!({"metadata": {"annotations": {"cert-manager.io/certificate-name": certificate}}});
        world.put("Secret openshift-config/own-name", mark);
        assert_eq!(world.run("withdraw"), writes);
    }
}

#[test]
fn a_purge_leaves_only_the_secret_even_if_the_certificate_owns_it() {
    let (mut world, secret) = (World::ordered(), "Secret openshift-config/api-certificate");
    world.run(&format!("{ORDER} --forward"));
    let owner = json!({"apiVersion": "v1", "kind": "Certificate", "name": "api", "uid": "1"});
    world.put(secret, json!({"metadata": {"ownerReferences": [owner]}}));
    world.put("Namespace openshift-config", json!({"metadata": {"uid": "2"}}));
    world.put(CERTIFICATE, json!({"metadata": {"labels": null}}));
    assert_eq!(
        world.plan("withdraw --purge").unwrap().questions,
        [format!("{CERTIFICATE} was not made by this command, and will be deleted.")]
    );
    let writes = world.run("withdraw --purge");
    assert_eq!(
        writes[..3],
        [&format!("change {secret}"), RECORD, &format!("delete {CERTIFICATE}")]
    );
    assert_eq!(world.get(secret)["metadata"]["ownerReferences"][1]["uid"], "2");
    let kinds = Vec::from_iter(world.objects.iter().map(|object| &object["kind"]));
    assert_eq!(kinds, ["ClusterRoleBinding", "APIServer", "Infrastructure", "Secret", "Namespace"]);

    assert!(world.says("withdraw --purge").contains("api-certificate stays"));
    world.delete(secret);
    assert!(!world.says("withdraw --purge").contains("stays"));
}

#[test]
fn a_stale_secret_of_the_usual_name_does_not_hide_an_entry_that_may_be_ours() {
    let mut world = World::ordered();
    world.delete(CERTIFICATE);
    world.list(&[("own-name", HOST)]);
    world.refuses("withdraw", "cannot tell whether Secret own-name is ours");
}

#[test]
fn plain_kubernetes_is_not_purged_while_it_serves_a_copy() {
    let mut world = World::kubernetes();
    world.run(&format!("{ORDER} --host {HOST} --api-vip 192.0.2.1"));
    world.fill("api-certificate", &[HOST], VALID);
    assert!(world.says("withdraw").contains("not set to serve"));
    world.served[0] = Ok(world.reading("withdraw").chain().unwrap());
    world.fill("api-certificate", &[HOST], VALID);
    world.refuses("withdraw --purge", "The API still serves");
    assert!(world.refuses("withdraw", "The API still serves").contains("--tls-sni-cert-key"));
}

#[test]
fn a_purge_does_not_take_the_reservation_from_agents_that_it_cannot_find() {
    let mut world = World::ordered();
    world.delete("ClusterRoleBinding http01-proxy-operator");
    assert!(world.refuses("withdraw --purge", "would stay").contains("--namespace proxy"));
    assert!(
        world.run("withdraw --purge -n proxy").contains(&"delete HTTP01Proxy proxy/default".into())
    );
}
