//! What the commands write, against cert-manager's and OpenShift's own CRDs.

use std::{env, fs};

use anyhow::{Context, Result};
use proxy_lab::{cluster::openshift_api::CONFIG_NAMESPACE, lan::API_NAME, wait_for};
use serde_json::json;

use super::{ORDER, Setup, VALID};

#[test]
#[ignore = "needs other projects' CRDs: see docs/contributing.md"]
fn the_real_crds_accept_each_object_strictly() -> Result<()> {
    let dir = env::var("REFERENCE_DIR").context("set REFERENCE_DIR")?;
    let setup = Setup::kubernetes()?;
    let kubectl = &setup.lab.kubectl;
    for crd in [
        "cert-manager/certificates",
        "cert-manager/issuers",
        "openshift/apiservers",
        "openshift/routes",
    ] {
        kubectl.run(&format!("create -f {dir}/{crd}.crd.yaml"))?;
    }
    let api_server = json!({"apiVersion": "config.openshift.io/v1", "kind": "APIServer", "metadata": {"name": "cluster"}, "spec": {}});
    wait_for("the CRDs", || kubectl.run("wait --for condition=Established crd --all"))?;
    kubectl.apply(&api_server)?;
    kubectl.run(&format!(
        "create secret generic eab -n {CONFIG_NAMESPACE} --from-literal secret=s3cr"
    ))?;
    fs::copy(setup.lab.control_plane.path("accounts.pem"), setup.administrator.path("root.pem"))?;

    let write = |command: &str| {
        let yaml = setup.read_only(&format!("{command} --dry-run"))?.success("")?.stdout;
        kubectl.feed("apply --validate=strict --dry-run=server -f -", &yaml)?;
        setup.run(&format!("{command} --timeout 0"))?.success("")?;
        setup.read_only(&format!("{command} --timeout 0"))?.success("").map(drop)
    };
    let order = format!("{ORDER} --host {API_NAME} --api-vip 192.0.2.100");
    write(&format!(
        "{order} --email a@example.com --ca-bundle ca.pem --eab-key-id 1 --eab-secret eab"
    ))?;
    write(&format!("{order} --forward --ingress-vip 192.0.2.101"))?;
    write(&format!("{order} --preferred-chain X1"))?;

    // The status that asks for a renewal.
    let failed = json!({"type": "Issuing", "status": "False", "reason": "Failed"});
    setup.report_issued(CONFIG_NAMESPACE, VALID, Some(failed))?;
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let register =
        || kubectl.patch(&format!("issuer/api -n {CONFIG_NAMESPACE} --subresource status"), &ready);
    let repeated = setup.administrator.run(&format!("{order} --timeout 10s"), register)?;
    repeated.failure("cert-manager is told to issue now")?;
    write("serve --yes --update-kubeconfig --roots root.pem")?;
    setup.run("withdraw --yes --timeout 0")?.success("").map(drop)
}
