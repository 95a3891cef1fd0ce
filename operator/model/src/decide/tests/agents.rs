//! What the status and `check` make of the agents' pods.

use serde_json::{Value, json};

use super::{message, passed, state, status};
use crate::{
    ConditionType::{Degraded, PathVerified, Progressing, Ready},
    Seen, Snapshot,
    decide::{
        agents::assess,
        testing::{found, healthy, pod},
    },
};

/// Two ready agents and a third pod, of `wanted` in all.
fn with_third(third: Value, wanted: i32) -> Snapshot {
    let mut snapshot = healthy();
    snapshot.pods = found(json!([pod(1, "True", "11:00:05"), pod(2, "True", "11:00:05"), third]));
    let Seen::Found(daemon_set) = &mut snapshot.daemon_set else { unreachable!() };
    let counts = daemon_set.status.as_mut().unwrap();
    (counts.desired_number_scheduled, counts.number_ready) = (wanted, 2);
    snapshot
}

fn unready(since: &str, container: Value) -> Value {
    let mut pod = pod(3, "False", since);
    pod["status"]["containerStatuses"] = json!([container]);
    pod
}

#[test]
fn an_unready_pod_needs_a_person_once_it_has_failed_or_is_late() {
    let waiting = |reason| json!({"state": {"waiting": {"reason": reason}}});
    let after_exit = |code: i32, time: &str, state: Value| {
        let exit = json!({"exitCode": code, "finishedAt": format!("2030-01-01T{time}Z")});
        json!({"state": state, "lastState": {"terminated": exit}})
    };
    let (running, looping) =
        (json!({"running": {}}), json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    for (since, container, degraded) in [
        ("11:59:00", waiting("ContainerCreating"), "False AsExpected"),
        ("11:57:00", waiting("ContainerCreating"), "True AgentsNotReady"),
        ("11:59:00", waiting("ImagePullBackOff"), "True ImageUnavailable"),
        ("11:59:00", after_exit(1, "11:59:00", running.clone()), "True AgentsCrashing"),
        ("11:50:00", after_exit(1, "11:55:00", looping), "True AgentsCrashing"),
        ("11:57:00", after_exit(0, "11:10:00", running.clone()), "True AgentsNotReady"),
        ("11:57:00", after_exit(1, "11:10:00", running), "True AgentsNotReady"),
    ] {
        let status = status(&with_third(unready(since, container.clone()), 3), &passed());
        assert_eq!(state(&status, Degraded), degraded, "{since} {container}");
    }
}

#[test]
fn a_pod_that_turns_unready_is_no_rollout_and_a_new_pod_is() {
    let snapshot = with_third(pod(3, "False", "11:59:50"), 3);
    let states =
        [Ready, Progressing, PathVerified].map(|it| state(&status(&snapshot, &passed()), it));
    assert_eq!(states, ["False AgentsNotReady", "False AsExpected", "True ChallengePasses"]);
    assert!(assess(&snapshot).unwrap().is_waiting);

    let new = with_third(json!({"metadata": {"creationTimestamp": "2030-01-01T11:59:50Z"}}), 3);
    let states = [Ready, Progressing].map(|it| state(&status(&new, &passed()), it));
    assert_eq!(states, ["False RollingOut", "True RollingOut"]);
}

#[test]
fn a_deleted_pod_on_a_node_that_is_down_fails_neither_the_status_nor_check() {
    let mut stuck = pod(3, "False", "11:30:00");
    stuck["metadata"]["deletionTimestamp"] = "2030-01-01T11:40:00Z".into();
    let snapshot = with_third(stuck, 2);
    assert_eq!(state(&status(&snapshot, &passed()), Degraded), "False AsExpected");
    assert_eq!(assess(&snapshot).unwrap().verdict().problem(), None);
}

#[test]
fn a_refusal_counts_until_a_pod_is_admitted() {
    let with = |uid: &str, pods: Value| {
        let refusal = json!({
            "involvedObject": {"uid": uid},
            "lastTimestamp": "2030-01-01T11:59:00Z",
            "message": "pods \"x\" is forbidden: unable to validate against any security context constraint",
        });
        let mut snapshot =
            Snapshot { pods: found(pods), pod_refusals: found(json!([refusal])), ..healthy() };
        let Seen::Found(daemon_set) = &mut snapshot.daemon_set else { unreachable!() };
        (daemon_set.metadata.uid, daemon_set.metadata.generation) = (Some("ours".into()), Some(2));
        status(&snapshot, &passed())
    };
    assert!(message(&with("ours", json!([])), Degraded).contains("scc.create=true"));
    let admitted = json!([{"metadata": {"creationTimestamp": "2030-01-01T11:59:30Z"}}]);
    for status in [with("ours", admitted), with("an earlier DaemonSet's", json!([]))] {
        assert_eq!(state(&status, Degraded), "False AsExpected");
    }
}

#[test]
fn with_no_node_to_run_on_only_openshift_is_told_of_its_default_selector() {
    for (scc_kind, is_told) in [(Seen::Found(()), true), (Seen::KindNotServed, false)] {
        let mut snapshot = Snapshot { scc_kind, pods: found(json!([])), ..healthy() };
        let Seen::Found(daemon_set) = &mut snapshot.daemon_set else { unreachable!() };
        daemon_set.status.as_mut().unwrap().desired_number_scheduled = 0;
        let status = status(&snapshot, &passed());
        assert_eq!(state(&status, Degraded), "True NoMatchingNodes");
        assert_eq!(message(&status, Degraded).contains("openshift.io/node-selector="), is_told);
    }
}
