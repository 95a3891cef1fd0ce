//! What an earlier release's own `order` and `serve` wrote, in account mode, is taken over.

use anyhow::Result;
use proxy_lab::{
    binary,
    cluster::{Journey, OBJECT, image},
};
use serde_json::{Value, json};

use crate::{UPGRADE, running, start_earlier};

#[test]
#[ignore = "needs an earlier release: run `cargo xtask upgrade REVISION`"]
fn todays_commands_need_no_new_certificate_and_no_restart() -> Result<()> {
    let (earlier, cluster) = start_earlier()?;
    let mut journey = Journey::around(cluster)?;
    let kubectl = journey.cluster.kubectl.clone();
    let order = format!("order --server {} --ca-bundle pebble.pem", journey.ca.directory);
    let serve = "serve --update-kubeconfig --roots root.pem";
    journey.administrator.program = earlier.operator();
    journey.run(&order)?.success("valid until")?;
    journey.run(&format!("{serve} --yes"))?.success("The API serves")?;
    let before = unchanging(&journey)?;

    kubectl.install(UPGRADE)?;
    runs(&journey, &image::name())?;
    journey.administrator.program = binary("proxy-operator")?;
    // Neither is given --yes, so a question would fail it.
    journey.run(&order)?.success("Certificate openshift-config/api is in place")?;
    journey.run(serve)?.success("APIServer cluster is in place")?;
    kubectl.wait_for("RenewalHealthy", "True", "RenewalScheduled")?;
    kubectl.wait_for("CertificateServed", "True", "ServedEverywhere")?;
    assert_eq!(unchanging(&journey)?, before);
    println!("Taken over, with the same certificate and no restart.");

    kubectl.helm("rollback http01-proxy")?;
    runs(&journey, &earlier.image_name())?;
    kubectl.wait_until(OBJECT, |object| object["spec"]["certificate"].is_null())?;
    assert_eq!(unchanging(&journey)?, before);
    journey.renew()?;
    println!("Rolled back, and renewed.");
    Ok(())
}

fn runs(journey: &Journey, image: &str) -> Result<()> {
    running(&journey.cluster, "operator", 1, image)?;
    running(&journey.cluster, "agent", 3, image)?;
    journey.cluster.kubectl.wait_for("Ready", "True", "ChallengePasses")?;
    journey.cluster.kubectl.wait_for("Degraded", "False", "AsExpected").map(drop)
}

fn unchanging(journey: &Journey) -> Result<Value> {
    let kubectl = &journey.cluster.kubectl;
    let metrics = kubectl.run("get --raw /metrics")?;
    let started = metrics.lines().find(|line| line.starts_with("process_start_time_seconds"));
    Ok(json!({
        "served": journey.administrator.served()?,
        "API server": started.expect("the API server says when it started"),
        "named certificates": kubectl.get("apiserver/cluster")?["metadata"]["generation"],
        "account": kubectl.get(OBJECT)?["status"]["account"]["thumbprint"],
    }))
}
