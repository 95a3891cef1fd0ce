//! Agents are replaced, or fail to be, while challenges keep coming.

use anyhow::{Result, ensure};
use proxy_lab::{
    cluster::{CLUSTER_TIMEOUT, Cluster, DAEMON_SET, image},
    ingress::SOLVER_ADDRESS,
    lan::API_VIPS,
    load::challenges_during,
    solver::Server,
    wait::wait_within,
    wait_for,
};
use serde_json::{Value, json};

use crate::containers;

#[test]
fn neither_a_rollout_nor_an_image_that_cannot_start_loses_a_challenge() -> Result<()> {
    let cluster = Cluster::with_proxy("")?;
    let kubectl = &cluster.kubectl;
    let _solver = Server::solver(&cluster.router, SOLVER_ADDRESS)?;
    let roll = |change: &dyn Fn() -> Result<()>| -> Result<()> {
        let before = containers(&cluster)?;
        change()?;
        wait_within(CLUSTER_TIMEOUT, "new agents", || {
            ensure!(containers(&cluster)?.iter().all(|id| !before.contains(id)), "old ones remain");
            Ok(())
        })?;
        kubectl.wait_for("Progressing", "False", "AsExpected").map(drop)
    };
    let give_agents = |image: &str| {
        let variable = format!("RELATED_IMAGE_CERT_MANAGER_HTTP01PROXY={image}");
        kubectl.run(&format!("set env deployment/http01-proxy-operator {variable}"))
    };
    // A new agent gets the XDP hook once the old one has gone.
    let guard_is_as_asked = || {
        wait_for("the flood guard", || {
            let status =
                kubectl.run(&format!("exec {DAEMON_SET} -- proxy-agent status --output json"))?;
            let status: Value = serde_json::from_str(&status)?;
            let has_xdp = status["hooks"]["xdp"][0]["attached"] == true;
            ensure!(has_xdp && status["flood_guard"]["source_burst"] == 300, "{status}");
            Ok(())
        })
    };

    let passed = challenges_during(&cluster.client, &API_VIPS[..1], || {
        let guard = json!({"sourceBurst": 300, "xdpInterfaces": ["eth0"]});
        roll(&|| kubectl.set(json!({"floodGuard": guard})))?;
        guard_is_as_asked()?;

        let working = containers(&cluster)?;
        give_agents(image::PAUSE)?;
        let message = kubectl.wait_for("Degraded", "True", "AgentsCrashing")?;
        assert!(message.contains("proxy-agent"), "{message}");
        kubectl.wait_for("Ready", "True", "ChallengePasses")?;
        give_agents(&image::name())?;
        kubectl.wait_for("Degraded", "False", "AsExpected")?;
        assert_eq!(containers(&cluster)?, working);

        // An upgrade of the chart, to the profile that differs most from the default.
        roll(&|| kubectl.install("--set agent.securityProfile=privileged").map(drop))?;
        assert!(kubectl.get(DAEMON_SET)?.to_string().contains(r#""privileged":true"#));
        guard_is_as_asked()
    })?;
    println!("{passed} challenges passed");
    assert!(passed > 100);

    // Once true, Ready stayed so.
    let events = kubectl.list("events.events.k8s.io --sort-by .eventTime")?;
    let ready = events.iter().filter(|event| event["action"] == "Ready");
    let since_ready = ready.skip_while(|event| event["reason"] != "ChallengePasses");
    assert_eq!(since_ready.count(), 1, "Ready flapped: {}", kubectl.run("get events")?);
    Ok(())
}
