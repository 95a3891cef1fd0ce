//! The decision and every condition, from snapshot literals.

mod account;
mod agents;
mod copier;
mod decision;
mod drift;
mod manifests;
mod renewal;
mod status;

use proxy_common::probe::PathCheck;

use super::{decide, status::Pass, testing::agent_options};
use crate::{ApiError, ConditionType, PathResult, Probes, Seen, Snapshot, Status};

/// The status after a pass that applied everything.
fn status(snapshot: &Snapshot, probes: &Probes) -> Status {
    let (decision, image) = (&decide(snapshot), &agent_options().image);
    super::status::next(&Pass { snapshot, decision, probes, apply_problem: None, image })
}

/// Makes a pass and stores its status, as the controller would.
fn reconcile(snapshot: &mut Snapshot, probes: &Probes) -> Status {
    let status = status(snapshot, probes);
    let Seen::Found(proxy) = &mut snapshot.proxy else { panic!("there is no HTTP01Proxy") };
    proxy.status = status.clone();
    status
}

/// Replaces the spec, and keeps the status.
fn edit(snapshot: &mut Snapshot, spec: serde_json::Value) {
    let Seen::Found(proxy) = &mut snapshot.proxy else { panic!("there is no HTTP01Proxy") };
    proxy.spec = super::testing::proxy(spec).spec;
}

/// A condition as in "True ChallengePasses".
fn state(status: &Status, type_: ConditionType) -> String {
    let condition = status.condition(type_).unwrap();
    format!("{} {}", condition.status, condition.reason)
}

fn message(status: &Status, type_: ConditionType) -> &str {
    &status.condition(type_).unwrap().message
}

/// These results, for 192.0.2.1 and the addresses after it.
fn probed<const N: usize>(results: [PathResult; N]) -> Probes {
    let vips = (1..).map(|n| [192, 0, 2, n].into());
    Probes { path: Some(vips.zip(results).collect()), ..Probes::default() }
}

fn answered(answer: PathCheck) -> Probes {
    probed([PathResult::Agent(answer)])
}

fn passed() -> Probes {
    answered(PathCheck::Passed(None))
}

fn api_error(code: u16) -> ApiError {
    ApiError { action: "list things".to_owned(), cause: "no".to_owned(), code: Some(code) }
}
