//! From the probes' results to the conditions.

use std::io::ErrorKind::{ConnectionRefused, HostUnreachable, TimedOut};

use proxy_common::probe::{Hint, PathCheck};
use serde_json::json;

use super::{answered, edit, message, passed, probed, reconcile, state, status};
use crate::{
    ConditionType::{ClusterProxyVerified, Degraded, PathVerified, Ready},
    PathResult::{Agent, NotRoutable, Stranger, Unconnected},
    Probes, Seen, Snapshot,
    decide::testing::{found, healthy},
};

fn start_rollout(snapshot: &mut Snapshot) {
    let Seen::Found(daemon_set) = &mut snapshot.daemon_set else { unreachable!() };
    daemon_set.metadata.generation = Some(2);
}

#[test]
fn each_failure_of_the_path_has_its_reason() {
    for (result, reason) in [
        (Agent(PathCheck::IngressDown(None)), "IngressDown"),
        (Agent(PathCheck::UnknownHost), "HostNotServed"),
        (Agent(PathCheck::AccountPending), "WrongResponder"),
        (Stranger { status: Some(404) }, "WrongResponder"),
        (Unconnected { error: TimedOut, is_held: Some(false) }, "VIPNotHeld"),
        (Unconnected { error: TimedOut, is_held: None }, "PacketsDropped"),
        (Unconnected { error: HostUnreachable, is_held: None }, "VIPNotHeld"),
        // firewalld rejects with "host prohibited".
        (Unconnected { error: HostUnreachable, is_held: Some(true) }, "PacketsDropped"),
        (Unconnected { error: ConnectionRefused, is_held: Some(true) }, "NothingListens"),
    ] {
        // Neither a VIP that passes nor one that is unchecked hides it.
        let status =
            status(&healthy(), &probed([Agent(PathCheck::Passed(None)), NotRoutable, result]));
        let expected = ["False", "False", "True"].map(|truth| format!("{truth} {reason}"));
        assert_eq!([Ready, PathVerified, Degraded].map(|it| state(&status, it)), expected);
    }
}

#[test]
fn ready_is_true_only_if_some_vip_has_passed() {
    for (probes, ready) in [
        (passed(), "True ChallengePasses"),
        (probed([Agent(PathCheck::Passed(None)), NotRoutable]), "True FamilyNotRoutable"),
        (probed([NotRoutable, NotRoutable]), "Unknown FamilyNotRoutable"),
        (answered(PathCheck::Busy), "Unknown AgentBusy"),
        (Probes::default(), "False NotChecked"),
    ] {
        let mut snapshot = healthy();
        let first = reconcile(&mut snapshot, &probes);
        assert_eq!([state(&first, Ready), state(&first, Degraded)], [ready, "False AsExpected"]);
        // A restarted operator has no result yet.
        assert_eq!(status(&snapshot, &Probes::default()), first);
    }
}

#[test]
fn the_agents_hint_reaches_the_message() {
    for answer in [PathCheck::IngressDown(Some(Hint::Loop)), PathCheck::Passed(Some(Hint::Loop))] {
        let status = status(&healthy(), &answered(answer));
        assert!(message(&status, PathVerified).contains(Hint::Loop.explanation()));
    }
}

#[test]
fn a_rollout_excuses_a_failure_only_of_a_path_that_is_new() {
    let mut snapshot = healthy();
    reconcile(&mut snapshot, &passed());
    start_rollout(&mut snapshot);
    let broken = answered(PathCheck::IngressDown(None));
    assert_eq!(state(&status(&snapshot, &broken), Degraded), "True IngressDown");

    edit(&mut snapshot, json!({"hosts": ["new.example"]}));
    for probes in [Probes::default(), answered(PathCheck::UnknownHost)] {
        let status = reconcile(&mut snapshot, &probes);
        assert_eq!(
            [Ready, Degraded].map(|it| state(&status, it)),
            ["False NotChecked", "False AsExpected"]
        );
    }
}

#[test]
fn the_last_good_plan_is_probed_while_the_spec_is_invalid() {
    let mut snapshot = healthy();
    reconcile(&mut snapshot, &passed());
    edit(&mut snapshot, json!({"hosts": ["https://api.example.com"]}));
    let status = reconcile(&mut snapshot, &answered(PathCheck::IngressDown(None)));
    let states = [Ready, Degraded, PathVerified].map(|it| state(&status, it));
    assert_eq!(states, ["False InvalidSpec", "True InvalidSpec", "False IngressDown"]);
    assert_eq!(status.hosts, ["api.example.com"]);
}

#[test]
fn a_state_that_was_asked_for_is_not_degraded() {
    for (asked, ready) in [("Unmanaged", "Unknown Unmanaged"), ("Removed", "False Removed")] {
        let mut snapshot = healthy();
        reconcile(&mut snapshot, &passed());
        edit(&mut snapshot, json!({"managementState": asked}));
        let status = status(&snapshot, &Probes::default());
        let states = [Ready, Degraded, PathVerified].map(|it| state(&status, it));
        assert_eq!(states, [ready, "False AsExpected", "Unknown NotChecked"]);
        assert_eq!(status.api_vips.is_empty(), asked == "Removed");
    }
}

#[test]
fn the_cluster_proxy_is_blamed_only_while_the_path_passes() {
    let blocked = Some(vec![("api.example.com".parse().unwrap(), Err("it refused".to_owned()))]);
    let broken = answered(PathCheck::IngressDown(None));
    for (url, no_proxy, path, expected) in [
        ("", "", passed(), "True NoClusterProxy"),
        ("http://proxy", ".example.com", passed(), "True ClusterProxyBypassed"),
        ("http://proxy", "", passed(), "False ClusterProxyBlocks"),
        ("http://proxy", "", broken, "Unknown NotChecked"),
    ] {
        let cluster_proxy = found(json!({"status": {"httpProxy": url, "noProxy": no_proxy}}));
        let probes = Probes { cluster_proxy: blocked.clone(), ..path };
        let status = status(&Snapshot { cluster_proxy, ..healthy() }, &probes);
        assert_eq!(state(&status, ClusterProxyVerified), expected);
    }
}
