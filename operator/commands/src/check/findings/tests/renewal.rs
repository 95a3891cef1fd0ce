//! What stops cert-manager from renewing.

use model::{
    SOLVER_LABEL,
    decide::testing::{deployed, found},
};
use serde_json::{Value, json};

use super::{
    Case, Grade::*, HOME, HOST, THUMBPRINT, certificate, controller, issuer, object, report, route,
};

fn challenge(namespace: &str, host: &str, state: &str) -> Value {
    let order = json!({"apiVersion": "v1", "kind": "Order", "name": "order-1", "uid": "1"});
    let content = json!({
        "metadata": {"creationTimestamp": "2030-01-01T11:59:00Z", "ownerReferences": [order]},
        "spec": {"dnsName": host},
        "status": {"state": state, "processing": state == "pending", "reason": "why"},
    });
    object(namespace, "challenge", content)
}

fn with_solver(case: Case, ingress: Value) -> Case {
    case.with("issuers", json!([issuer(json!([{"http01": {"ingress": ingress}}]))]))
}

fn with_arguments(case: Case, arguments: &[&str]) -> Case {
    case.with("controllers", json!([controller(json!({"args": arguments}), "True")]))
}

#[test]
fn cert_manager_must_run_unless_another_client_is_used() {
    let lease = |renewed| json!([{"spec": {"renewTime": format!("2030-01-01T{renewed}.000000Z"), "leaseDurationSeconds": 60}}]);
    let without_pods = || Case::openshift().with("controllers", json!([]));
    without_pods().expect("cert-manager", Fail, "is not running");
    without_pods().with("leases", lease("11:58:00")).expect("cert-manager", Fail, "is not running");
    without_pods().with("leases", lease("11:59:50")).expect(
        "cert-manager",
        Pass,
        "holds its lease",
    );
    without_pods().and("controllers", controller(json!({}), "False")).expect(
        "cert-manager",
        Fail,
        "not ready",
    );

    let stale = || Case::openshift().with("leases", lease("11:00:00"));
    stale().expect("cert-manager", Fail, "stopped renewing");
    with_arguments(stale(), &["--leader-elect=false"]).expect("cert-manager", Pass, "runs in pod");
    let webhook =
        |namespace| Case::openshift().and("webhooks", object(namespace, "webhook", json!({})));
    webhook("cert-manager").expect("cert-manager", Fail, "webhook");
    webhook("tenant").expect("cert-manager", Pass, "");

    let skipped = [
        "cert-manager",
        "issuer",
        "solver-pod",
        "solver-network",
        "renewal",
        "renewal-watch",
        "api-servers",
    ];
    assert_eq!(
        without_pods().unwatched().with("certificates", json!([])).others(),
        skipped.map(|check| (check, Skip))
    );
}

#[test]
fn the_issuer_must_be_ready_and_have_a_solver_for_the_host() {
    let unready = json!([{"type": "Ready", "status": "False", "message": "no\naccount"}]);
    Case::openshift().set("issuers", "status.conditions", unready).expect(
        "issuer",
        Fail,
        "not ready: no account",
    );
    Case::openshift().with("issuers", json!([])).expect("issuer", Fail, "does not exist");

    let solver = |class, selector| json!({"selector": selector, "http01": {"ingress": {"ingressClassName": class}}});
    let with = |solvers| Case::openshift().with("issuers", json!([issuer(solvers)]));
    with(json!([solver("a", json!({"dnsZones": ["ample.com"]}))])).expect(
        "issuer",
        Fail,
        "no solver for",
    );
    with(json!([solver("a", json!({"matchLabels": {"a": "b"}}))])).expect(
        "issuer",
        Fail,
        "no solver for",
    );
    let (zone, name) = (json!({"dnsZones": ["example.com"]}), json!({"dnsNames": [HOST]}));
    with(json!([solver("any", json!({})), solver("zone", zone.clone())])).expect(
        "solver-ingresses",
        Fail,
        "class zone",
    );
    with(json!([solver("name", name), solver("zone", zone)])).expect(
        "solver-ingresses",
        Fail,
        "class name",
    );
    assert_eq!(
        with(json!([{"dns01": {}}])).others(),
        [("solver-pod", Skip), ("solver-network", Skip)]
    );

    let another =
        Case::openshift().in_account_mode(json!({"issuer": {"namespace": HOME, "name": "old"}}));
    another.expect("issuer", Fail, "the agents answer for Issuer openshift-config/old");
}

#[test]
fn a_quota_must_have_room_for_a_solver() {
    let quota = |resource: &str, used: &str, hard: &str| {
        let content =
            json!({"spec": {"hard": {resource: hard}}, "status": {"used": {resource: used}}});
        Case::openshift().and("quotas", object(HOME, "small", content))
    };
    for (resource, used, hard, grade) in [
        ("pods", "0", "0", Fail),
        ("count/pods", "2", "3", Pass),
        ("requests.cpu", "990m", "1", Pass),
        ("requests.cpu", "991m", "1", Fail),
        ("limits.memory", "1000Mi", "1Gi", Fail),
        ("services.nodeports", "0", "0", Fail),
        ("configmaps", "0", "0", Pass),
    ] {
        quota(resource, used, hard).expect(
            "solver-pod",
            grade,
            if grade == Fail { resource } else { "No quota" },
        );
    }
    let full = || quota("pods", "1", "1");
    full().in_account_mode(json!({"thumbprint": THUMBPRINT})).expect(
        "solver-pod",
        Fail,
        "openshift-config/small",
    );
    full().set("quotas", "spec.scopes", json!(["BestEffort"])).expect("solver-pod", Pass, "");
    let solving = full().and("challenges", challenge(HOME, HOST, "pending"));
    solving.set("challenges", "status.presented", json!(true)).expect(
        "solver-pod",
        Pass,
        "has been created",
    );
    let flag = ["--acme-http01-solver-resource-request-cpu", "2"];
    with_arguments(quota("cpu", "0", "1"), &flag).expect("solver-pod", Fail, "cpu=2");

    let named = json!({"podTemplate": {"spec": {"serviceAccountName": "gone"}}});
    with_solver(Case::openshift(), named).expect(
        "solver-pod",
        Fail,
        "ServiceAccount openshift-config/gone",
    );
}

#[test]
fn forwarding_needs_a_class_that_is_served_and_a_route() {
    let class = |case, field: &str| with_solver(case, json!({field: "none"}));
    class(Case::openshift(), "class").expect("solver-ingresses", Fail, "which OpenShift ignores");
    class(Case::openshift(), "class").expect("solver-ingresses", Fail, "one of: openshift-default");
    with_solver(Case::openshift(), json!({"ingressClassName": "openshift-default"}))
        .with("classes", json!([]))
        .expect("solver-ingresses", Fail, "No IngressClass here can be used");
    class(Case::kubernetes(), "ingressClassName").expect(
        "solver-ingresses",
        Fail,
        "one of: openshift-default",
    );
    class(Case::kubernetes(), "class").expect("solver-ingresses", Warn, "no IngressClass");
    with_solver(Case::kubernetes(), json!({})).expect("solver-ingresses", Warn, "names no class");

    for (version, gate, grade) in
        [("1.17.2", "", Pass), ("1.18.1", "", Fail), ("1.18.1", "false", Pass)]
    {
        let image = format!("example/cert-manager-controller:v{version}");
        let container = json!({"image": image, "args": [format!("--feature-gates=ACMEHTTP01IngressPathTypeExact={gate}")]});
        Case::openshift().with("controllers", json!([controller(container, "True")])).expect(
            "solver-ingresses",
            grade,
            "",
        );
    }

    let content = json!({"metadata": {"labels": {SOLVER_LABEL: "true"}}, "spec": {"rules": [{"host": HOST}]}});
    let solving = || Case::openshift().and("ingresses", object(HOME, "solver", content.clone()));
    solving().expect("solver-ingresses", Fail, "openshift-config/solver has no Route");
    for (admitted, grade) in [("True", Pass), ("False", Fail)] {
        let mut route = route(HOME, json!({"host": HOST}), &[("default", admitted)]);
        route["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": "Ingress", "name": "solver", "uid": "1"}]);
        solving().and("routes", route).expect("solver-ingresses", grade, "");
    }
}

#[test]
fn network_policies_must_let_the_router_reach_the_solver() {
    let policy = |spec| object(HOME, "policy", json!({"spec": spec}));
    let closed = || Case::openshift().and("networkPolicies", policy(json!({"podSelector": {}})));
    closed().expect("solver-network", Fail, "openshift-config/policy keeps the ingress");
    closed().set("networkPolicies", "spec.policyTypes", json!(["Egress"])).expect(
        "solver-network",
        Pass,
        "",
    );
    let others = json!({"matchLabels": {"app": "other"}});
    closed().set("networkPolicies", "spec.podSelector", others.clone()).expect(
        "solver-network",
        Pass,
        "",
    );

    let routers = json!({"matchLabels": {"policy-group.network.openshift.io/ingress": ""}});
    for (rule, grade) in [
        (json!({}), Pass),
        (json!({"ports": [{"port": 8089}]}), Pass),
        (json!({"ports": [{"port": "http"}]}), Pass),
        (json!({"ports": [{"port": 8000, "endPort": 9000}]}), Pass),
        (json!({"ports": [{"port": 80}, {"port": 8089, "protocol": "UDP"}]}), Fail),
        (json!({"from": [{"namespaceSelector": routers}]}), Pass),
        (json!({"from": [{"namespaceSelector": others}, {"podSelector": {}}]}), Fail),
        (json!({"from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}), Skip),
    ] {
        let opening = policy(
            json!({"podSelector": {"matchLabels": {SOLVER_LABEL: "true"}}, "ingress": [rule]}),
        );
        closed().and("networkPolicies", opening).expect("solver-network", grade, "");
    }
}

#[test]
fn the_cluster_proxy_is_blamed_only_if_cert_manager_uses_it() {
    let mut case = Case::openshift();
    case.snapshot.cluster_proxy = found(json!({"status": {"httpProxy": "http://192.0.2.9"}}));
    case.probes.cluster_proxy = Some(vec![(HOST.parse().unwrap(), Err("refused".to_owned()))]);
    for (container, grade) in [
        (json!({"env": [{"name": "HTTPS_PROXY", "value": "x"}, {"name": "HTTP_PROXY"}]}), Pass),
        (json!({"env": [{"name": "http_proxy", "value": "x"}]}), Fail),
        (json!({"envFrom": [{}]}), Fail),
    ] {
        case.clone().with("controllers", json!([controller(container, "True")])).expect(
            "cluster-proxy",
            grade,
            "",
        );
    }
    case.with("controllers", json!([])).expect("cluster-proxy", Fail, "noProxy");
}

#[test]
fn the_challenge_that_blocks_ours_is_named_with_its_owner() {
    let waiting = || Case::openshift().and("challenges", challenge(HOME, HOST, ""));
    waiting().expect("challenges", Pass, "a minute or two");
    let old =
        waiting().set("challenges", "metadata.creationTimestamp", json!("2030-01-01T11:50:00Z"));
    old.expect("challenges", Fail, "has not begun on it in ten minutes");
    let blocked = waiting().and("challenges", challenge("tenant", "API.example.COM", "pending"));
    blocked.expect("challenges", Fail, "Challenge tenant/challenge is for");
    let owned = blocked.and("certificates", certificate("tenant", json!({"dnsNames": [HOST]})));
    owned.expect(
        "challenges",
        Fail,
        "namespace tenant, or it comes back: Certificate api, Order order-1.",
    );
    Case::openshift().and("challenges", challenge("tenant", HOST, "invalid")).expect(
        "challenges",
        Pass,
        "",
    );

    let busy = |count| {
        Case::openshift()
            .with("challenges", vec![challenge("tenant", "shop.example", "pending"); count].into())
    };
    busy(59).expect("challenges", Pass, "");
    busy(60).expect("challenges", Fail, "all 60 of cert-manager's slots: 60 in namespace tenant");
    with_arguments(busy(60), &["--max-concurrent-challenges=61"]).expect("challenges", Pass, "");
}

#[test]
fn a_failed_challenge_needs_a_renewal_until_one_has_succeeded() {
    let failed = json!([{"type": "Ready", "status": "True"}, {"type": "Issuing", "status": "False", "message": "no"}]);
    for state in ["invalid", "errored", "expired"] {
        let lingering = Case::openshift().and("challenges", challenge(HOME, HOST, state));
        assert_eq!(lingering.others(), []);
        let case = lingering.set("certificates", "status.conditions", failed.clone());
        case.expect("challenges", Fail, "waits 1 to 32 hours");
        case.expect("renewal", Fail, "`proxy-operator certificate renew`");
    }
    let late =
        Case::openshift().set("certificates", "status.renewalTime", json!("2030-01-01T11:00:00Z"));
    late.expect("renewal", Fail, "was due for renewal");
}

#[test]
fn a_deleted_certificate_fails_if_the_spec_names_it() {
    let deleted = || Case::openshift().with("certificates", json!([]));
    deleted().expect("renewal", Fail, "Certificate openshift-config/api does not exist");
    deleted().with("certificates", json!("not served")).expect("renewal", Fail, "CRDs are gone");
    deleted().unwatched().expect("renewal", Skip, "You have no cert-manager Certificate");
}

#[test]
fn a_renewal_that_the_operator_does_not_watch_is_a_warning() {
    Case::openshift().unwatched().expect("renewal-watch", Warn, "names no Certificate");
    let mut purged = Case::openshift().with("certificates", json!([]));
    purged.snapshot = deployed(json!({"account": {"issuer": {"namespace": HOME, "name": "api"}}}));
    purged.expect("renewal-watch", Skip, "names no Certificate");
    purged.and("named", json!({"names": [HOST]})).expect(
        "renewal-watch",
        Warn,
        "would go unnoticed",
    );
    let mut no_role = Case::openshift();
    report(&mut no_role.snapshot, "RenewalHealthy", "False", "CertificatesForbidden");
    no_role.expect("renewal-watch", Fail, "may not read Certificate openshift-config/api");
}

#[test]
fn an_issuer_and_an_issuance_each_get_ten_minutes() {
    let condition = |type_, status, minute| json!([{"type": type_, "status": status, "lastTransitionTime": format!("2030-01-01T11:{minute}:00Z")}]);
    let request = |name, revision: u8, conditions| {
        let annotations = json!({"cert-manager.io/certificate-name": "api", "cert-manager.io/certificate-revision": revision.to_string()});
        object(
            HOME,
            name,
            json!({"metadata": {"annotations": annotations}, "status": {"conditions": conditions}}),
        )
    };
    for (minute, unready, issuing) in [(51, Warn, Skip), (50, Fail, Fail)] {
        let case = Case::openshift()
            .set("issuers", "status.conditions", condition("Ready", "False", minute))
            .set("certificates", "status.conditions", condition("Issuing", "True", minute))
            .and("requests", request("api-new", 10, json!([])))
            .and("requests", request("api-old", 9, condition("Approved", "True", 10)));
        case.expect("issuer", unready, "is not ready");
        case.expect("renewal", issuing, "CertificateRequest openshift-config/api-new waits");
    }
}
