//! When a wait is over, and when more waiting cannot help.

use model::decide::testing::NOW;
use serde_json::json;

use super::{HOST, ORDER, World};
use crate::wait::{Awaited, Progress, may_pass};

#[track_caller]
fn expect(world: &World, awaited: &Awaited, expected: &str, words: &str) {
    let (outcome, message) = match awaited.progress(&world.reading("serve")) {
        Ok(Progress::Done(message)) => ("done", message),
        Ok(Progress::Pending(message)) => ("pending", message),
        Err(error) => (if may_pass(&error) { "passing" } else { "failed" }, error.cause),
    };
    assert!(outcome == expected && message.contains(words), "{outcome}: {message}");
}

#[test]
fn agents_are_awaited_unless_the_operator_will_not_start_them() {
    let mut world = World::ordered();
    for (status, reason, generation, expected) in [
        ("True", "ChallengePasses", 1, "pending"),
        ("True", "ChallengePasses", 2, "done"),
        ("Unknown", "FamilyNotRoutable", 2, "done"),
        ("False", "RollingOut", 2, "pending"),
        ("False", "ForeignDaemonSet", 2, "failed"),
    ] {
        let ready = json!({"type": "Ready", "status": status, "reason": reason, "message": "", "lastTransitionTime": NOW, "observedGeneration": generation});
        world.put(
            "HTTP01Proxy proxy/default",
            json!({"metadata": {"generation": 2}, "status": {"conditions": [ready]}}),
        );
        expect(&world, &Awaited::Agents, expected, "");
    }
    world.delete("HTTP01Proxy proxy/default");
    expect(&world, &Awaited::Agents, "failed", "deleted");
}

#[test]
fn an_order_ends_with_a_current_certificate_or_with_the_cas_reason() {
    let mut world = World::ordered();
    expect(&world, &Awaited::Account, "pending", "has not acted");
    world.report("Issuer", json!([{"type": "Ready", "status": "False", "message": "no\nway"}]));
    expect(&world, &Awaited::Account, "failed", "no account at the CA: no way");

    let challenge = json!({"spec": {"issuerRef": {"name": "api"}}, "status": {"state": "invalid", "reason": "CAA"}});
    world.put("Challenge openshift-config/old", challenge);
    for (status, reason, expected, words) in [
        ("True", "ManuallyTriggered", "pending", "said"),
        ("False", "Failed", "failed", "The order failed: CAA"),
        ("False", "Issued", "done", "is from CN=public"),
    ] {
        let issuing =
            json!({"type": "Issuing", "status": status, "reason": reason, "message": "said"});
        world.report("Certificate", json!([{"type": "Ready", "status": "True"}, issuing]));
        expect(&world, &Awaited::Certificate, expected, words);
    }
    let annotations = json!({"cert-manager.io/certificate-name": "api"});
    world.put(
        "CertificateRequest openshift-config/api-1",
        json!({"metadata": {"annotations": annotations}}),
    );
    world.report("Certificate", json!([{"type": "Issuing", "status": "True"}]));
    expect(&world, &Awaited::Certificate, "pending", "openshift-config/api-1 waits for approval");

    world.report("Certificate", json!([{"type": "Ready", "status": "True"}]));
    world.fill("api-certificate", &[HOST], [2028, 2029]);
    expect(&world, &Awaited::Certificate, "pending", "has not acted");
    for kind in ["Certificate", "Issuer"] {
        world.delete(&format!("{kind} openshift-config/api"));
        expect(&world, &Awaited::Certificate, "failed", &format!("The {kind} has been deleted"));
    }
}

#[test]
fn a_rollout_is_awaited_while_our_change_stands() {
    let hosts = vec![HOST.parse().unwrap()];
    let (served, withdrawn) = (
        Awaited::Served { hosts: hosts.clone() },
        Awaited::Withdrawn { secret: "api-certificate".into(), hosts },
    );
    let mut world = World::serving();
    for (type_, expected) in [("Progressing", "pending"), ("Degraded", "done")] {
        let status = json!({"status": {"conditions": [{"type": type_, "status": "True", "message": "why"}]}});
        world.put("ClusterOperator kube-apiserver", status);
        expect(&world, &served, expected, ": why");
    }
    expect(&world, &withdrawn, "failed", "put our entry back");
    expect(&world, &Awaited::Parked, "failed", "put our entry back");

    world.run("withdraw");
    expect(&world, &served, "failed", "taken our entry out");
    expect(&world, &Awaited::Parked, "failed", "taken our parked entry out");
    expect(&world, &withdrawn, "pending", "still has a certificate from CN=public");
    world.served[0] = Err("tls handshake eof".into());
    expect(&world, &withdrawn, "passing", "");
    world.served[0] = world.served[1].clone();
    expect(&world, &withdrawn, "done", "no longer serves");
    world.served[2] = Ok(world.reading("withdraw").chain().unwrap());
    expect(&world, &withdrawn, "pending", "yet to restart without our entry");
}

#[test]
fn a_vip_that_falls_silent_behind_a_proxy_is_waited_for() {
    let mut world = World::serving();
    world.is_out_of_reach = true;
    let awaited = Awaited::Served { hosts: vec![HOST.parse().unwrap()] };
    assert!(may_pass(&awaited.progress(&world.reading("serve")).unwrap_err()));
}

#[test]
fn a_solver_that_cannot_be_scheduled_ends_the_wait_only_when_forwarding() {
    let mut world = World::ordered();
    world.report("Certificate", json!([{"type": "Issuing", "status": "True"}]));
    world.put("Challenge openshift-config/one", json!({"spec": {"issuerRef": {"name": "api"}}}));
    let owner = json!({"apiVersion": "v1", "kind": "Challenge", "name": "one", "uid": "1"});
    let unscheduled = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes"});
    let pod =
        json!({"metadata": {"ownerReferences": [owner]}, "status": {"conditions": [unscheduled]}});
    world.put("Pod openshift-config/solver", pod);
    expect(&world, &Awaited::Certificate, "pending", "");
    world.run(&format!("{ORDER} --forward"));
    expect(&world, &Awaited::Certificate, "failed", "solver does not start: 0/3 nodes.");
}
