//! What `order` does to the Issuer, and when it has cert-manager issue anew.

use serde_json::{Value, json};

use super::{CERTIFICATE, HOST, ISSUER, NOTHING, ORDER, PROXY, RECORD, VALID, World, order};
use crate::Step;

#[test]
fn to_add_a_name_nothing_else_is_needed_and_nothing_else_changes() {
    World::openshift().refuses("order", "--server letsencrypt");
    let mut world = World::ordered();
    world.run(&order("--forward --email a@example.com"));
    let mut solver = world.get(ISSUER)["spec"]["acme"]["solvers"][0].clone();
    solver["selector"] = json!({"dnsNames": [HOST]});
    solver["http01"]["ingress"]["podTemplate"] =
        json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
    world.put(ISSUER, json!({"spec": {"acme": {"solvers": [solver]}}}));
    let mut before = world.get(ISSUER)["spec"]["acme"].clone();

    world.run(&format!("order --host {HOST},b.example"));
    let after = &world.get(ISSUER)["spec"]["acme"];
    before["solvers"] = json!([after["solvers"][0], solver]);
    assert_eq!(*after, before);
    assert_eq!(world.get(CERTIFICATE)["spec"]["dnsNames"], json!([HOST, "b.example"]));
    assert!(world.get(PROXY)["spec"]["account"].is_null());

    // Each solver is edited in its place, although a new one has come before it.
    world.put(ISSUER, json!({"spec": {"acme": {"solvers": [solver]}}}));
    world.run(ORDER);
    let pod = &world.get(ISSUER)["spec"]["acme"]["solvers"][1]["http01"]["ingress"]["podTemplate"];
    assert_eq!(pod["spec"]["tolerations"], json!([{"operator": "Exists"}]));
}

#[test]
fn an_account_is_recorded_only_after_its_caa_record_has_been_shown() {
    let mut world = World::ordered();
    world.put(ISSUER, json!({"status": {"acme": {"uri": "https://ca.example/2"}}}));
    assert_eq!(world.run(ORDER), NOTHING);
    let steps = Vec::from_iter(world.conclusion(ORDER).into_steps());
    assert!(
        matches!(&steps[1..3], [Step::Print(record), Step::Write(_)] if record.contains("example/2"))
    );
    steps.into_iter().for_each(|step| drop(world.take(step)));
    assert_eq!(world.get(PROXY)["spec"]["certificate"]["account"], "https://ca.example/2");
    world.run("order --server https://other.example/dir");
    assert!(world.get(PROXY)["spec"]["certificate"]["account"].is_null());
}

#[test]
fn each_host_gets_a_solver_of_the_right_mode() {
    let solver =
        |class| json!({"ingress": {"ingressClassName": class, "serviceType": "ClusterIP"}});
    let only_for = |host, class| json!({"selector": {"dnsNames": [host]}, "http01": solver(class)});
    let mut world = World::ordered();
    let before = [only_for(HOST, "none"), only_for("b.example", "none")];
    world.put(ISSUER, json!({"spec": {"acme": {"solvers": before}}}));
    world.run(&order(&format!("--forward --ingress-class new --host {HOST},b.example,c.example")));
    let after =
        json!([{"http01": solver("new")}, only_for(HOST, "new"), only_for("b.example", "new")]);
    assert_eq!(world.get(ISSUER)["spec"]["acme"]["solvers"], after);
}

#[test]
fn other_solvers_stay_and_ours_is_the_one_that_cert_manager_chooses() {
    let (dns01, other) = (
        json!({"dns01": {"a": 1}}),
        json!({"selector": {"dnsZones": ["shop.example"]}, "http01": {"ingress": {"class": "shop"}}}),
    );
    let class = |name| json!({"ingress": {"ingressClassName": name, "serviceType": "ClusterIP"}});
    let named = |name| json!({"selector": {"dnsNames": [HOST]}, "http01": class(name)});
    for (before, after) in [
        (json!([dns01, other]), json!([{"http01": class("new")}, dns01, other])),
        (
            json!([other, {"http01": class("old")}, dns01]),
            json!([other, {"http01": class("new")}, dns01]),
        ),
        (
            json!([{"http01": class("any")}, named("old")]),
            json!([{"http01": class("any")}, named("new")]),
        ),
        (json!([{"http01": {"ingress": {"class": "old"}}}]), json!([{"http01": class("new")}])),
    ] {
        let mut world = World::ordered();
        world.put(ISSUER, json!({"spec": {"acme": {"solvers": before, "preferredChain": "X1"}}}));
        world.run(&order("--forward --ingress-class new"));
        let acme = &world.get(ISSUER)["spec"]["acme"];
        assert_eq!((&acme["solvers"], &acme["preferredChain"]), (&after, &json!("X1")));
    }
}

#[test]
fn a_renewal_is_forced_for_a_new_ca_or_after_a_failure_and_not_after_a_success() {
    let mut world = World::ordered();
    for (reason, writes) in [("Issued", vec![]), ("Failed", vec!["renew"])] {
        world.report(
            "Certificate",
            json!([{"type": "Issuing", "status": "False", "reason": reason}]),
        );
        assert_eq!(world.run(ORDER), writes);
    }
    world.report("Certificate", Value::Null);
    world.put(ISSUER, json!({"spec": {"acme": {"skipTLSVerify": true, "email": "a@example.com"}}}));
    let other = "order --server https://other.example/dir";
    assert_eq!(world.run(other), [&format!("change {ISSUER}"), RECORD, "renew"]);
    let acme = &world.get(ISSUER)["spec"]["acme"];
    assert!(acme["skipTLSVerify"].is_null() && acme["email"] == "a@example.com", "{acme}");
    assert_eq!(world.run(other), ["renew"]);
    world.fill("api-certificate", &[HOST], VALID);
    assert_eq!(world.run(other), NOTHING);
}

#[test]
fn a_preferred_chain_is_fetched_now_unless_the_api_serves_the_present_one() {
    let (order, issuer) =
        (format!("{ORDER} --preferred-chain CN=X1"), "Issuer openshift-config/api");
    let mut world = World::ordered();
    assert_eq!(world.run(&order), [&format!("change {issuer}"), "renew"]);
    assert_eq!(world.run(&order), ["renew"], "the first run may have been interrupted");
    world.fill("api-certificate", &[HOST], VALID);
    assert_eq!(world.run(ORDER), [""; 0]);
    assert_eq!(world.get(issuer)["spec"]["acme"]["preferredChain"], "X1");
    world.run("order --server https://other.example/dir");
    assert!(world.get(issuer)["spec"]["acme"]["preferredChain"].is_null());

    let mut world = World::serving();
    assert!(world.says(&order).contains("The next renewal may give the API another root"));
    assert_eq!(world.run(&order), [format!("change {issuer}")]);
}

#[test]
fn deleted_objects_are_restored_for_the_recorded_ca_and_for_an_unknown_one_with_consent() {
    let restored = [format!("create {ISSUER}"), format!("create {CERTIFICATE}")];
    let mut world = World::serving();
    for object in [ISSUER, CERTIFICATE] {
        world.delete(object);
    }
    world
        .refuses("order --server https://other.example/dir", "whether or not its clients trust it");
    assert_eq!((world.says(ORDER), world.run(ORDER)), (String::new(), restored.to_vec()));

    world.delete(ISSUER);
    world.put(PROXY, json!({"spec": {"certificate": null, "apiServesCertificate": null}}));
    assert!(world.plan(ORDER).unwrap().questions[0].contains("which is from CN=public"));
    assert_eq!(world.run(ORDER), [&restored[0], RECORD]);
    assert_eq!(world.get(PROXY)["spec"]["apiServesCertificate"], true);

    // An Issuer that is there says where the certificate is from, whatever was recorded.
    world.put(ISSUER, json!({"spec": {"acme": null, "ca": {"secretName": "mine"}}}));
    world.refuses(ORDER, "whether or not its clients trust it");
}
