//! What can go wrong before, during and after an order. The unit tests have the variations.

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{OBJECT, Transcript, fixtures, openshift_api::CONFIG_NAMESPACE},
    lan::API_NAME,
    wait_for,
};
use serde_json::{Value, json};

use super::{Desk, MADE_BY, ORDER, VALID};

const ISSUER: &str = "issuer/api -n openshift-config";

#[test]
fn a_command_foresees_what_it_can_and_keeps_what_others_wrote() -> Result<()> {
    let mut desk = Desk::openshift()?;
    desk.cert_manager()?;
    desk.run_cases(&[
        ("an earlier release", what_an_earlier_release_ordered_is_taken_over),
        ("a failed change of mode", a_failed_change_of_mode_leaves_renewal_working),
        ("a private address", lets_encrypt_is_not_asked_for_a_private_address),
        ("an edited Issuer", edits_of_the_issuer_stay),
        ("a tenant's Route", a_route_that_holds_the_name_is_told_from_one_that_waits),
        ("leftovers", what_the_other_mode_or_a_dropped_host_needed_goes),
        ("server-side apply", a_success_with_server_side_apply_is_a_success),
        ("an expired Secret", an_expired_secret_is_no_success),
    ])
}

#[test]
fn a_command_stops_at_once_where_it_cannot_succeed() -> Result<()> {
    let mut desk = Desk::openshift()?;
    desk.cert_manager()?;
    desk.run_cases(&[
        ("a deleted Issuer", a_wait_ends_when_the_issuer_is_deleted),
        ("a lost right", a_wait_ends_when_the_api_forbids_it),
        ("a removed entry", a_wait_ends_when_our_entry_is_taken_out),
        ("a deleted Certificate", withdraw_finds_our_entry_or_says_that_it_cannot),
    ])
}

/// Makes the writes, and does not wait.
fn order(desk: &Desk, flags: &str) -> Result<Transcript> {
    desk.run(&format!("{ORDER} --timeout 0 {flags}"))?.success("")
}

fn what_an_earlier_release_ordered_is_taken_over(desk: &mut Desk) -> Result<()> {
    desk.take_over(include_str!("../stored/0.2.0-order-account.yaml"), ORDER)?;
    order(desk, "--forward")?.success("Issuer openshift-config/api is changed").map(drop)
}

fn a_failed_change_of_mode_leaves_renewal_working(desk: &mut Desk) -> Result<()> {
    order(desk, "")?;
    let unknown = format!("{ORDER} --forward --timeout 0 --host {API_NAME},second.example");
    desk.refuses(&unknown, "second.example does not resolve")?;

    let (kubectl, forward) = (&desk.lab.kubectl, format!("{ORDER} --forward --timeout 1s"));
    let before = kubectl.get(OBJECT)?["spec"].take();
    desk.run(&forward)?.failure("The agents are as they were")?;
    ensure!(kubectl.get(OBJECT)?["spec"] == before, "the agents have changed");

    // After an interruption there is nothing to go back to.
    desk.administrator.interrupt(&forward, "[3/5]")?;
    desk.run(&forward)?.failure("Gave up after 1s of waiting for the HTTP01Proxy to be ready. \
        The operator has not acted on the HTTP01Proxy yet.\nThe agents have changed mode and the Issuer has not").map(drop)
}

fn lets_encrypt_is_not_asked_for_a_private_address(desk: &mut Desk) -> Result<()> {
    // No cert-manager runs, so nothing acts on this Issuer.
    let order = "order --server letsencrypt-staging --timeout 0";
    desk.refuses(order, "Let's Encrypt calls no private address")?;
    desk.run(&format!("{order} --skip-dns-check"))?.success("api is created").map(drop)
}

fn edits_of_the_issuer_stay(desk: &mut Desk) -> Result<()> {
    order(desk, "")?;
    let (kubectl, pod) = (&desk.lab.kubectl, "/spec/acme/solvers/0/http01/ingress/podTemplate");
    let dns01 = json!({"selector": {"dnsZones": ["shop.example"]}, "dns01": {"rfc2136": {"nameserver": "192.0.2.53"}}});
    let edits = [
        ("/spec/acme/solvers/1".to_owned(), dns01),
        (format!("{pod}/metadata"), json!({"labels": {"team": "a"}})),
    ];
    let add = |(path, value): &(String, Value)| json!({"op": "add", "path": path, "value": value});
    kubectl.patch(ISSUER, &edits.iter().map(add).collect())?;

    desk.read_only(&format!("{ORDER} --timeout 0"))?.success("")?;
    desk.refuses(&format!("{ORDER} --forward --timeout 0"), "was edited by someone else")?;
    order(desk, "--forward --yes")?;
    let issuer = kubectl.get(ISSUER)?;
    let is_kept = edits.iter().all(|(path, value)| issuer.pointer(path) == Some(value));
    ensure!(is_kept && issuer.pointer(&format!("{pod}/spec")).is_none(), "{issuer:#}");
    Ok(())
}

fn what_the_other_mode_or_a_dropped_host_needed_goes(desk: &mut Desk) -> Result<()> {
    let route = "route.route.openshift.io/api-name-reservation";
    let second = format!("{route}.second.example");
    let policy = "networkpolicy.networking.k8s.io/http01-proxy-solver";
    for (flags, expected) in [
        (format!("--host {API_NAME},second.example"), vec![route, &second]),
        ("--host second.example --forward".to_owned(), vec![&second, policy]),
        (String::new(), vec![&second]),
    ] {
        order(desk, &format!("--skip-dns-check {flags}"))?;
        let kinds = "routes,roles,rolebindings,networkpolicies";
        let left = desk.lab.kubectl.run(&format!("get {kinds} -A -l {MADE_BY} -o name"))?;
        ensure!(left.lines().eq(expected), "after {flags:?} there are:\n{left}");
    }
    Ok(())
}

fn a_route_that_holds_the_name_is_told_from_one_that_waits(desk: &mut Desk) -> Result<()> {
    let kubectl = &desk.lab.kubectl;
    let verdict = |admitted| {
        let conditions = json!([{"type": "Admitted", "status": admitted}]);
        json!({"status": {"ingress": [{"routerName": "default", "conditions": conditions}]}})
    };
    let claim = json!({"metadata": {"namespace": "default"}, "spec": {"host": API_NAME}});
    kubectl.apply(&fixtures::ROUTE.object("shop", claim))?;
    kubectl.patch("route/shop -n default", &verdict("True"))?;
    desk.refuses(&format!("{ORDER} --forward --timeout 0"), "Route default/shop claims")?;
    order(desk, "")?.success("Warning: Route default/shop claims")?;

    kubectl.patch("route/shop -n default", &verdict("False"))?;
    kubectl.patch("route/api-name-reservation -n openshift-config", &verdict("True"))?;
    order(desk, "--forward")?;
    desk.finds("warn host-claim", "Route default/shop asks for")?;
    kubectl.run("delete route/shop -n default").map(drop)
}

fn a_success_with_server_side_apply_is_a_success(desk: &mut Desk) -> Result<()> {
    order(desk, "")?;
    let message = "The certificate has been successfully issued";
    let issued =
        json!({"type": "Issuing", "status": "False", "reason": "Issued", "message": message});
    desk.report_issued(CONFIG_NAMESPACE, VALID, Some(issued))?;
    desk.read_only(&format!("{ORDER} --timeout 20s"))?.success("valid until").map(drop)
}

fn an_expired_secret_is_no_success(desk: &mut Desk) -> Result<()> {
    order(desk, "")?;
    desk.report_issued(CONFIG_NAMESPACE, ["-90days", "-1day"], None)?;
    desk.refuses(ORDER, "cert-manager has not noticed").map(drop)
}

/// Runs a command that would wait for long, and repeats `fault` until that has succeeded once.
fn expect_stop(
    desk: &Desk,
    arguments: &str,
    words: &str,
    fault: impl Fn() -> Result<()>,
) -> Result<()> {
    let mut has_struck = false;
    let transcript = desk.administrator.run(&format!("{arguments} --timeout 40s"), || {
        has_struck = has_struck || fault().is_ok();
        Ok(())
    })?;
    let said = transcript.failure(words)?.stderr;
    ensure!(!said.contains("Gave up"), "{said}");
    Ok(())
}

fn a_wait_ends_when_the_issuer_is_deleted(desk: &mut Desk) -> Result<()> {
    expect_stop(desk, ORDER, "The Issuer has been deleted", || {
        desk.report_ready()?;
        desk.lab.kubectl.run(&format!("delete {ISSUER}")).map(drop)
    })
}

fn a_wait_ends_when_the_api_forbids_it(desk: &mut Desk) -> Result<()> {
    let kubectl = &desk.lab.kubectl;
    kubectl.run("create clusterrolebinding guest --clusterrole cluster-admin --user guest")?;
    wait_for("the guest's rights", || kubectl.run("auth can-i list secrets --as guest"))?;
    expect_stop(desk, &format!("{ORDER} --context guest"), "is forbidden", || {
        kubectl.get(OBJECT)?;
        kubectl.run("delete clusterrolebinding guest").map(drop)
    })
}

fn a_wait_ends_when_our_entry_is_taken_out(desk: &mut Desk) -> Result<()> {
    desk.lab.kubectl.apply(&fixtures::object(json!({})))?;
    desk.fill("api-certificate", &format!("DNS:{API_NAME}"), VALID)?;
    let root = desk.lab.control_plane.path("accounts.pem");
    let serve = format!("serve --yes --update-kubeconfig --roots {}", root.display());
    let remove = json!([{"op": "remove", "path": "/spec/servingCerts"}]);
    expect_stop(desk, &serve, "taken our entry out", || {
        desk.lab.kubectl.patch("apiserver/cluster", &remove)
    })
}

fn withdraw_finds_our_entry_or_says_that_it_cannot(desk: &mut Desk) -> Result<()> {
    let (kubectl, withdraw) = (&desk.lab.kubectl, "withdraw --yes --timeout 0");
    desk.fill("own-name", &format!("DNS:{API_NAME}"), VALID)?;
    desk.name_certificates(&[("own-name", API_NAME)])?;
    desk.refuses(withdraw, "cannot tell whether Secret own-name")?;
    kubectl
        .run("annotate secret/own-name -n openshift-config cert-manager.io/certificate-name=api")?;
    desk.run(withdraw)?.success("APIServer cluster is changed")?;
    let spec = kubectl.get("apiserver/cluster")?["spec"].take();
    ensure!(spec == json!({"audit": {"profile": "Default"}}), "{spec}");
    Ok(())
}
