//! What `withdraw` waits for before it removes anything.

use model::{
    Chain,
    decide::copier::{Task, with_task},
};
use serde_json::json;

use super::{COPIER, DIRECT_FLAG, FLAG, HOST, World, extra_arguments, section_after};
use crate::{
    Step,
    certificate::{
        plan,
        tests::{Ca, parse},
    },
    wait::{CopierWait, Progress},
};

const PURGE: &str = "withdraw --purge --yes";

/// The copier's tasks, the waits and the deletions, in order.
fn outline(world: &World, line: &str) -> Vec<String> {
    let steps = world.plan(line).unwrap().into_steps();
    let outline = steps.filter_map(|step| match step {
        Step::Write(write) => {
            let variable = "/spec/template/spec/containers/0/env/0/value";
            Some(write.fields.pointer(variable)?.as_str()?.to_owned())
        }
        Step::Wait(awaited) => Some(format!("wait for {}", awaited.description().0)),
        Step::Delete(object_ref) if !object_ref.resource.kind.starts_with("Validating") => {
            Some(object_ref.resource.kind)
        }
        _ => None,
    });
    outline.collect()
}

fn tell_copier(world: &mut World, task: Task) {
    let copier = serde_json::from_value(world.get(COPIER).clone()).unwrap();
    world.put(COPIER, json!(with_task(copier, task)));
}

#[test]
fn every_node_turns_back_before_the_key_goes_and_the_copier_goes_last() {
    let mut world = World::kubeadm_serving();
    let last = [
        "clear",
        "wait for the copier to delete the key",
        "DaemonSet",
        "wait for the copier to stop",
    ];
    let first =
        ["ConfigMap", "RoleBinding", "Role", "withdraw", "wait for the cluster's own certificate"];
    assert_eq!(
        outline(&world, PURGE),
        [&first[..], &last, &["Certificate", "Issuer", "HTTP01Proxy"]].concat()
    );
    assert!(world.plan("withdraw").unwrap().questions.is_empty());

    // It needs no operator, and an interrupted run does not go back.
    world.delete("HTTP01Proxy proxy/default");
    tell_copier(&mut world, Task::Clear);
    assert_eq!(outline(&world, "withdraw")[3..], last);
}

#[test]
fn it_is_not_done_while_any_api_server_may_serve_our_certificate() {
    let mut world = World::kubeadm_serving();
    let (ours, own) = (world.reading(PURGE).chain().unwrap(), world.served[1].clone().unwrap());
    let is_done = |world: &World, answers| {
        let progress = CopierWait::Withdrawn.progress(&world.answering(PURGE, answers));
        progress.map(|progress| matches!(progress, Progress::Done(_))).ok()
    };
    assert_eq!(is_done(&world, [Some(&own); 2]), None, "the copier has not been told");
    tell_copier(&mut world, Task::Withdraw);
    assert_eq!(is_done(&world, [Some(&own); 2]), Some(true));
    assert_eq!(is_done(&world, [Some(&own), Some(&ours)]), Some(false));

    for (since, expected) in [("2029-12-31T23:59:30Z", false), ("2029-12-31T23:58:00Z", true)] {
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": since});
        world.put("Pod kube-system/copier-two", json!({"status": {"conditions": [ready]}}));
        let mut reading = world.answering(PURGE, [Some(&own), None]);
        reading.snapshot.now = "2030-01-01T00:00:00Z".parse().unwrap();
        let progress = CopierWait::Withdrawn.progress(&reading).unwrap();
        assert_eq!(matches!(progress, Progress::Done(_)), expected, "{since}");
    }
    world.put(COPIER, json!({"status": {"numberReady": 1}}));
    assert_eq!(is_done(&world, [Some(&own); 2]), Some(false));
    world.put(COPIER, json!({"status": {"numberReady": 2}}));
    world.delete("Pod kube-system/kube-apiserver-two");
    assert_eq!(is_done(&world, [Some(&own), None]), Some(false));
}

#[test]
fn the_entry_can_stay_and_the_steps_that_remove_it_keep_the_rest() {
    let mut world = World::kubeadm_serving();
    world.configure(extra_arguments(&[FLAG, "/a,/b"]));
    world.run("withdraw");
    let said = world.says("withdraw");
    assert!(said.contains("can stay") && said.contains("at a time: one, two."), "{said}");
    assert_eq!(
        section_after(&said),
        json!({"extraArgs": [{"name": "tls-sni-cert-key", "value": "/a,/b"}]})
    );
    assert_eq!(world.run("withdraw"), [""; 0]);
}

#[test]
fn nothing_goes_and_it_fails_while_a_flag_names_our_file_itself() {
    let mut world = World::kubeadm_serving();
    world.start_api_server("two", &[&format!("--tls-sni-cert-key={DIRECT_FLAG}")]);
    for line in ["withdraw", PURGE] {
        assert!(world.refuses(line, "The API still serves").contains("kubeadm upgrade node"));
    }
    world.start_api_server("two", &[]);
    world.configure(extra_arguments(&[DIRECT_FLAG]));
    assert_eq!(section_after(&world.refuses("withdraw", "The API still serves")), json!({}));
    world.configure(json!({}));
    assert!(world.run("withdraw").contains(&format!("delete {COPIER}")));
}

#[test]
fn a_purge_is_refused_while_one_node_serves_any_earlier_copy() {
    let world = World::kubeadm();
    let from = |ca: &Ca, years| Chain::from_pem(ca.issue(&[HOST], years)[0].as_bytes()).unwrap();
    let (own, other_ca) = (world.served[1].clone().unwrap(), Ca::new("another intermediate"));
    for (served, is_refused) in [
        (own.clone(), false),
        (from(&world.public_ca, [2028, 2031]), true),
        (from(&other_ca, [2028, 2031]), true),
        // It is newer than the Secret and from another CA, so someone has replaced ours.
        (from(&other_ca, [2030, 2031]), false),
    ] {
        let reading = world.answering(PURGE, [None, Some(&served)]);
        assert_eq!(plan(&parse(PURGE), &reading).is_err(), is_refused);
    }
}

#[test]
fn an_order_that_never_succeeded_is_purged_whatever_the_api_serves() {
    let mut world = World::kubeadm();
    world.served[0] = Ok(world.reading(PURGE).chain().unwrap());
    world.delete("Secret kube-system/api-certificate");
    world.plan(PURGE).unwrap();
    world.put(
        "Certificate kube-system/api",
        json!({"status": {"notAfter": "2031-01-01T00:00:00Z"}}),
    );
    world.refuses(PURGE, "The API still serves");
}
