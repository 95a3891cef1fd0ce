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
        "status": {"state": state, "processing": state == "pending", "presented": true, "reason": "why"},
    });
    object(namespace, "challenge", content)
}

#[test]
fn cert_manager_must_run_unless_another_client_is_used() {
    let lease = |renewed| json!([{"spec": {"renewTime": format!("2030-01-01T{renewed}.000000Z"), "leaseDurationSeconds": 60, "holderIdentity": "controller-external"}}]);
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
    stale().set("leases", "spec.holderIdentity", json!("another")).expect(
        "cert-manager",
        Pass,
        "runs in pod",
    );
    let webhook =
        |namespace| Case::openshift().and("webhooks", object(namespace, "webhook", json!({})));
    webhook("cert-manager").expect("cert-manager", Fail, "webhook");
    webhook("tenant").expect("cert-manager", Pass, "");

    let skipped =
        ["cert-manager", "issuer", "solver-pod", "renewal", "renewal-watch", "api-servers"];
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
    assert_eq!(with(json!([{"dns01": {}}])).others(), []);

    let another =
        Case::openshift().in_account_mode(json!({"issuer": {"namespace": HOME, "name": "old"}}));
    another.expect("issuer", Fail, "the agents answer for Issuer openshift-config/old");
}

#[test]
fn a_solver_that_is_refused_or_does_not_start_is_named() {
    let solving = || Case::openshift().and("challenges", challenge(HOME, HOST, "pending"));
    let refused = solving().set("challenges", "status.presented", json!(false));
    let refused = refused.set("challenges", "status.reason", json!("exceeded quota"));
    refused.in_account_mode(json!({"thumbprint": THUMBPRINT})).expect(
        "solver-pod",
        Fail,
        "exceeded quota",
    );

    let owner = json!({"apiVersion": "v1", "kind": "Challenge", "name": "challenge", "uid": "1"});
    let waiting =
        |reason| json!({"containerStatuses": [{"state": {"waiting": {"reason": reason}}}]});
    let unscheduled = json!({"conditions": [{"reason": "Unschedulable", "message": "0/3 nodes"}]});
    for (status, grade, words) in [
        (unscheduled, Fail, "does not start: 0/3 nodes."),
        (waiting("ImagePullBackOff"), Fail, "ImagePullBackOff"),
        (waiting("ContainerCreating"), Pass, ""),
    ] {
        let pod = object(
            HOME,
            "solver",
            json!({"metadata": {"ownerReferences": [owner]}, "status": status}),
        );
        let case = solving().and("solverPods", pod);
        case.expect("solver-pod", grade, words);
        case.in_account_mode(json!({"thumbprint": THUMBPRINT})).expect("solver-pod", Pass, "");
    }
}

#[test]
fn a_solvers_ingress_needs_a_route() {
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
