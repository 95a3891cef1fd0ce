//! `Proxy/cluster`, with a real forward proxy that needs a password.

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{Cluster, Workstation, fixtures, forward_proxy},
    http,
    lan::{API_NAME, API_VIPS},
    wait_for,
};

use crate::containers;

/// Every password here contains it.
const SECRET: &str = "s3cret";
/// How "user:s3cret" begins in an Authorization header.
const ENCODED: &str = "dXNlcjpzM2Ny";

#[test]
fn each_change_takes_effect_restarts_no_agent_and_shows_no_password() -> Result<()> {
    let cluster = Cluster::with_proxy("--set operator.logLevel=trace")?;
    let kubectl = &cluster.kubectl;
    let agents = containers(&cluster)?;
    let gateway = cluster.lan.host("gateway", 50)?;
    cluster.route_pods_from(&gateway)?;
    let proxy = forward_proxy::start(&gateway, SECRET, &API_VIPS[..1])?;
    let workstation = Workstation::new(&cluster.client, &cluster.control_plane, &API_VIPS[..1]);
    let operator = cluster.wait_for_pods("operator", 1)?[0]["status"]["podIP"].clone();
    let operator: std::net::IpAddr = serde_json::from_value(operator)?;

    let mut output = String::new();
    let mut expect = |status: &str, reason: &str, words: &str| -> Result<()> {
        wait_for(words, || {
            let message = kubectl.wait_for("ClusterProxyVerified", status, reason)?;
            ensure!(message.contains(words), "{message}");
            Ok(())
        })?;
        kubectl.wait_for("Ready", "True", "ChallengePasses")?;
        let (succeeded, report) = workstation.check("")?;
        assert!(report.contains(words) && succeeded == (status == "True"), "{report}");
        output += &report;
        output += &kubectl.run("get http01proxies,daemonsets,pods,events -o json")?;
        let metrics = http::request("lab", "/metrics");
        output += &http::send(&gateway, (operator, 8085), &metrics)?.body;
        Ok(())
    };
    let set = |url: &str, no_proxy: &str| kubectl.apply(&fixtures::cluster_proxy(url, no_proxy));
    let working = format!("http://user:{SECRET}@192.0.2.50:3128");
    let wrong = format!("http://user:{SECRET}-old@192.0.2.50:3128");
    // What OpenShift adds by itself.
    let automatic = ".cluster.local,.svc,api-int.cluster.example,192.0.2.0/24";

    expect("True", "NoClusterProxy", "No HTTP proxy")?;
    set(&working, automatic)?;
    expect("True", "ChallengePasses", "passes through the cluster-wide proxy")?;
    assert!(proxy.log().contains(&format!("GET http://{API_NAME}/.well-known/acme-challenge/")));

    set(&wrong, automatic)?;
    expect("False", "ClusterProxyBlocks", &format!("Add {API_NAME} to spec.noProxy"))?;
    set(&wrong, &format!("{automatic},{API_NAME}"))?;
    expect("True", "ClusterProxyBypassed", "noProxy covers")?;
    set(&working.replace("3128", "3129"), automatic)?;
    expect("False", "ClusterProxyBlocks", "cannot connect")?;
    set("", "")?;
    expect("True", "NoClusterProxy", "No HTTP proxy")?;
    set(&working.replace("http:", "socks5:"), automatic)?;
    expect("False", "ClusterProxyBlocks", "not an http:// URL")?;
    kubectl.run("delete proxies.config.openshift.io cluster")?;
    expect("True", "NoClusterProxy", "No HTTP proxy")?;

    assert_eq!(containers(&cluster)?, agents);
    output += &kubectl.run("logs --tail -1 -l app.kubernetes.io/part-of=http01-proxy")?;
    assert!(output.contains(" INFO ClusterProxyVerified=False"), "the operator's log is missing");
    assert!(!output.contains(SECRET) && !output.contains(ENCODED), "{output}");
    Ok(())
}
