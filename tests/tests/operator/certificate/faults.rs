//! What can go wrong before, during and after an order. The unit tests have the variations.

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{OBJECT, Transcript, fixtures, openshift_api::CONFIG_NAMESPACE},
    lan::API_NAME,
    wait_for,
};
use serde_json::{Value, json};

use super::{MADE_BY, ORDER, Setup, VALID};

const ISSUER: &str = "issuer/api -n openshift-config";

/// Makes the writes, and does not wait.
fn order(setup: &Setup, flags: &str) -> Result<Transcript> {
    setup.run(&format!("{ORDER} --timeout 0 {flags}"))?.success("")
}

#[test]
fn what_an_earlier_release_ordered_is_taken_over() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    setup.take_over(include_str!("../stored/0.2.0-order-account.yaml"), ORDER)?;
    order(setup, "--forward")?;
    ensure!(setup.lab.kubectl.get(ISSUER)?["spec"].to_string().contains("openshift-default"));
    Ok(())
}

#[test]
fn a_failed_change_of_mode_leaves_renewal_working() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    order(setup, "")?;
    let unknown = format!("{ORDER} --forward --timeout 0 --host {API_NAME},second.example");
    setup.refuses(&unknown, "second.example does not resolve")?;

    let (kubectl, forward) = (&setup.lab.kubectl, format!("{ORDER} --forward --timeout 1s"));
    let before = kubectl.get(OBJECT)?["spec"].take();
    setup.run(&forward)?.failure("Gave up after 1s of waiting for the HTTP01Proxy to be ready")?;
    ensure!(kubectl.get(OBJECT)?["spec"] == before, "the agents have changed");
    Ok(())
}

#[test]
fn an_order_for_another_name_that_times_out_leaves_both_served_and_reserved() -> Result<()> {
    let setup = &Setup::before_order()?;
    let kubectl = &setup.lab.kubectl;
    order(setup, "")?;
    setup.run("order --host b.example --skip-dns-check --timeout 1s")?.failure("Gave up")?;
    assert_eq!(kubectl.get(OBJECT)?["spec"]["hosts"], json!(["b.example", API_NAME]));
    let policy = kubectl.get("validatingadmissionpolicy/api-name-acme")?["spec"].to_string();
    let routes = kubectl.run("get routes -A -o jsonpath={.items[*].spec.host}")?;
    for host in [API_NAME, "b.example"] {
        assert!(policy.contains(host) && routes.contains(host), "{policy} {routes}");
    }
    Ok(())
}

#[test]
fn a_list_that_someone_changes_during_a_wait_is_not_overwritten() -> Result<()> {
    let setup = &Setup::before_order()?;
    let kubectl = &setup.lab.kubectl;
    order(setup, "")?;
    let edit = json!([{"op": "add", "path": "/spec/acme/solvers/1", "value": {"dns01": {"a": 1}}}]);
    expect_stop(setup, &format!("{ORDER} --forward"), "Someone has changed Issuer", || {
        kubectl.get("networkpolicy/http01-proxy-solver -n openshift-config")?;
        kubectl.patch(ISSUER, &edit)?;
        setup.report_ready()
    })?;
    ensure!(kubectl.get(ISSUER)?["spec"]["acme"]["solvers"][1]["dns01"]["a"] == 1);
    Ok(())
}

#[test]
fn lets_encrypt_is_not_asked_for_a_private_address() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    // No cert-manager runs, so nothing acts on this Issuer.
    let order = "order --server letsencrypt-staging --timeout 0";
    setup.refuses(order, "Let's Encrypt calls no private address")?;
    setup.run(&format!("{order} --skip-dns-check"))?.success("")?;
    setup.lab.kubectl.get(ISSUER).map(drop)
}

#[test]
fn edits_of_the_issuer_stay() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    order(setup, "")?;
    let (kubectl, pod) = (&setup.lab.kubectl, "/spec/acme/solvers/0/http01/ingress/podTemplate");
    let dns01 = json!({"selector": {"dnsZones": ["shop.example"]}, "dns01": {"rfc2136": {"nameserver": "192.0.2.53"}}});
    let edits = [
        ("/spec/acme/solvers/1".to_owned(), dns01),
        (format!("{pod}/metadata"), json!({"labels": {"team": "a"}})),
    ];
    let add = |(path, value): &(String, Value)| json!({"op": "add", "path": path, "value": value});
    kubectl.patch(ISSUER, &edits.iter().map(add).collect())?;

    setup.read_only(&format!("{ORDER} --timeout 0"))?.success("")?;
    setup.refuses(&format!("{ORDER} --forward --timeout 0"), "was edited by someone else")?;
    order(setup, "--forward --yes")?;
    let issuer = kubectl.get(ISSUER)?;
    let is_kept = edits.iter().all(|(path, value)| issuer.pointer(path) == Some(value));
    ensure!(is_kept && issuer.pointer(&format!("{pod}/spec")).is_none(), "{issuer:#}");
    Ok(())
}

#[test]
fn what_the_other_mode_or_a_dropped_host_needed_goes() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    let route = "route.route.openshift.io/api-name-reservation";
    let second = format!("{route}.second.example");
    let policy = "networkpolicy.networking.k8s.io/http01-proxy-solver";
    for (flags, expected) in [
        (format!("--host {API_NAME},second.example"), vec![route, &second]),
        ("--host second.example --forward".to_owned(), vec![&second, policy]),
        (String::new(), vec![&second]),
    ] {
        order(setup, &format!("--skip-dns-check {flags}"))?;
        let kinds = "routes,roles,rolebindings,networkpolicies";
        let left = setup.lab.kubectl.run(&format!("get {kinds} -A -l {MADE_BY} -o name"))?;
        ensure!(left.lines().eq(expected), "after {flags:?} there are:\n{left}");
    }
    Ok(())
}

#[test]
fn a_route_that_holds_the_name_is_told_from_one_that_waits() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    let kubectl = &setup.lab.kubectl;
    let verdict = |admitted| {
        let conditions = json!([{"type": "Admitted", "status": admitted}]);
        json!({"status": {"ingress": [{"routerName": "default", "conditions": conditions}]}})
    };
    let claim = json!({"metadata": {"namespace": "default"}, "spec": {"host": API_NAME}});
    kubectl.apply(&fixtures::ROUTE.object("shop", claim))?;
    kubectl.patch("route/shop -n default", &verdict("True"))?;
    setup.refuses(&format!("{ORDER} --forward --timeout 0"), "Route default/shop claims")?;
    order(setup, "")?.success("Warning: Route default/shop claims")?;

    kubectl.patch("route/shop -n default", &verdict("False"))?;
    kubectl.patch("route/api-name-reservation -n openshift-config", &verdict("True"))?;
    order(setup, "--forward")?;
    setup.finds("warn host-claim", "Route default/shop asks for")
}

#[test]
fn a_success_with_server_side_apply_is_a_success() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    order(setup, "")?;
    let message = "The certificate has been successfully issued";
    let issued =
        json!({"type": "Issuing", "status": "False", "reason": "Issued", "message": message});
    setup.report_issued(CONFIG_NAMESPACE, VALID, Some(issued))?;
    setup.read_only(&format!("{ORDER} --timeout 20s"))?.success("valid until").map(drop)
}

#[test]
fn an_expired_secret_is_no_success() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    order(setup, "")?;
    setup.report_issued(CONFIG_NAMESPACE, ["-90days", "-1day"], None)?;
    setup.refuses(ORDER, "cert-manager has not noticed").map(drop)
}

/// Runs a command that would wait for long, and repeats `fault` until that has succeeded once.
fn expect_stop(
    setup: &Setup,
    arguments: &str,
    words: &str,
    fault: impl Fn() -> Result<()>,
) -> Result<()> {
    let mut has_struck = false;
    let transcript = setup.administrator.run(&format!("{arguments} --timeout 40s"), || {
        has_struck = has_struck || fault().is_ok();
        Ok(())
    })?;
    let said = transcript.failure(words)?.stderr;
    ensure!(!said.contains("Gave up"), "{said}");
    Ok(())
}

#[test]
fn a_wait_ends_when_the_issuer_is_deleted() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    expect_stop(setup, ORDER, "The Issuer has been deleted", || {
        setup.report_ready()?;
        setup.lab.kubectl.run(&format!("delete {ISSUER}")).map(drop)
    })
}

#[test]
fn a_wait_ends_when_the_api_forbids_it() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    let kubectl = &setup.lab.kubectl;
    kubectl.run("create clusterrolebinding guest --clusterrole cluster-admin --user guest")?;
    wait_for("the guest's rights", || kubectl.run("auth can-i list secrets --as guest"))?;
    expect_stop(setup, &format!("{ORDER} --context guest"), "is forbidden", || {
        kubectl.get(OBJECT)?;
        kubectl.run("delete clusterrolebinding guest").map(drop)
    })
}

#[test]
fn a_wait_ends_when_our_entry_is_taken_out() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    setup.lab.kubectl.apply(&fixtures::object(json!({})))?;
    setup.fill("api-certificate", &format!("DNS:{API_NAME}"), VALID)?;
    let root = setup.lab.control_plane.path("accounts.pem");
    let serve = format!("serve --yes --update-kubeconfig --roots {}", root.display());
    let remove = json!([{"op": "remove", "path": "/spec/servingCerts"}]);
    expect_stop(setup, &serve, "taken our entry out", || {
        setup.lab.kubectl.patch("apiserver/cluster", &remove)
    })
}

#[test]
fn withdraw_finds_our_entry_or_says_that_it_cannot() -> Result<()> {
    let setup = &mut Setup::before_order()?;
    let (kubectl, withdraw) = (&setup.lab.kubectl, "withdraw --yes --timeout 0");
    setup.fill("own-name", &format!("DNS:{API_NAME}"), VALID)?;
    setup.name_certificates(&[("own-name", API_NAME)])?;
    setup.refuses(withdraw, "cannot tell whether Secret own-name")?;
    kubectl
        .run("annotate secret/own-name -n openshift-config cert-manager.io/certificate-name=api")?;
    setup.run(withdraw)?.success("")?;
    let spec = kubectl.get("apiserver/cluster")?["spec"].take();
    ensure!(spec == json!({"audit": {"profile": "Default"}}), "{spec}");
    Ok(())
}
