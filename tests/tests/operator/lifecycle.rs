//! The operator as a process: its start, its lease, and an API server that fails it.

use anyhow::{Result, ensure};
use proxy_lab::{
    Daemon,
    cluster::{CLUSTER_TIMEOUT, ControlPlane, DAEMON_SET, Operator, fixtures, forward_proxy},
    lan::{API_VIPS, INGRESS_VIPS},
    wait::wait_within,
};
use serde_json::json;

use crate::Lab;

fn wait_for_metric(operator: &Operator, series: &str, is_right: fn(u64) -> bool) -> Result<()> {
    wait_within(CLUSTER_TIMEOUT, series, || {
        ensure!(is_right(operator.metric(series)?), "{}", operator.daemon.log());
        Ok(())
    })
}

#[test]
fn it_waits_for_its_kinds_and_hands_over_at_sigterm() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    kubectl.run("delete crd http01proxies.http01-proxy.io")?;
    let mut first = lab.operator("")?;
    first.daemon.wait_for_log("no kind HTTP01Proxy")?;
    first.daemon.wait_for_log("no kind Infrastructure")?;
    first.get("/readyz")?;

    kubectl.install("")?;
    kubectl.apply(&fixtures::object(json!({})))?;
    lab.degraded("MissingVIPs", "no Infrastructure")?;
    kubectl.define(&[fixtures::INFRASTRUCTURE])?;
    kubectl.apply(&fixtures::bare_metal(&API_VIPS, &INGRESS_VIPS))?;
    lab.wait_for_arguments(&["--log-level=info"])?;

    let elsewhere = lab.site.lan.host("standby", 41)?;
    let second = Operator::start(&elsewhere, &lab.control_plane, "--log-format json", &[])?;
    second.daemon.wait_until(|| second.get("/readyz"))?;
    assert_eq!((first.metric("leader")?, second.metric("leader")?), (1, 0));
    assert_eq!(second.metric("reconciles_total{result=\"success\"}")?, 0);

    assert!(first.daemon.stop()?.success());
    // This waits for half of the lease's duration, so it passes only if the lease was released.
    second.daemon.wait_for_log(r#""message":"leading""#)?;
    kubectl.set(json!({"logLevel": "Warn"}))?;
    lab.wait_for_arguments(&["--log-level=warn"]).map(drop)
}

#[test]
fn api_errors_remove_nothing_and_hide_nothing() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    kubectl.define(&[fixtures::INFRASTRUCTURE])?;
    kubectl.apply(&fixtures::bare_metal(&API_VIPS, &INGRESS_VIPS))?;
    kubectl.apply(&fixtures::object(json!({})))?;
    let operator = lab.operator("")?;
    kubectl.wait_for("Progressing", "True", "RollingOut")?;
    let running = kubectl.get(DAEMON_SET)?;

    // First it may neither write its status nor read the platform; then only the latter.
    let (role, cluster_role) = ("role http01-proxy-operator", "clusterrole http01-proxy-operator");
    let (rules, cluster_rules) =
        (kubectl.get(role)?["rules"].take(), kubectl.get(cluster_role)?["rules"].take());
    kubectl.patch(role, &json!([{"op": "remove", "path": "/rules/1"}]))?;
    kubectl.patch(cluster_role, &json!({"rules": []}))?;
    kubectl.set(json!({"logLevel": "Warn"}))?;
    operator.daemon.wait_for_log("cannot patch HTTP01Proxy/default")?;
    operator.daemon.wait_for_log("cannot list Infrastructure/cluster")?;
    operator.daemon.wait_for_log("retry_in=2s")?;
    assert!(operator.metric("reconciles_total{result=\"error\"}")? >= 4);
    kubectl.patch(role, &json!({"rules": rules}))?;
    lab.degraded("APIError", "cannot list Infrastructure/cluster")?;
    assert_eq!(kubectl.get(DAEMON_SET)?, running);

    kubectl.patch(cluster_role, &json!({"rules": cluster_rules}))?;
    lab.wait_for_arguments(&["--log-level=warn"]).map(drop)
}

#[test]
fn silent_connections_are_reopened_and_a_cut_off_leader_steps_down() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    kubectl.apply(&fixtures::explicit_object())?;
    let operator = lab.operator("")?;
    kubectl.report_agents_ready()?;
    kubectl.wait_for("Progressing", "False", "AsExpected")?;
    let drop_from_operator = |selector: &str| {
        let rule = format!("ip saddr 192.0.2.40 {selector} drop");
        let chain = format!("chain input {{ type filter hook input priority 0; {rule}; }}");
        lab.control_plane.host.feed("nft -f -", &format!("table ip cut {{\n{chain}\n}}"))
    };

    // As after a failover: open connections vanish without a reset, and new ones work.
    let sockets = lab.host.run("ss -Htn state established dport = :443")?;
    let ports = sockets.lines().filter_map(|it| it.split_whitespace().nth(2)?.rsplit(':').next());
    let ports = ports.collect::<Vec<_>>().join(",");
    drop_from_operator(&format!("tcp sport {{ {ports} }}"))?;
    lab.host.feed(
        "nft -f -",
        &format!("table ip cut {{\nchain input {{ type filter hook input priority 0; tcp dport {{ {ports} }} drop; }}\n}}"),
    )?;
    kubectl.set(json!({"logLevel": "Warn"}))?;
    operator.daemon.wait_for_log("reopening the watch of HTTP01Proxy/default")?;
    lab.wait_for_arguments(&["--log-level=warn"])?;

    drop_from_operator("")?;
    wait_for_metric(&operator, "leader", |leader| leader == 0)?;
    assert!(operator.get("/readyz").is_err());
    operator.get("/healthz")?;
    lab.control_plane.host.run("nft delete table ip cut")?;
    kubectl.set(json!({"logLevel": "Error"}))?;
    lab.wait_for_arguments(&["--log-level=error"]).map(drop)
}

#[test]
fn its_own_calls_obey_proxy_variables_in_either_case() -> Result<()> {
    let lab = Lab::new()?;
    let proxy = forward_proxy::start(&lab.site.client, "s3cret", &[])?;
    let tunnels = |proxy: &Daemon| proxy.log().matches("CONNECT 192.0.2.10:443").count();
    let (url, api) = ("http://user:s3cret@192.0.2.50:3128", ControlPlane::ADDRESS.to_string());
    for (variables, is_proxied) in [
        (&[("HTTPS_PROXY", url), ("no_proxy", "192.0.2.0/24")][..], false),
        (&[("https_proxy", url), ("NO_PROXY", &api)], false),
        (&[("HTTPS_PROXY", url), ("NO_PROXY", "*")], false),
        (&[("HTTPS_PROXY", url)], true),
        (&[("https_proxy", url)], true),
    ] {
        let before = tunnels(&proxy);
        let mut operator =
            Operator::start(&lab.host, &lab.control_plane, "--log-level trace", variables)?;
        wait_for_metric(&operator, "reconciles_total{result=\"success\"}", |passes| passes > 0)?;
        assert_eq!(tunnels(&proxy) > before, is_proxied, "{variables:?}");
        operator.daemon.stop()?;
        assert!(!operator.daemon.log().contains("s3cret"));
    }
    Ok(())
}
