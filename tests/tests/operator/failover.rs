//! Failures that give no sign: a leader that is killed, and a relay that stops forwarding.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use proxy_lab::{
    Daemon,
    cluster::{CLUSTER_TIMEOUT, ControlPlane, DAEMON_SET, Operator, fixtures},
    wait::wait_within,
    wait_for,
};
use rustix::process::Signal;
use serde_json::json;

use crate::Lab;

#[test]
fn a_standby_takes_over_from_a_killed_leader_once_its_lease_has_expired() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    let leader = lab.operator("")?;
    kubectl.apply(&fixtures::explicit_object())?;
    lab.wait_for_arguments(&["--log-level=info"])?;
    let standby = Operator::start(&lab.site.lan.host("standby", 41)?, &lab.control_plane, "", &[])?;
    standby.daemon.wait_until(|| standby.get("/readyz"))?;

    leader.daemon.signal(Signal::KILL)?;
    let lease = || kubectl.get("lease/http01-proxy-operator").map(|mut it| it["spec"].take());
    assert_eq!(lease()?["leaseDurationSeconds"], 60);
    // A shorter lease spares the test that minute.
    let now = format!("{:.6}", Timestamp::now());
    let shorter = json!({"spec": {"leaseDurationSeconds": 10, "renewTime": now}});
    kubectl.patch("lease/http01-proxy-operator", &shorter)?;
    let old = lease()?;
    kubectl.set(json!({"logLevel": "Warn"}))?;
    wait_within(CLUSTER_TIMEOUT, "the standby to lead", || {
        ensure!(standby.metric("leader")? == 1);
        Ok(())
    })?;
    lab.wait_for_arguments(&["--log-level=warn"])?;
    let seconds = |time: &serde_json::Value| -> Result<u64> {
        let time = time.as_str().unwrap_or_default();
        Ok(lab.host.run(&format!("date --date {time} +%s"))?.trim().parse()?)
    };
    let waited = seconds(&lease()?["acquireTime"])? - seconds(&old["renewTime"])?;
    assert!(waited >= 10, "it took over {waited} s after the last renewal");
    Ok(())
}

#[test]
fn a_relay_that_acknowledges_but_stops_forwarding_is_left_in_the_stated_time() -> Result<()> {
    let lab = Lab::new()?;
    let (kubectl, relay_host) = (&lab.kubectl, &lab.site.client);
    let start_relay = |port: u16| -> Result<Daemon> {
        let path = lab.control_plane.path(&format!("relay-{port}.cfg"));
        let server = format!("server api {}:443", ControlPlane::ADDRESS);
        std::fs::write(
            &path,
            format!("listen api\nmode tcp\nmaxconn 100\nbind :{port}\n{server}\n"),
        )?;
        let relay =
            Daemon::start("haproxy", relay_host.command("haproxy").arg("-db").arg("-f").arg(path))?;
        relay.wait_until(|| relay_host.listens_on(port))?;
        // Connections that exist keep their translation, and new ones go to this relay.
        let rule =
            format!("ip daddr {} tcp dport 443 dnat to 192.0.2.50:{port}", ControlPlane::ADDRESS);
        let chain = format!("chain output {{ type nat hook output priority -100; {rule}; }}");
        lab.host.feed("nft -f -", &format!("flush ruleset\ntable ip relay {{\n{chain}\n}}"))?;
        Ok(relay)
    };
    let first = start_relay(6443)?;
    let operator = lab.operator("")?;
    kubectl.apply(&fixtures::explicit_object())?;
    kubectl.report_agents_ready()?;
    kubectl.wait_for("Ready", "False", "NothingListens")?;
    wait_for("the operator to rest", || {
        let before = operator.metric("reconciles_total{result=\"success\"}")?;
        let lease = kubectl.get("lease/http01-proxy-operator")?;
        kubectl.wait_until("lease/http01-proxy-operator", |now| *now != lease)?;
        ensure!(operator.metric("reconciles_total{result=\"success\"}")? == before);
        Ok(())
    })?;

    // A stopped process forwards nothing, while its kernel acknowledges everything.
    let _second = start_relay(6444)?;
    first.signal(Signal::STOP)?;
    kubectl.run(&format!("delete {DAEMON_SET}"))?;
    wait_within(Duration::from_secs(60), "the DaemonSet's return", || kubectl.get(DAEMON_SET))
        .map(drop)
}
