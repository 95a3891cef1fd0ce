//! The conditions that watch the outcome of a renewal, as opposed to its path.

use anyhow::Result;
use proxy_lab::{
    Agent,
    cluster::{OBJECT, fixtures},
    ingress::Ingress,
    lan::{API_NAME, INGRESS_VIPS},
};
use serde_json::json;

use crate::Lab;

#[test]
fn the_condition_follows_the_certificate_that_a_real_api_server_serves() -> Result<()> {
    let lab = Lab::new()?;
    let (kubectl, api) = (&lab.kubectl, &lab.control_plane);
    let mut agent = Agent::start(&lab.site.node, "")?;
    let _ingress = Ingress::start(&lab.site.router, &INGRESS_VIPS)?;
    kubectl.apply(&fixtures::explicit_object())?;
    let operator = lab.operator("--path-check-interval 1")?;
    kubectl.report_agents_ready()?;
    let expiry = || operator.metric(&format!(r#"certificate_expiry_seconds{{host="{API_NAME}"}}"#));

    let message = kubectl.wait_for("CertificateCurrent", "Unknown", "HandshakeFailed")?;
    assert!(message.contains("port 6443 of 192.0.2.100") && expiry()? == 0, "{message}");
    kubectl.wait_for("Ready", "True", "ChallengePasses")?;
    kubectl.wait_for("Degraded", "False", "AsExpected")?;

    api.serve_behind(&lab.site.node, 8443)?;
    kubectl.set(json!({"apiPort": 8443}))?;
    let message = kubectl.wait_for("CertificateCurrent", "True", "CertificateValid")?;
    assert!(message.contains("from CN=ca, is valid until"), "{message}");
    let far = expiry()?;

    api.serve_certificate("-85days", "5days")?;
    kubectl.wait_for("CertificateCurrent", "False", "RenewalOverdue")?;
    lab.degraded("RenewalOverdue", "certificate renew")?;
    kubectl.wait_for("Ready", "True", "ChallengePasses")?;
    assert_eq!((far - expiry()? + 3600) / 86400, 85);
    let table = kubectl.run(&format!("get {OBJECT}"))?;
    let words = Vec::from_iter(table.lines().map(|line| line.split_whitespace().nth(2)));
    assert_eq!(words, [Some("CERTIFICATE"), Some("False")], "{table}");

    api.serve_certificate("-1day", "90days")?;
    kubectl.wait_for("CertificateCurrent", "True", "CertificateValid")?;
    kubectl.wait_for("Degraded", "False", "AsExpected")?;

    // This one falls overdue in five seconds, with nothing else changing.
    api.serve_certificate("-3995seconds", "1005seconds")?;
    kubectl.wait_for("CertificateCurrent", "False", "RenewalOverdue")?;

    // A failed Challenge explains an overdue certificate, so it is what Degraded reports.
    kubectl.define(&[fixtures::CHALLENGE])?;
    kubectl.run("create role challenges --verb list,watch --resource challenges")?;
    kubectl.run("create rolebinding challenges --role challenges --serviceaccount cert-manager-operator:http01-proxy-operator")?;
    agent.daemon.stop()?;
    let _agent = Agent::start(&lab.site.node, "--account pending")?;
    kubectl.set(
        json!({"account": {"issuer": {"namespace": "cert-manager-operator", "name": "api"}}}),
    )?;
    lab.wait_for_arguments(&["--account=pending"])?;
    kubectl.report_agents_ready()?;
    let failed = json!({
        "spec": {"dnsName": API_NAME, "issuerRef": {"name": "api"}},
        "status": {"state": "invalid", "reason": "CAA record forbids it"},
    });
    kubectl.apply(&fixtures::CHALLENGE.object("failed", failed))?;
    lab.degraded(
        "ChallengeFailed",
        "is invalid: CAA record forbids it. cert-manager waits 1 to 32",
    )?;

    // The CA may reuse an authorization, so a new certificate can be the only sign of success.
    api.serve_certificate("1second", "90days")?;
    kubectl.wait_for("CertificateCurrent", "True", "CertificateValid")?;
    kubectl.wait_for("Degraded", "False", "AsExpected").map(drop)
}
