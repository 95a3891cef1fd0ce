//! A real Prometheus, given the chart's Services and its rules.

use std::{collections::BTreeSet, fs, net::Ipv4Addr};

use anyhow::{Context, Result, ensure};
use proxy_lab::{
    Daemon,
    cluster::{CLUSTER_TIMEOUT, Cluster, Kubectl, NAMESPACE, fixtures},
    http,
    lan::API_VIPS,
    wait::wait_within,
    wait_for,
};
use serde_json::{Value, json};

use crate::EAGER;

/// The job that the Prometheus Operator would make of a ServiceMonitor.
fn job(kubectl: &Kubectl, monitor: &Value) -> Result<Value> {
    let labels = monitor["spec"]["selector"]["matchLabels"].as_object().context("no selector")?;
    let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let slices =
        kubectl.list(&format!("endpointslices -l {}", labels.join(",").replace('"', "")))?;
    let slice = slices.first().context("the monitor selects no Service")?;
    ensure!(slice["ports"][0]["name"] == monitor["spec"]["endpoints"][0]["port"], "{slice}");
    let endpoints = slice["endpoints"].as_array().context("no endpoints")?.iter();
    let addresses = endpoints.filter_map(|endpoint| endpoint["addresses"][0].as_str());
    let targets = addresses.map(|address| format!("{address}:{}", slice["ports"][0]["port"]));
    let group = json!({"targets": Value::from_iter(targets), "labels": {"namespace": NAMESPACE}});
    Ok(json!({"job_name": monitor["metadata"]["name"], "static_configs": [group]}))
}

#[test]
fn prometheus_scrapes_both_binaries_and_its_alerts_see_a_fault() -> Result<()> {
    let values = "--set monitoring.monitors=true,monitoring.rules=true";
    let cluster = Cluster::start(&format!("{EAGER} {values}"))?;
    let (kubectl, host) = (&cluster.kubectl, &cluster.router);
    // Plain Kubernetes, which the other tests leave out.
    kubectl.run("delete crd infrastructures.config.openshift.io proxies.config.openshift.io")?;
    cluster.control_plane.serve_behind(&cluster.nodes[0].host, 6443)?;
    let mut object = fixtures::explicit_object();
    object["spec"]["allowedAccounts"] = [proxy_lab::solver::THUMBPRINT].into();
    kubectl.apply(&object)?;
    kubectl.wait_for("Ready", "True", "ChallengePasses")?;

    let rules = kubectl.get("prometheusrule/http01-proxy-operator")?["spec"].take();
    let jobs = wait_for("the Services' endpoints", || {
        let monitors = kubectl.list("servicemonitors")?;
        let jobs = monitors.iter().map(|it| job(kubectl, it)).collect::<Result<Vec<_>>>()?;
        let counts = jobs.iter().flat_map(|job| job["static_configs"][0]["targets"].as_array());
        ensure!(counts.map(Vec::len).eq([3, 1]), "{jobs:?}");
        Ok(jobs)
    })?;

    let file = |name| cluster.control_plane.path(name);
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [file("rules.json")],
        "scrape_configs": jobs,
    });
    fs::write(file("rules.json"), rules.to_string())?;
    fs::write(file("prometheus.json"), config.to_string())?;
    let mut command = host.command("prometheus");
    command.arg("--config.file").arg(file("prometheus.json"));
    let prometheus =
        Daemon::start("prometheus", command.arg("--storage.tsdb.path").arg(file("tsdb")))?;
    let wait_for_series = |query: &str, is_right: &dyn Fn(usize) -> bool| {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let request = format!("GET /api/v1/query?query={encoded} HTTP/1.0\r\n\r\n");
        wait_within(CLUSTER_TIMEOUT, query, || {
            let reply = http::send(host, (Ipv4Addr::LOCALHOST, 9090), &request)?;
            let series = serde_json::from_str::<Value>(&reply.body)?["data"]["result"].take();
            ensure!(series.as_array().is_some_and(|series| is_right(series.len())), "{series}");
            Ok(())
        })
        .with_context(|| prometheus.log())
    };

    wait_for_series("up == 1", &|count| count == 4)?;
    let text = rules.to_string();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let named: BTreeSet<_> = words.filter(|word| word.starts_with("http01_proxy_")).collect();
    assert!(named.len() >= 4, "{named:?}");
    for metric in named {
        wait_for_series(metric, &|count| count > 0)?;
    }
    wait_for_series("ALERTS", &|count| count == 0)?;
    let on_the_vip = http::send(host, (API_VIPS[0], 9780), &http::request("lab", "/metrics"));
    assert!(format!("{:#}", on_the_vip.unwrap_err()).contains("refused"));

    cluster.nodes[0].host.release(API_VIPS[0])?;
    for alert in ["HTTP01ProxyVIPNotHeld", "HTTP01ProxyPathFailing"] {
        let pending = format!(r#"ALERTS{{alertname="{alert}",vip="{}"}}"#, API_VIPS[0]);
        wait_for_series(&pending, &|count| count == 1)?;
    }
    Ok(())
}
