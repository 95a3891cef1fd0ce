//! The manifests, against files that show them whole. `UPDATE_EXPECT=1` rewrites those files.

use expect_test::expect_file;
use serde_json::{Value, json};

use crate::{
    Seen, Snapshot,
    decide::{
        manifests::{self, AgentOptions, SecurityProfile},
        plan::plan,
        testing::{agent_options, deployed, found},
    },
};

/// An object with every field set, as release 0.1.0 stored it.
const STORED: &str = include_str!("../../../../../tests/tests/operator/stored/0.1.0.json");

fn render(snapshot: &Snapshot, agent_options: &AgentOptions) -> String {
    let owner = snapshot.proxy.found().unwrap();
    let plan = plan(owner.spec.as_ref().unwrap(), snapshot).unwrap();
    let objects = [
        json!(manifests::service_account(owner)),
        json!(manifests::daemon_set(&plan, agent_options, owner, snapshot)),
        json!(manifests::allow_policy(owner, snapshot)),
        json!(manifests::deny_policy(owner)),
    ];
    objects.map(|object| serde_saphyr::to_string(&object).unwrap()).join("---\n")
}

#[test]
fn the_smallest_object_on_openshift() {
    expect_file!["manifests/smallest.yaml"]
        .assert_eq(&render(&deployed(json!({})), &agent_options()));
}

#[test]
fn every_field_with_the_privileged_profile() {
    let spec = serde_json::from_str::<Value>(STORED).unwrap()["object"]["spec"].take();
    let agent_options = AgentOptions {
        pull_secrets: vec!["registry".to_owned()],
        security_profile: SecurityProfile::Privileged,
        ..agent_options()
    };
    expect_file!["manifests/every_field.yaml"].assert_eq(&render(&deployed(spec), &agent_options));
}

#[test]
fn account_mode_on_plain_kubernetes() {
    let account = json!({"issuer": {"namespace": "certs", "name": "api"}});
    let spec = json!({"apiVIPs": ["192.0.2.1"], "hosts": ["api.example.com"], "account": account});
    let snapshot = Snapshot {
        infrastructure: Seen::KindNotServed,
        scc_kind: Seen::KindNotServed,
        ..deployed(spec)
    };
    expect_file!["manifests/account.yaml"].assert_eq(&render(&snapshot, &agent_options()));
}

#[test]
fn the_policy_covers_old_pods_until_they_have_gone() {
    let (old, mut new) = (deployed(json!({})), deployed(json!({"ingressPort": 8080})));
    let policy =
        |snapshot: &Snapshot| manifests::allow_policy(snapshot.proxy.found().unwrap(), snapshot);
    assert!(!manifests::permits(&policy(&new), &policy(&old)));
    let settled = policy(&new);
    new.pods = found(json!([old.daemon_set.found().unwrap().spec.as_ref().unwrap().template]));
    assert!([policy(&old), settled].iter().all(|it| manifests::permits(&policy(&new), it)));
}
