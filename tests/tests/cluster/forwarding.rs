//! The smallest object forwards for the administrator's own Issuer, and for nobody else.

use anyhow::Result;
use proxy_lab::{
    acme::Ca,
    cluster::{
        Cluster, DAEMON_SET, OBJECT,
        cert_manager::{CertManager, ISSUER},
        fixtures,
    },
    lan::{API_VIPS, addresses},
};
use serde_json::json;

use crate::EAGER;

const HOME: &str = "openshift-config";

#[test]
fn an_issuer_gets_a_certificate_a_renewal_and_one_for_a_new_key_and_teaches_nothing_else()
-> Result<()> {
    let cluster = Cluster::start(EAGER)?;
    let (kubectl, vip) = (&cluster.kubectl, API_VIPS[0]);
    let ca = Ca::start(&cluster.client, addresses(30)[0], &[vip])?;
    let mut cert_manager = CertManager::install(kubectl, &cluster.router, vip)?;
    kubectl.apply(&fixtures::object(json!({})))?;
    kubectl.wait_for("Ready", "True", "ChallengePasses")?;
    assert!(ca.order(&cluster.router).unwrap_err().to_string().contains("502"));
    let allows_only = |account: &str| {
        let argument = format!("\"--allow-account={account}\"");
        kubectl
            .wait_until(DAEMON_SET, |agents| agents["spec"].to_string().contains(&argument))
            .map(drop)
    };

    // The stand-in never tries again, so each of these fails if any validation does.
    cert_manager.request(HOME, "api", &ca, "openshift-default")?;
    let first = cert_manager.wait_until_issued(HOME, "api")?;
    cert_manager.renew(HOME, "api")?;
    assert_eq!(cert_manager.wait_until_issued(HOME, "api")?, first);
    kubectl.run(&format!("delete secret api-account -n {HOME}"))?;
    cert_manager.renew(HOME, "api")?;
    let second = cert_manager.wait_until_issued(HOME, "api")?;
    assert_ne!(second, first);
    allows_only(&second)?;

    let other = "b".repeat(43);
    kubectl.apply(&ISSUER.object("api", json!({"metadata": {"namespace": "default"}})))?;
    kubectl.apply(&fixtures::challenge("default", "tenant", &other))?;
    let mut shared = fixtures::challenge(HOME, "shared", &other);
    shared["spec"]["issuerRef"]["kind"] = "ClusterIssuer".into();
    kubectl.apply(&shared)?;
    assert!(kubectl.wait_for("Degraded", "True", "ClusterIssuerUsed")?.contains("Use an Issuer"));
    let learned = kubectl.get(OBJECT)?["status"]["learnedAccounts"].to_string();
    assert!(learned.contains(&second) && !learned.contains(&other), "{learned}");
    allows_only(&second)?;

    kubectl.run(&format!("delete issuer api -n {HOME}"))?;
    allows_only("pending")
}
