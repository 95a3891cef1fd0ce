//! Account mode's rights and its memory, where no agent runs.

use anyhow::Result;
use proxy_lab::{
    cluster::{
        OBJECT,
        cert_manager::{CERTIFICATE, ISSUER},
        fixtures::{self, CHALLENGE},
    },
    lan::API_NAME,
};
use serde_json::json;

use crate::{Lab, OWNED};

#[test]
fn it_says_what_it_lacks_recovers_by_itself_and_remembers_across_a_restart() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    let mut operator = lab.operator("")?;
    let account = json!({"issuer": {"namespace": "default", "name": "api"}});
    kubectl.apply(&fixtures::object(
        json!({"apiVIPs": ["192.0.2.100"], "hosts": [API_NAME], "account": account}),
    ))?;
    lab.degraded("CertManagerMissing", "challenges.acme.cert-manager.io")?;
    lab.wait_for_arguments(&["--account=pending"])?;
    assert_eq!(kubectl.get(OWNED[3])?["spec"]["egress"], json!(null));

    kubectl.define(&[CHALLENGE, CERTIFICATE, ISSUER])?;
    let thumbprint = format!("-{}", "a".repeat(42));
    let challenge = fixtures::challenge("default", "first", &thumbprint);
    kubectl.apply(&challenge)?;
    let message = kubectl.wait_for("Degraded", "True", "ChallengesForbidden")?;
    for fix in message.split('`').filter_map(|it| it.strip_prefix("kubectl ")) {
        kubectl.run(fix)?;
    }
    let argument = format!("--account={thumbprint}");
    lab.wait_for_arguments(&[&argument])?;
    kubectl.wait_for("Degraded", "False", "AsExpected")?;

    operator.daemon.stop()?;
    kubectl.feed("delete -f -", &challenge.to_string())?;
    let _operator = lab.operator("")?;
    kubectl.set(json!({"logLevel": "Warn"}))?;
    lab.wait_for_arguments(&[&argument, "--log-level=warn"])?;
    assert_eq!(kubectl.get(OBJECT)?["status"]["account"]["thumbprint"], thumbprint);

    kubectl.set(json!({"account": {"issuer": {"name": "another"}}}))?;
    lab.wait_for_arguments(&["--account=pending"])?;
    kubectl.set(json!({"account": {"issuer": null, "thumbprint": thumbprint}}))?;
    lab.wait_for_arguments(&[&argument])?;
    let calls = lab.control_plane.audit()?;
    assert!(!calls.iter().any(|call| call.ends_with("secrets")), "{calls:?}");
    Ok(())
}
