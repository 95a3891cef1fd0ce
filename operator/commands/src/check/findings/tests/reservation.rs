//! Who else could get the certificate.

use serde_json::{Value, json};

use super::{Case, Grade::*, HOME, HOST, certificate, object, route};

#[test]
fn the_reserving_route_must_be_admitted_by_each_router() {
    let reserved = |routers| {
        Case::openshift().with("routes", json!([route(HOME, json!({"host": HOST}), routers)]))
    };
    reserved(&[]).expect("host-claim", Fail, "No router has admitted");
    reserved(&[("default", "False")]).expect(
        "host-claim",
        Fail,
        "rejected Route openshift-config/route",
    );
    reserved(&[("default", "True"), ("shard", "False")]).expect("host-claim", Fail, "it is held");
    reserved(&[("shard", "True")]).expect("host-claim", Fail, "Router default has not admitted");
    let sharded = Case::openshift().and("routers", object("ingress", "shard", json!({})));
    sharded.expect("host-claim", Warn, "Router shard has not admitted");
}

#[test]
fn a_tenants_route_fails_if_it_holds_the_name_and_warns_if_it_only_waits() {
    for (year, routers, grade) in [
        (2028, &[][..], Fail),
        (2030, &[("default", "False"), ("shard", "True")], Fail),
        (2030, &[("default", "False")], Warn),
        (2030, &[], Warn),
    ] {
        let mut claim = route("tenant", json!({"host": HOST}), routers);
        claim["metadata"]["creationTimestamp"] = format!("{year}-01-01T00:00:00Z").into();
        Case::openshift().and("routes", claim).expect("host-claim", grade, "Route tenant/route");
    }
}

#[test]
fn a_wildcard_route_counts_if_it_is_older_or_admitted() {
    for (host, year, routers, grade) in [
        ("any.example.com", 2028, &[][..], Fail),
        ("any.EXAMPLE.com", 2030, &[("shard", "True")], Fail),
        ("any.example.com", 2030, &[], Pass),
        ("any.example.com", 2028, &[("default", "False")], Pass),
        ("any.apps.example.com", 2028, &[("default", "True")], Pass),
    ] {
        let mut wildcard =
            route("tenant", json!({"host": host, "wildcardPolicy": "Subdomain"}), routers);
        wildcard["metadata"]["creationTimestamp"] = format!("{year}-01-01T00:00:00Z").into();
        let words = if grade == Fail { "wildcard Route tenant/route" } else { "holds" };
        Case::openshift().and("routes", wildcard).expect("host-claim", grade, words);
    }
}

#[test]
fn another_namespaces_ingress_that_catches_the_host_is_named() {
    let with = |namespace, spec: &Value| {
        Case::kubernetes().and("ingresses", object(namespace, "all", json!({"spec": spec})))
    };
    for (spec, words) in [
        (json!({"rules": [{"host": "*.example.com"}]}), "tenant/all (a wildcard host)"),
        (json!({"rules": [{"host": "shop.example"}, {}]}), "tenant/all (a rule with no host)"),
        (json!({"defaultBackend": {}}), "tenant/all (a default backend)"),
        (json!({"rules": [{"host": HOST}]}), "tenant/all claims"),
    ] {
        let grade = if words.ends_with("claims") { Fail } else { Warn };
        with("tenant", &spec).expect("host-claim", grade, words);
        with(HOME, &spec).expect("host-claim", Skip, "No rival");
    }
    with("tenant", &json!({"rules": [{"host": "*.apps.example.com"}]})).expect(
        "host-claim",
        Skip,
        "No rival",
    );
}

#[test]
fn a_policy_for_ingresses_holds_the_name_where_there_are_no_routes() {
    let rule = json!({"apiGroups": ["networking.k8s.io"], "resources": ["ingresses"], "operations": ["CREATE"]});
    let exempting = |namespace: &str| {
        let others = json!({"matchExpressions": [{"values": [namespace]}]});
        let constraints = json!({"resourceRules": [rule], "namespaceSelector": others});
        Case::kubernetes().set("policies", "spec.matchConstraints", constraints)
    };
    exempting(HOME).expect("host-claim", Pass, "keeps Ingresses from api.example.com");
    exempting(HOME).with("bindings", json!([])).expect("host-claim", Skip, "No rival");
    exempting("tenant").expect("host-claim", Skip, "No rival");
}

#[test]
fn another_namespaces_certificate_is_found_in_any_spelling() {
    let rival = |case: Case, spec| case.and("certificates", certificate("tenant", spec));
    for spec in
        [json!({"dnsNames": ["a.example", "API.Example.com."]}), json!({"commonName": HOST})]
    {
        rival(Case::openshift(), spec.clone()).expect(
            "certificate-claim",
            Fail,
            "tenant/api. Whoever holds",
        );
        rival(Case::kubernetes(), spec).expect("certificate-claim", Fail, "Several namespaces");
    }
    rival(Case::openshift(), json!({"dnsNames": ["*.example.com"]})).expect(
        "certificate-claim",
        Warn,
        "wildcard",
    );

    let elsewhere = Case { certificate_namespace: Some("elsewhere"), ..Case::kubernetes() };
    elsewhere.expect("certificate-claim", Fail, "other than elsewhere");
}

#[test]
fn a_cluster_issuer_lends_its_account_to_everyone() {
    let case = Case::openshift().set("certificates", "spec.issuerRef.kind", json!("ClusterIssuer"));
    case.expect("certificate-claim", Fail, "Every namespace can order");
    case.expect("issuer", Fail, "ClusterIssuer api, which does not exist");
}

#[test]
fn a_policy_counts_only_if_it_denies_challenges_for_the_name() {
    let ingresses =
        json!([{"apiGroups": ["networking.k8s.io"], "resources": ["*"], "operations": ["*"]}]);
    for case in [
        Case::openshift().with("policies", json!([])),
        Case::openshift().with("bindings", json!([])),
        Case::openshift().set("bindings", "spec.validationActions", json!(["Audit"])),
        Case::openshift().set("policies", "spec.matchConstraints.resourceRules", ingresses),
        Case::openshift().set(
            "policies",
            "spec.validations",
            json!([{"expression": "n != 'x.api.example.com'"}]),
        ),
    ] {
        assert_eq!(case.others(), [("admission-policy", Warn)]);
    }
    Case::openshift().with("policies", json!("not served")).expect(
        "admission-policy",
        Warn,
        "Kubernetes 1.30",
    );
}
