//! What `renew` does, refuses and reports.

use serde_json::json;

use super::{HOST, World, said};

#[test]
fn a_renewal_is_begun_unless_one_is_under_way_or_cannot_work() {
    let mut world = World::ordered();
    assert_eq!(world.run("renew"), ["renew"]);
    world.report("Certificate", json!([{"type": "Issuing", "status": "True"}]));
    assert_eq!(world.run("renew"), [""; 0]);

    world.delete("Issuer openshift-config/api");
    world.refuses("renew", "names Issuer openshift-config/api, which does not exist");
    let shared = json!({"spec": {"issuerRef": {"kind": "ClusterIssuer"}}});
    world.put("Certificate openshift-config/api", shared);
    world.refuses("renew", "comes from ClusterIssuer api");
    world.delete("Certificate openshift-config/api");
    world.refuses("renew", "There is no Certificate");
}

#[test]
fn the_newest_order_tells_whether_a_challenge_was_tried() {
    let mut world = World::ordered();
    let told = |world: &World| said(&world.conclusion("renew"));
    assert!(told(&world).starts_with("No Order shows"));
    for (certificate, revision, state, words) in [
        ("api", "9", "pending", "A challenge for api.example.com has passed."),
        ("api", "10", "valid", "so no challenge was tried."),
        ("other", "11", "pending", "so no challenge was tried."),
    ] {
        let annotations = json!({"cert-manager.io/certificate-name": certificate, "cert-manager.io/certificate-revision": revision});
        let status = json!({"authorizations": [{"identifier": HOST, "initialState": state}]});
        let order = json!({"metadata": {"annotations": annotations}, "status": status});
        world.put(&format!("Order openshift-config/{revision}"), order);
        assert!(told(&world).ends_with(words), "{}", told(&world));
    }
}
