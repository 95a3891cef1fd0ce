//! What `order` refuses or asks about, and its dry run. None of these may change anything.

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{
        CRD, OBJECT,
        cert_manager::{CERTIFICATE, ISSUER},
        fixtures,
    },
    lan::API_NAME,
    wait_for,
};
use serde_json::json;

use super::{ORDER, Setup};

#[test]
fn order_changes_nothing_when_it_refuses_and_keeps_what_the_manual_made() -> Result<()> {
    let setup = Setup::openshift()?;
    let kubectl = &setup.lab.kubectl;
    setup.refuses(ORDER, "cert-manager is not installed")?;
    setup.cert_manager()?;
    for (flags, words) in [
        ("--context guest", "Use an administrator's kubeconfig"),
        ("--certificate-namespace default", "only from openshift-config"),
        ("--ca-bundle config", "holds no certificate"),
        ("--eab-key-id 1 --eab-secret hmac", "no Secret openshift-config/hmac"),
        ("--host api.cluster.example,API-INT.cluster.example", "Nodes call the API as api-int"),
        ("--api-vip 192.0.2.101", "both an API VIP and an ingress VIP"),
    ] {
        setup.refuses(&format!("{ORDER} {flags}"), words)?;
    }

    // Those who followed the earlier manual have these, and another team has a Certificate.
    let acme = json!({
        "server": "https://ca.example/dir",
        "email": "first@cluster.example",
        "privateKeySecretRef": {"name": "their-account"},
        "solvers": [{"http01": {"ingress": {"ingressClassName": "openshift-default"}}}],
    });
    let wish =
        json!({"secretName": "their-secret", "dnsNames": [API_NAME], "issuerRef": {"name": "api"}});
    let within = |namespace, spec| json!({"metadata": {"namespace": namespace}, "spec": spec});
    kubectl.apply(&fixtures::object(json!({"logLevel": "Debug"})))?;
    kubectl.apply(&ISSUER.object("api", within("openshift-config", json!({"acme": acme}))))?;
    kubectl.apply(&CERTIFICATE.object("api", within("openshift-config", wish.clone())))?;
    kubectl.apply(&CERTIFICATE.object("rival", within("default", wish.clone())))?;
    let asked = setup.refuses(ORDER, "again with --yes")?.stderr;
    for words in [
        r#"+ spec.account.issuer.name: "api""#,
        r#"- spec.acme.solvers[0].http01.ingress.ingressClassName: "openshift-default""#,
        "Certificate default/rival orders one of our hosts from another Issuer",
    ] {
        assert!(asked.contains(words), "{asked}");
    }

    // A CRD that lacks a field drops it, and reports success.
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/account";
    let schema = kubectl.get(CRD)?.pointer(path).cloned();
    let probe = format!(
        "patch {OBJECT} --dry-run=server --type merge -o json -p {}",
        json!({"spec": {"account": {"thumbprint": "a".repeat(43)}}})
    );
    let wait_until_known = |is_known| {
        wait_for("the schema", || {
            ensure!(
                kubectl.run(&probe)?.contains("thumbprint") == is_known,
                "it is still the old one"
            );
            Ok(())
        })
    };
    kubectl.patch(CRD, &json!([{"op": "remove", "path": path}]))?;
    wait_until_known(false)?;
    setup.refuses(&format!("{ORDER} --yes"), "drops spec.account.issuer.name")?;
    kubectl.patch(CRD, &json!([{"op": "add", "path": path, "value": schema}]))?;
    wait_until_known(true)?;

    // What a dry run prints is all that a real run would write.
    let yaml = setup.read_only(&format!("{ORDER} --dry-run"))?.success("would be changed")?.stdout;
    kubectl.feed("apply -f -", &yaml)?;
    setup.read_only(&format!("{ORDER} --timeout 0"))?.success("")?;
    setup
        .read_only(&format!("{ORDER} --dry-run"))?
        .success("Issuer openshift-config/api is in place")?;
    let issuer = kubectl.get("issuer/api -n openshift-config")?;
    for kept in ["email", "privateKeySecretRef"] {
        assert_eq!(issuer["spec"]["acme"][kept], acme[kept]);
    }
    assert_eq!(kubectl.get("certificate/api -n openshift-config")?["spec"], wish);
    assert_eq!(kubectl.get(OBJECT)?["spec"]["logLevel"], "Debug");

    // Going back to forwarding removes a field, which `kubectl apply` must do too.
    let forward = format!("{ORDER} --forward");
    let planned = setup.read_only(&format!("{forward} --dry-run"))?;
    kubectl.feed("apply -f -", &planned.success("solver would be created")?.stdout)?;
    setup.read_only(&format!("{forward} --timeout 0"))?.success("")?;
    assert!(kubectl.get(OBJECT)?["spec"]["account"].is_null());
    setup.read_only(&format!("{ORDER} --dry-run"))?.success("solver would be deleted").map(drop)
}
