//! The status stays true when pods, the spec, the platform or the API misbehave.

use anyhow::{Result, ensure};
use proxy_lab::{
    Agent,
    cluster::{DAEMON_SET, NAMESPACE, OBJECT, Operator, Workstation, fixtures},
    ingress::Ingress,
    lan::{API_VIPS, INGRESS_VIPS},
    wait_for,
};
use serde_json::{Value, json};

use crate::Lab;

const PATH_GAUGE: &str = "http01_proxy_operator_path_verified{vip=\"192.0.2.100\"}";

/// One real agent and its ingress, under an operator that has found them working.
struct Serving {
    operator: Operator,
    ingress: Option<Ingress>,
    _agent: Agent,
    lab: Lab,
}

impl Serving {
    fn start() -> Result<Self> {
        let lab = Lab::new()?;
        let _agent = Agent::start(&lab.site.node, "")?;
        let ingress = Some(Ingress::start(&lab.site.router, &INGRESS_VIPS)?);
        lab.kubectl.define(&[fixtures::INFRASTRUCTURE])?;
        lab.kubectl.apply(&fixtures::bare_metal(&API_VIPS[..1], &INGRESS_VIPS[..1]))?;
        lab.kubectl.apply(&fixtures::object(json!({})))?;
        let operator = lab.operator("--path-check-interval 1")?;
        lab.kubectl.report_agents_ready()?;
        lab.kubectl.wait_for("Ready", "True", "ChallengePasses")?;
        Ok(Self { operator, ingress, _agent, lab })
    }

    /// Stops the ingress until the gauge falls, and starts it until the gauge rises.
    fn path_is_still_checked(&mut self) -> Result<()> {
        for value in [0, 1] {
            self.ingress = None;
            if value == 1 {
                self.ingress = Some(Ingress::start(&self.lab.site.router, &INGRESS_VIPS)?);
            }
            wait_for("the gauge", || {
                ensure!(self.operator.get("/metrics")?.contains(&format!("{PATH_GAUGE} {value}")));
                Ok(())
            })?;
        }
        Ok(())
    }

    fn check(&self) -> Workstation {
        Workstation::new(&self.lab.host, &self.lab.control_plane, &API_VIPS[..1])
    }

    /// Creates or changes an agent's pod, which started long ago and is unready since `time`.
    fn unready_pod(&self, time: &str, container: Value) -> Result<()> {
        let kubectl = &self.lab.kubectl;
        let mut pod = kubectl.get(DAEMON_SET)?["spec"]["template"].take();
        (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) =
            ("v1".into(), "Pod".into(), "agent".into());
        pod["spec"]["nodeName"] = "down".into();
        kubectl.feed("apply --server-side -f -", &pod.to_string())?;
        let since = self.lab.host.run(&format!("date -u --date {time} +%FT%TZ"))?;
        let status = json!({
            "startTime": "2020-01-01T00:00:00Z",
            "conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": since.trim()}],
            "containerStatuses": [{"name": "agent", "image": "a", "imageID": "", "ready": false, "restartCount": 1, "lastState": container}],
        });
        kubectl.patch("pod/agent --subresource status", &json!({"status": status}))
    }
}

#[test]
fn an_unready_pod_stops_no_path_check_and_is_judged_alike_by_check() -> Result<()> {
    let mut serving = Serving::start()?;
    let kubectl = serving.lab.kubectl.clone();
    serving.unready_pod("now", json!({}))?;
    let counts = json!({"status": {"numberReady": 0, "numberAvailable": 0}});
    kubectl.patch(&format!("{DAEMON_SET} --subresource status"), &counts)?;
    serving.path_is_still_checked()?;
    kubectl.wait_for("Ready", "False", "AgentsNotReady")?;
    kubectl.wait_for("Progressing", "False", "AsExpected")?;

    let clean_exit = json!({"terminated": {"exitCode": 0, "finishedAt": "2020-01-02T00:00:00Z"}});
    serving.unready_pod("-1hour", clean_exit)?;
    serving.lab.degraded("AgentsNotReady", "has been unready")?;
    serving.check().expect_failures("", &[("agents", "has been unready")])?;

    // Its node is down, so the DaemonSet no longer counts it, and it stays terminating.
    kubectl.run("delete pod agent --wait=false")?;
    kubectl.report_agents_ready()?;
    kubectl.wait_for("Degraded", "False", "AsExpected")?;
    serving.check().expect_failures("", &[])?;
    kubectl.get("pod/agent").map(drop)
}

#[test]
fn a_bad_spec_a_lost_platform_and_a_failed_read_cost_nothing_that_runs() -> Result<()> {
    let mut serving = Serving::start()?;
    let kubectl = serving.lab.kubectl.clone();
    let running = kubectl.get(DAEMON_SET)?;

    // It may not list pods for one pass, or for the few that it takes to give the right back.
    let ready = || kubectl.get(OBJECT).map(|mut it| it["status"]["conditions"][0].take());
    let (role, before) = ("role http01-proxy-operator", ready()?);
    let rules = kubectl.get(role)?["rules"].take();
    let is_about_pods = |rule: &Value| rule["resources"].to_string().contains("pods");
    let others: Vec<_> =
        rules.as_array().into_iter().flatten().filter(|it| !is_about_pods(it)).collect();
    kubectl.patch(role, &json!({"rules": others}))?;
    wait_for("the right to go", || {
        let user = format!("system:serviceaccount:{NAMESPACE}:http01-proxy-operator");
        ensure!(kubectl.run(&format!("auth can-i list pods --as {user}")).is_err());
        Ok(())
    })?;
    kubectl.run(&format!("annotate {OBJECT} look=again"))?;
    serving.operator.daemon.wait_for_log("cannot list pods")?;
    let passes = || serving.operator.metric("reconciles_total{result=\"success\"}");
    let earlier = passes()?;
    kubectl.patch(role, &json!({"rules": rules}))?;
    wait_for("a good pass", || {
        ensure!(passes()? > earlier);
        Ok(())
    })?;
    assert_eq!(ready()?, before);
    assert!(!kubectl.run("get events")?.contains("APIError"));

    kubectl.set(json!({"hosts": ["https://api.cluster.example"]}))?;
    serving.lab.degraded("InvalidSpec", "spec.hosts")?;
    serving.path_is_still_checked()?;
    serving.check().expect_failures("", &[("platform", "write \"api.cluster.example\"")])?;
    for name in ["eth\u{7}0", "ééééééééé"] {
        kubectl.set(json!({"hosts": null, "floodGuard": {"xdpInterfaces": [name]}}))?;
        serving.lab.degraded("InvalidSpec", "is not an interface's name")?;
    }
    kubectl.set(json!({"floodGuard": null}))?;

    kubectl.run("delete infrastructure cluster")?;
    serving.lab.degraded("MissingVIPs", "no Infrastructure/cluster")?;
    kubectl.apply(&fixtures::bare_metal(&API_VIPS[..1], &INGRESS_VIPS[..1]))?;
    kubectl.wait_for("Ready", "True", "ChallengePasses")?;
    assert_eq!(kubectl.get(DAEMON_SET)?, running);

    kubectl.set(json!({"apiVIPs": ["203.0.113.200"]}))?;
    serving.lab.wait_for_arguments(&["--api-vip=203.0.113.200"])?;
    kubectl.report_agents_ready()?;
    let message = kubectl.wait_for("Ready", "Unknown", "FamilyNotRoutable")?;
    assert!(message.contains("no route to 203.0.113.200"), "{message}");
    Ok(())
}
