//! How `order` keeps the names for one namespace.

use serde_json::json;

use super::{HOST, NOTHING, ORDER, World, order, plain};

#[test]
fn a_users_copy_of_our_policy_stays_and_an_exemption_of_theirs_is_not_our_namespace() {
    let mut world = World::kubernetes();
    let order = plain("--forward --ingress-vip 192.0.2.2 --ingress-class a");
    world.run(&order);
    let mut copy = world.get("ValidatingAdmissionPolicy api-name-acme").clone();
    copy["metadata"]["name"] = "for-gateways".into();
    world.put("ValidatingAdmissionPolicy for-gateways", copy.clone());
    assert_eq!(world.run(&order), NOTHING);

    let selector = &mut copy["spec"]["matchConstraints"]["namespaceSelector"];
    selector["matchExpressions"][0]["values"] = json!(["kube-system", "backup"]);
    world.put("ValidatingAdmissionPolicy api-name-acme", json!({"spec": copy["spec"]}));
    assert_eq!(world.reading("serve").namespace(), "kube-system");
}

#[test]
fn a_route_keeps_its_host_when_the_hosts_change() {
    let mut world = World::openshift();
    let mut routes = |hosts: &str| {
        let writes = world.run(&order(&format!("--host {hosts}"))).into_iter();
        Vec::from_iter(
            writes
                .filter(|it| it.contains(" Route "))
                .map(|it| it.replace("Route openshift-config/api-name-", "")),
        )
    };
    assert_eq!(
        routes("a.example,b.example"),
        ["create reservation", "create reservation.b.example"]
    );
    assert_eq!(routes("b.example,a.example"), NOTHING);
    assert_eq!(
        routes("c.example,b.example"),
        ["create reservation.c.example", "delete reservation"]
    );
    assert_eq!(routes("b.example,c.example"), NOTHING);
}

#[test]
fn ingresses_that_catch_all_are_not_banned_but_an_earlier_ban_stays() {
    let mut world = World::kubernetes();
    let has_ban = |world: &World| {
        world
            .get("ValidatingAdmissionPolicy api-name-reservation")
            .to_string()
            .contains("defaultBackend")
    };
    world.run(&plain("--yes"));
    assert!(!has_ban(&world));
    let ban = json!([{"expression": "!has(object.spec.defaultBackend)"}]);
    world.put(
        "ValidatingAdmissionPolicy api-name-reservation",
        json!({"spec": {"validations": ban}}),
    );
    world.run(&plain(""));
    assert!(has_ban(&world));
    assert_eq!((world.says(&plain("")), world.run(&plain(""))), (String::new(), vec![]));
}

#[test]
fn an_old_cluster_is_told_what_stays_open() {
    for (mut world, is_ingress_open) in [(World::openshift(), false), (World::kubernetes(), true)] {
        world.missing_kinds.push("ValidatingAdmissionPolicy");
        let said = world.says(&plain(""));
        assert!(said.ends_with("block renewal with a Challenge for the name."), "{said}");
        assert_eq!(said.contains("with an Ingress"), is_ingress_open);
        let writes = world.run(&plain("")).concat();
        assert!(
            !writes.contains("Policy") && writes.contains("Route") != is_ingress_open,
            "{writes}"
        );
    }
}

#[test]
fn the_namespace_is_found_by_what_no_tenant_can_write() {
    let forward = "--forward --ingress-vip 192.0.2.2 --ingress-class a";
    for (flags, missing_kind) in [("", ""), (forward, ""), (forward, "ValidatingAdmissionPolicy")] {
        let mut world = World::kubernetes();
        world.missing_kinds.push(missing_kind);
        world.put("Certificate tenant/api", json!({"spec": {"dnsNames": [HOST]}}));
        assert_eq!(world.reading("serve").namespace(), "kube-system");
        world.run(&plain(&format!("{flags} --certificate-namespace certs")));
        assert_eq!(world.reading("serve").namespace(), "certs");
    }
}

#[test]
fn a_certificate_that_would_stop_renewing_needs_consent_once() {
    let mut world = World::openshift();
    world.put(
        "Certificate shop/rival",
        json!({"spec": {"commonName": "API.example.com.", "issuerRef": {"name": "x"}}}),
    );
    world.put("Certificate shop/other", json!({"spec": {"commonName": "shop.example"}}));
    assert!(
        matches!(&world.plan(ORDER).unwrap().questions[..], [only] if only.contains("shop/rival"))
    );
    world.run(ORDER);
    assert_eq!(world.says(ORDER), "");
}

#[test]
fn a_route_that_holds_the_name_stops_forwarding_and_is_a_warning_in_account_mode() {
    let mut world = World::openshift();
    let claim = |admitted| json!({"spec": {"host": HOST}, "status": {"ingress": [{"conditions": [{"type": "Admitted", "status": admitted}]}]}});
    world.put("Route tenant/shop", claim("True"));
    world.refuses(&order("--forward"), "Route tenant/shop claims api.example.com");
    assert!(world.says(ORDER).starts_with("Warning: Route tenant/shop claims"));
    world.put("Route tenant/shop", claim("False"));
    assert_eq!(world.says(&order("--forward")), "");
}
