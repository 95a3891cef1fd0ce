//! What an earlier release's own `order` and `serve` wrote, in account mode, is taken over.

use anyhow::{Context, Result};
use proxy_lab::{
    binary,
    cluster::{Journey, OBJECT, image},
    lan::API_VIPS,
    load::answers_during,
};
use serde_json::{Value, json};

use crate::{EARLIER_OBJECT, UPGRADE, running, start_earlier};

#[test]
fn todays_commands_need_no_new_certificate_and_no_restart() -> Result<()> {
    let (earlier, cluster) = start_earlier()?;
    let mut journey = Journey::around(cluster)?;
    let kubectl = journey.cluster.kubectl.clone();
    let order = format!("order --server {} --ca-bundle pebble.pem", journey.ca.directory);
    let serve = "serve --update-kubeconfig --roots root.pem";
    journey.administrator.program = earlier.operator();
    journey.run(&order)?.success("valid until")?;
    journey.run(&format!("{serve} --yes"))?.success("The API serves")?;
    let before = unchanging(&journey, EARLIER_OBJECT)?;

    journey.administrator.program = binary("proxy-operator")?;
    let client = journey.cluster.client.clone();
    let thumbprint = before["account"].as_str().context("no account was learnt")?.to_owned();
    let passed = answers_during(&client, &API_VIPS[..1], &thumbprint, || {
        kubectl.install(UPGRADE)?;
        journey.run("migrate --yes")?.success("")?;
        runs(&journey, &image::name())
    })?;
    println!("{passed} challenges passed, and none failed.");
    kubectl.wait_for("RenewalHealthy", "True", "RenewalScheduled")?;
    kubectl.wait_for("CertificateServed", "True", "ServedEverywhere")?;
    // Neither is given --yes, so a question would fail it.
    journey.run(&order)?.success("valid until")?;
    journey.run(serve)?.success("The API serves")?;
    assert_eq!(unchanging(&journey, OBJECT)?, before);
    println!("Migrated, with the same certificate and no restart.");

    journey.renew()?;
    println!("Renewed.");
    Ok(())
}

fn runs(journey: &Journey, image: &str) -> Result<()> {
    running(&journey.cluster, "operator", 1, image)?;
    running(&journey.cluster, "agent", 3, image)?;
    journey.cluster.kubectl.wait_for("Ready", "True", "ChallengePasses")?;
    journey.cluster.kubectl.wait_for("Degraded", "False", "AsExpected").map(drop)
}

fn unchanging(journey: &Journey, object: &str) -> Result<Value> {
    let kubectl = &journey.cluster.kubectl;
    let metrics = kubectl.run("get --raw /metrics")?;
    let started = metrics.lines().find(|line| line.starts_with("process_start_time_seconds"));
    Ok(json!({
        "served": journey.administrator.served()?,
        "API server": started.expect("the API server says when it started"),
        "named certificates": kubectl.get("apiserver/cluster")?["metadata"]["generation"],
        "account": kubectl.get(object)?["status"]["account"]["thumbprint"],
    }))
}
