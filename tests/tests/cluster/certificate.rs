//! `proxy-operator certificate`, from the installed chart to a trusted API and back.

use anyhow::Result;
use proxy_lab::cluster::Journey;

#[test]
fn order_serve_renew_and_withdraw_never_lock_the_kubeconfig_out() -> Result<()> {
    let mut journey = Journey::start()?;
    let kubectl = journey.cluster.kubectl.clone();
    let own = journey.administrator.served()?;

    let order = format!("order --server {} --ca-bundle pebble.pem", journey.ca.directory);
    let ordered = journey.run(&order)?.success("is from CN=Pebble Intermediate CA")?;
    let account =
        kubectl.run("get issuer/api -n openshift-config -o jsonpath={.status.acme.uri}")?;
    assert!(account.starts_with("https://"));
    assert_eq!(
        ordered.stdout,
        format!(
            "api.cluster.example. CAA 0 issue \"CA_DOMAIN; accounturi={account}; validationmethods=http-01\"\n"
        )
    );
    assert_eq!(journey.administrator.served()?, own);

    journey.run("serve --update-kubeconfig --roots root.pem --yes")?.success("The API serves")?;
    assert!(journey.administrator.served()?.contains("Pebble"));
    journey.renew()?;
    assert!(journey.administrator.served()?.contains("Pebble"));

    kubectl.wait_for("RenewalHealthy", "True", "RenewalScheduled")?;
    journey.run("withdraw --purge --yes")?.success("api-certificate stays")?;
    journey.cluster.wait_for_pods("agent", 0)?;
    assert_eq!(journey.administrator.served()?, own);
    let left =
        kubectl.run("get issuers,certificates,secrets,routes -n openshift-config -o name")?;
    assert_eq!(Vec::from_iter(left.lines()), ["secret/api-acme-account", "secret/api-certificate"]);
    kubectl.expect_no_warning()
}
