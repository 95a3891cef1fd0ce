//! How often a change that keeps coming back is undone.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::decide::{
    drift::{Drift, Repairs},
    testing::from_json,
};

/// Another controller changes `field(second)` each second. Gives the seconds of the repairs.
fn fight(repairs: &mut Repairs, start: Instant, seconds: u64, field: fn(u64) -> u64) -> Vec<u64> {
    let is_repaired = |second: &u64| {
        let drift =
            Drift { field: format!("/{}", field(*second)), manager: Some("injector".into()) };
        let now = start + Duration::from_secs(*second);
        repairs.is_due(&drift, now).then(|| repairs.record(drift, now)).is_some()
    };
    (0..seconds).filter(is_repaired).collect()
}

#[test]
fn a_change_that_keeps_returning_is_undone_ever_more_rarely_until_it_stops() {
    let (mut repairs, start) = (Repairs::default(), Instant::now());
    assert_eq!(fight(&mut repairs, start, 426, |_| 0), [0, 1, 2, 63, 184, 425]);
    assert!(
        repairs.problem("it").unwrap().cause.contains("Field manager injector keeps changing /0")
    );
    repairs.settle(start + Duration::from_secs(425 + 31));
    assert_eq!(repairs.problem("it"), None);
}

#[test]
fn changes_of_different_fields_are_each_undone_at_once() {
    let mut repairs = Repairs::default();
    assert_eq!(fight(&mut repairs, Instant::now(), 20, |second| second).len(), 20);
    assert_eq!(repairs.problem("it"), None);
}

#[test]
fn drift_names_the_field_and_the_latest_other_manager() {
    let entry = |manager: &str, second: u8| json!({"manager": manager, "time": format!("2030-01-01T12:00:0{second}Z")});
    let mut status = entry("kube-controller-manager", 4);
    status["subresource"] = "status".into();
    let managers = [entry("kubectl", 1), entry("injector", 2), entry("proxy-operator", 3), status];
    let pod = |variables: &[&str]| json!({"containers": [{"env": variables, "name": "agent"}]});
    let drift = Drift::between(
        &pod(&["A"]),
        &pod(&["A", "B"]),
        &from_json(json!({"managedFields": managers})),
    );
    assert_eq!((&*drift.field, drift.manager.as_deref()), ("/containers/0/env", Some("injector")));
}
