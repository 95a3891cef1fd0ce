//! What `order` writes, asks and refuses.

use model::PathResult;
use serde_json::{Value, json};

use super::{HOST, ORDER, RECORD, Step, VALID, World, said};
use crate::dns::Lookup;

const CERTIFICATE: &str = "Certificate openshift-config/api";
const ISSUER: &str = "Issuer openshift-config/api";
const PROXY: &str = "HTTP01Proxy proxy/default";
const NOTHING: [&str; 0] = [];

fn order(flags: &str) -> String {
    format!("{ORDER} {flags}")
}

fn plain(flags: &str) -> String {
    order(&format!("--host {HOST} --api-vip 192.0.2.1 {flags}"))
}

fn resolve(world: &mut World, addresses: &[&str], others: &[&str]) {
    let unreached =
        |address: &&str| (address.parse().unwrap(), PathResult::Stranger { status: None });
    world.workstation.dns = vec![Lookup {
        host: HOST.parse().unwrap(),
        addresses: addresses.iter().map(|address| address.parse().unwrap()).collect(),
        others: others.iter().map(unreached).collect(),
    }];
}

#[test]
fn outside_the_usual_namespace_order_lets_the_operator_read() {
    let writes = World::kubernetes().run(&plain("--certificate-namespace certs"));
    for kind in ["Role", "RoleBinding"] {
        assert!(writes.contains(&format!("create {kind} certs/http01-proxy-operator-challenges")));
    }
}

#[test]
fn a_first_order_creates_all_and_a_second_nothing() {
    let mut world = World::openshift();
    assert_eq!(world.says(ORDER), "");
    assert_eq!(
        world.run(ORDER),
        [
            "create Route openshift-config/api-name-reservation",
            "create ValidatingAdmissionPolicy api-name-acme",
            "create ValidatingAdmissionPolicyBinding api-name-acme",
            "create HTTP01Proxy proxy/default",
            "create Issuer openshift-config/api",
            "create Certificate openshift-config/api",
            RECORD,
        ]
    );
    let named =
        json!({"namespace": "openshift-config", "name": "api", "server": "https://ca.example/dir"});
    assert_eq!(world.get(PROXY)["spec"]["certificate"], named);
    let certificate = &world.get(CERTIFICATE)["spec"];
    assert_eq!(certificate["privateKey"], json!({"rotationPolicy": "Always"}));
    assert_eq!(certificate["revisionHistoryLimit"], 3);
    let pod = json!({"spec": {"nodeSelector": {"http01-proxy/never": "true"}}});
    let acme = json!({
        "server": "https://ca.example/dir",
        "privateKeySecretRef": {"name": "api-acme-account"},
        "solvers": [{"http01": {"ingress": {"ingressClassName": "none", "serviceType": "ClusterIP", "podTemplate": pod}}}],
    });
    assert_eq!(world.get(ISSUER)["spec"], json!({"acme": acme}));
    assert_eq!(world.run(ORDER), NOTHING);
}

#[test]
fn agents_leave_account_mode_last_and_what_the_other_mode_needed_goes() {
    let (mut world, forward) = (World::ordered(), order("--forward"));
    assert_eq!(
        world.run(&forward),
        [
            "create NetworkPolicy openshift-config/http01-proxy-solver",
            "change Issuer openshift-config/api",
            "change HTTP01Proxy proxy/default",
        ]
    );
    assert!(world.says(ORDER).contains("`proxy-operator certificate renew`"));
    assert_eq!(world.says(&forward), "");

    assert!(
        world
            .run(ORDER)
            .contains(&"delete NetworkPolicy openshift-config/http01-proxy-solver".into())
    );
    world.run(&forward);

    // One that we did not make stays.
    world.put(
        "NetworkPolicy openshift-config/http01-proxy-solver",
        json!({"metadata": {"labels": null}}),
    );
    assert!(!world.run(ORDER).concat().contains("delete"));
}

#[test]
fn wherever_an_order_stops_renewal_works_and_each_name_of_the_agents_is_reserved() {
    let flags = [
        "",
        "--forward",
        "--host b.example",
        "--host b.example --forward",
        "--host c.example,b.example",
    ];
    for (first, second) in flags.iter().flat_map(|first| flags.map(|second| (first, second))) {
        let mut world = World::openshift();
        world.run(&order(first));
        for step in world.plan(&order(second)).unwrap().into_steps() {
            let case = format!("{first:?}, then {second:?} as far as {:?}", world.take(step));
            let reading = world.reading(ORDER);
            let (hosts, claims) = (reading.target().unwrap().hosts, &reading.surroundings.claims);
            for host in &hosts {
                assert!(claims.routes.items().iter().any(|route| route.has_host(host)), "{case}");
                assert!(crate::reservation::acme::judge(claims, host).is_ok(), "{case}");
            }
            let mut names = reading.certificate().unwrap().names();
            assert!(names.all(|name| hosts.contains(&name.parse().unwrap())), "{case}");
            let needs_account_mode = world.get(ISSUER).to_string().contains("http01-proxy/never");
            assert!(!(needs_account_mode && reading.proxy().unwrap().forwards()), "{case}");
        }
    }
}

#[test]
fn agents_forward_until_the_certificate_has_left_another_issuer() {
    let mut world = World::openshift();
    world.run(&order("--forward"));
    let certificate = "Certificate openshift-config/api";
    world.put(certificate, json!({"spec": {"issuerRef": {"name": "theirs"}}}));
    for step in world.plan(ORDER).unwrap().into_steps() {
        world.take(step);
        let has_moved = world.get(certificate)["spec"]["issuerRef"]["name"] == "api";
        assert!(has_moved || world.reading(ORDER).proxy().unwrap().forwards());
    }
    assert!(!world.reading(ORDER).proxy().unwrap().forwards());
}

#[test]
fn a_vip_that_works_is_dropped_last_and_not_while_dns_leads_to_it() {
    let (mut world, line) = (World::ordered(), order("--api-vip 192.0.2.9"));
    world.workstation.answering_vips = vec![[192, 0, 2, 1].into()];
    let vips = world.plan(&line).unwrap().into_steps().filter_map(|step| match step {
        Step::Write(write) => write.fields["spec"].get("apiVIPs").cloned(),
        _ => None,
    });
    assert_eq!(Vec::from_iter(vips), [json!(["192.0.2.9", "192.0.2.1"]), json!(["192.0.2.9"])]);
    resolve(&mut world, &["192.0.2.1"], &["192.0.2.1"]);
    world.workstation.dns[0].others[0].1 =
        PathResult::Agent(proxy_common::probe::PathCheck::AccountPending);
    world.refuses(&line, "192.0.2.1, is no API VIP");
}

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
fn the_namespace_is_labelled_for_alerts_unless_another_prometheus_covers_it() {
    let prometheus = "StatefulSet openshift-user-workload-monitoring/prometheus-user-workload";
    for (labels, has_user_workload, is_labelled) in [
        (json!({}), false, true),
        (json!({}), true, false),
        (json!({"openshift.io/user-monitoring": "false"}), true, true),
        (json!({"openshift.io/cluster-monitoring": "false"}), false, false),
    ] {
        let mut world = World::openshift();
        world.put("PrometheusRule proxy/http01-proxy-operator", json!({}));
        world.put("Namespace proxy", json!({"metadata": {"labels": labels}}));
        if has_user_workload {
            world.put(prometheus, json!({}));
        }
        world.run(ORDER);
        let label =
            &world.get("Namespace proxy")["metadata"]["labels"]["openshift.io/cluster-monitoring"];
        assert_eq!(label == "true", is_labelled, "{labels}");
    }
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
fn dns_is_judged_before_the_first_write_wherever_it_can_be() {
    let mut world = World::ordered();
    resolve(&mut world, &[], &[]);
    world.refuses(&order("--forward"), "does not resolve");

    resolve(&mut world, &["198.51.100.1"], &["198.51.100.1"]);
    assert!(world.plan(ORDER).unwrap().steps().any(|step| matches!(step, Step::CheckDns(_))));
    world.workstation.answering_vips = vec![[192, 0, 2, 1].into()];
    world.refuses(ORDER, "leads to no agent");
}

#[test]
fn lets_encrypt_needs_one_public_address() {
    let mut world = World::openshift();
    let private = [
        "10.0.0.1",
        "172.31.0.1",
        "192.168.1.1",
        "100.64.0.1",
        "127.0.0.1",
        "fd00::1",
        "fe80::1",
        "::ffff:10.0.0.1",
        "2001:db8::1",
    ];
    resolve(&mut world, &private, &[]);
    for server in ["letsencrypt", "https://acme-staging-v02.api.letsencrypt.org/directory"] {
        world.refuses(&format!("order --server {server}"), "calls no private address");
    }
    world.plan(ORDER).unwrap();
    for public in ["172.32.0.1", "100.128.0.1", "2a00::1"] {
        resolve(&mut world, &["10.0.0.1", public], &[]);
        world.plan("order --server letsencrypt").unwrap();
    }
}

#[test]
fn each_refusal_names_its_cause_and_no_flag_that_was_given() {
    let mut world = World::kubernetes();
    let refusal = world.refuses(&order("--host a.example"), "also takes --api-vip, --ingress-vip.");
    assert!(!refusal.contains("--host"), "{refusal}");
    world.refuses(&plain("--forward --ingress-vip 192.0.2.2"), "no default IngressClass");
    world.refuses(&plain("--eab-key-id 1 --eab-secret hmac"), "no Secret kube-system/hmac");
    world.refuses(&plain("--host api-int.example.com"), "Nodes call the API as api-int");
    for (kind, words) in
        [("Certificate", "cert-manager is not installed"), ("HTTP01Proxy", "no CRD http01proxies")]
    {
        world.missing_kinds.push(kind);
        world.refuses(&plain(""), words);
    }
    world.delete("ClusterRoleBinding http01-proxy-operator");
    world.refuses(&plain(""), "The operator is not installed");

    let mut world = World::serving();
    world.refuses(&order("--host other.example"), "the new certificate would lack");
    world
        .refuses("order --server https://other.example/dir", "whether or not its clients trust it");
    world.fill("api-certificate", &[HOST], [2028, 2029]);
    world.refuses(ORDER, "cert-manager has not noticed");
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
fn serve_is_advised_on_the_same_cluster_and_only_while_it_is_due() {
    let line = order("--context prod");
    let advised = |world: World| said(&world.conclusion(&line));
    assert!(
        advised(World::ordered()).ends_with("certificate serve --update-kubeconfig --context prod")
    );
    assert!(!advised(World::serving()).contains("Next"));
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
