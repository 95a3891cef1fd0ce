//! When a copier is wanted, and what the status says of it.

use jiff::SignedDuration;
use serde_json::json;

use super::{api_error, passed, reconcile, state};
use crate::{
    ConditionType::{CopierReady, Degraded},
    Seen, Snapshot,
    decide::{
        copier::{self, Settings},
        status::until_next_change,
        testing::{agent_options, deployed, found, from_json},
    },
};

fn serving(ready: i32) -> Snapshot {
    let settings = json!({"certificatesDir": " /pki/", "secret": "tls", "hosts": "API.example.com, b.example"});
    let status =
        json!({"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberReady": ready});
    let snapshot = deployed(json!({
        "hosts": ["api.example.com"],
        "apiVIPs": ["192.0.2.1"],
        "ingressVIPs": ["192.0.2.2"],
        "apiServesCertificate": true,
    }));
    Snapshot {
        infrastructure: Seen::KindNotServed,
        copier_settings: found(json!({"data": settings})),
        copier: found(json!({"status": status})),
        ..snapshot
    }
}

#[test]
fn it_mounts_only_our_folder_and_its_settings_can_be_read_back() {
    let settings = copier::settings(&serving(2)).unwrap();
    let daemon_set = copier::daemon_set(&settings, &agent_options());
    let volumes = &json!(daemon_set)["spec"]["template"]["spec"]["volumes"];
    assert_eq!(volumes[1]["hostPath"]["path"], "/pki/http01-proxy");
    assert_eq!(volumes.as_array().unwrap().len(), 2);
    assert_eq!(daemon_set.metadata.owner_references, None);
    assert_eq!(Settings::from_daemon_set(&daemon_set), Some(settings));
    let lacking = Settings::from_config_map(&from_json(json!({"data": {"hosts": "a.example"}})));
    assert_eq!(lacking.unwrap_err(), "lacks the entry certificatesDir");
}

#[test]
fn an_unready_copier_degrades_after_two_minutes() {
    let mut snapshot = serving(1);
    let states = |snapshot: &mut Snapshot| {
        let status = reconcile(snapshot, &passed());
        [CopierReady, Degraded].map(|type_| state(&status, type_))
    };
    assert_eq!(states(&mut snapshot), ["Unknown RollingOut", "False AsExpected"]);
    assert_eq!(until_next_change(&snapshot).unwrap().as_secs(), 120);
    snapshot.now += SignedDuration::from_mins(2);
    for _ in 0..2 {
        assert_eq!(states(&mut snapshot), ["False CopierNotReady", "True CopierNotReady"]);
    }
    snapshot.copier = serving(2).copier;
    assert_eq!(states(&mut snapshot), ["True AsExpected", "False AsExpected"]);
}

#[test]
fn a_lost_grant_degrades_only_where_there_has_been_a_copier() {
    let mut snapshot = Snapshot { copier_settings: Seen::Forbidden(api_error(403)), ..serving(2) };
    assert_eq!(reconcile(&mut snapshot, &passed()).condition(CopierReady), None);
    snapshot.copier_settings = serving(2).copier_settings;
    reconcile(&mut snapshot, &passed());
    snapshot.copier_settings = Seen::Forbidden(api_error(403));
    assert_eq!(state(&reconcile(&mut snapshot, &passed()), Degraded), "True CopierNotKept");
    assert_eq!(copier::namespace(&deployed(json!({"apiServesCertificate": true}))), None);
}
