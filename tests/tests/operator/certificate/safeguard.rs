//! The admission policy that protects the served certificate, as the real API server enforces it.

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{OBJECT, openshift_api::CONFIG_NAMESPACE},
    wait_for,
};
use serde_json::json;

use super::{ORDER, SERVE, Setup, VALID};

const SECRET: &str = "secret/api-certificate -n openshift-config";
const ACCOUNT: &str = "secret/api-acme-account -n openshift-config";
const CERTIFICATE: &str = "certificate/api -n openshift-config";
const ISSUER: &str = "issuer/api -n openshift-config";

/// Once `serve` has run, and its policy is in force.
fn serving() -> Result<Setup> {
    let mut setup = Setup::before_order()?;
    setup.start_afresh()?;
    setup.run(&format!("{ORDER} --timeout 0"))?.success("")?;
    setup.report_issued(CONFIG_NAMESPACE, VALID, None)?;
    setup.lab.kubectl.run(
        "create secret generic api-acme-account -n openshift-config --from-literal tls.key=a",
    )?;
    setup.roll_out(SERVE)?.success("The API serves the certificate")?;
    wait_until_in_force(&setup).map(|()| setup)
}

fn wait_until_in_force(setup: &Setup) -> Result<()> {
    let other = json!({"spec": {"acme": {"server": "https://other.example/dir"}}});
    wait_for("the policy", || {
        is_refused(setup.lab.kubectl.patch(&format!("{ISSUER} --dry-run=server"), &other))
    })
}

fn is_refused<T>(result: Result<T>) -> Result<()> {
    let said = result.err().map(|error| error.to_string()).unwrap_or_default();
    let ways = ["certificate withdraw", "kubectl delete validatingadmissionpolicybinding"];
    ensure!(ways.iter().all(|way| said.contains(way)), "it was not refused by our policy: {said}");
    Ok(())
}

#[test]
fn what_would_lose_the_certificate_is_refused_and_nothing_else() -> Result<()> {
    let mut setup = serving()?;
    let kubectl = setup.lab.kubectl.clone();
    for object in [SECRET, ACCOUNT, CERTIFICATE, ISSUER, OBJECT] {
        is_refused(kubectl.run(&format!("delete {object}")))?;
    }
    is_refused(kubectl.run("delete --raw /api/v1/namespaces/openshift-config/secrets"))?;
    for (object, patch) in [
        (SECRET, json!({"data": {"tls.key": ""}})),
        (ACCOUNT, json!({"data": null})),
        (ISSUER, json!({"spec": {"acme": {"privateKeySecretRef": {"name": "other"}}}})),
        (CERTIFICATE, json!({"spec": {"issuerRef": {"name": "other"}}})),
        (CERTIFICATE, json!({"spec": {"issuerRef": {"kind": "ClusterIssuer"}}})),
        (CERTIFICATE, json!({"spec": {"secretName": "other"}})),
    ] {
        is_refused(kubectl.patch(object, &patch))?;
    }

    // A renewal, another's Secret, and an order that changes the Issuer.
    setup.store_chain("accounts", &[])?;
    kubectl.run("create secret generic other -n openshift-config")?;
    kubectl.run("delete secret other -n openshift-config")?;
    setup.run("order --email a@cluster.example --timeout 0")?.success("")?;

    // `withdraw` restarts the API server, and the purge follows at once.
    setup.roll_out("withdraw --purge --yes")?.success("api-certificate stays")?;
    let ours = "http01proxies,issuers,certificates,routes,validatingadmissionpolicies,validatingadmissionpolicybindings";
    assert_eq!(kubectl.run(&format!("get {ours} -A -o name"))?, "");
    kubectl.get(SECRET).map(drop)
}

#[test]
fn migrate_adds_it_and_a_namespace_that_is_being_deleted_is_let_go() -> Result<()> {
    let setup = serving()?;
    let kubectl = &setup.lab.kubectl;
    setup.override_safeguard()?;
    setup.finds("warn safeguard", "certificate serve")?;
    setup.run("migrate --yes")?.success("Write ValidatingAdmissionPolicyBinding")?;
    wait_until_in_force(&setup)?;

    kubectl.run("delete namespace openshift-config --wait=false")?;
    wait_for("the deletion", || kubectl.run(&format!("delete {SECRET}")).map(drop))
}

#[test]
fn a_purge_keeps_a_secret_that_its_certificate_owns() -> Result<()> {
    let setup = Setup::before_order()?;
    let kubectl = &setup.lab.kubectl;
    let _collector = setup.lab.control_plane.controller_manager("garbagecollector")?;
    setup.run(&format!("{ORDER} --timeout 0"))?.success("")?;
    setup.report_issued(CONFIG_NAMESPACE, VALID, None)?;
    let uid = kubectl.get(CERTIFICATE)?["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "name": "api", "uid": uid});
    let metadata = json!({"namespace": CONFIG_NAMESPACE, "name": "api-certificate", "ownerReferences": [owner]});
    let before = kubectl.get(SECRET)?;
    let owned = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls", "metadata": metadata, "data": before["data"]}).to_string();
    // cert-manager puts its reference back like this whenever it is removed.
    let claim = || {
        kubectl
            .feed("apply --server-side --force-conflicts --field-manager cert-manager -f -", &owned)
    };
    claim()?;

    setup.run("withdraw --purge")?.success("api-certificate stays")?;
    claim()?;
    let kept = kubectl.wait_until(SECRET, |secret| {
        !secret["metadata"]["ownerReferences"].to_string().contains("Certificate")
    })?;
    ensure!(
        kept["metadata"]["uid"] == before["metadata"]["uid"],
        "it has been deleted, and made anew"
    );
    Ok(())
}
