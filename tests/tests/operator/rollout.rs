//! Rollouts under Kubernetes' own DaemonSet controller. The test plays kubelet, to choose the timing.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use proxy_lab::{cluster::fixtures, wait_for};
use serde_json::json;

use crate::Lab;

#[test]
fn a_rollout_ends_however_soon_one_agent_is_ready_after_another() -> Result<()> {
    let lab = Lab::new()?;
    let kubectl = &lab.kubectl;
    let metadata = json!({"name": "node", "labels": {"node-role.kubernetes.io/control-plane": ""}});
    kubectl.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}))?;
    let (_controller, _operator) =
        (lab.control_plane.controller_manager("daemonset")?, lab.operator("")?);
    kubectl.apply(&fixtures::explicit_object())?;
    let pods = |count: usize| {
        wait_for(&format!("{count} agents"), || {
            let names = kubectl.run("get pods -o name")?;
            ensure!(names.lines().count() == count, "{names}");
            Ok(Vec::from_iter(names.lines().map(str::to_owned)))
        })
    };
    let make_ready = |pod: &str| {
        let now = lab.host.run("date -u +%FT%TZ")?;
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": now.trim()});
        let status = json!({"status": {"phase": "Running", "conditions": [ready]}});
        kubectl.patch(&format!("{pod} --subresource status"), &status).map(|()| Instant::now())
    };

    let mut serving = pods(1)?.remove(0);
    let mut ready_since = make_ready(&serving)?;
    for milliseconds in [0, 1000, 1500, 2000, 2500, 3000, 4000] {
        kubectl.set(json!({"ingressPort": 8000 + milliseconds}))?;
        let successor = pods(2)?.into_iter().find(|pod| *pod != serving).expect("there are two");
        sleep(Duration::from_millis(milliseconds).saturating_sub(ready_since.elapsed()));
        ready_since = make_ready(&successor)?;
        serving = pods(1)?.remove(0);
        assert_eq!(serving, successor);
    }
    Ok(())
}
