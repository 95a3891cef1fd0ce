//! What `order` writes, asks and refuses.

mod dns;
mod issuer;
mod reservation;

use serde_json::json;

use super::{HOST, ORDER, RECORD, VALID, World, said};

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
fn serve_is_advised_on_the_same_cluster_and_only_while_it_is_due() {
    let line = order("--context prod");
    let advised = |world: World| said(&world.conclusion(&line));
    assert!(
        advised(World::ordered()).ends_with("certificate serve --update-kubeconfig --context prod")
    );
    assert!(!advised(World::serving()).contains("Next"));
}
