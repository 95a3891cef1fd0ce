//! Decides the status from what a pass found. The same findings always give the same status.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

use crate::{
    agents::Agents,
    api::{Outcome, Reason, Status, Truth, Type},
    cluster::ApiError,
    plan::Plan,
    text::strings,
};

pub enum State {
    Unmanaged,
    Removed,
    /// Nothing of ours runs, for this reason.
    Blocked(Outcome),
    /// We cannot tell what should run, so whatever ran still does.
    Unsure(Outcome),
    Deployed(Box<Deployed>),
}

pub struct Deployed {
    pub plan: Plan,
    pub image: String,
    pub agents: Agents,
    /// These two are `None` while no probe has finished.
    pub path: Option<Outcome>,
    pub detour: Option<Outcome>,
}

struct Conditions {
    ready: Outcome,
    problem: Option<Outcome>,
    rollout: Option<Outcome>,
    path: Outcome,
    detour: Outcome,
}

pub fn api_error(error: &ApiError) -> Outcome {
    let fix = match error.code {
        Some(401 | 403) => "Check the operator's RBAC and the cluster's admission policies.",
        Some(400 | 422) => "Check spec.resources, spec.tolerations and spec.nodeSelector.",
        _ => "It will try again.",
    };
    Reason::APIError.failure(format!("The operator {error}. {fix} Running agents are unchanged."))
}

pub fn next(old: &Status, state: &State, generation: Option<i64>, now: Timestamp) -> Status {
    let mut status = match state {
        State::Removed | State::Blocked(_) => Status::default(),
        State::Unmanaged | State::Unsure(_) => old.clone(),
        State::Deployed(deployed) => Status {
            proxy_image: Some(deployed.image.clone()),
            api_vips: strings(&deployed.plan.api_vips),
            ingress_vips: strings(&deployed.plan.ingress_vips),
            hosts: strings(&deployed.plan.hosts),
            ..Status::default()
        },
    };
    let conditions = match state {
        State::Unmanaged => {
            let message = "The operator touches nothing until spec.managementState is Managed.";
            idle(Reason::Unmanaged.outcome(Truth::Unknown, message), None)
        }
        State::Removed => idle(
            Reason::Removed.failure("No agent runs until spec.managementState is Managed."),
            None,
        ),
        State::Blocked(problem) | State::Unsure(problem) => idle(problem.clone(), Some(problem)),
        State::Deployed(deployed) => {
            let is_same_path = (&old.api_vips, &old.ingress_vips, &old.hosts)
                == (&status.api_vips, &status.ingress_vips, &status.hosts);
            running(deployed, Some(old).filter(|_| is_same_path && deployed.agents.ready > 0))
        }
    };

    let flag = |cause: Option<Outcome>, otherwise: &str| {
        cause.map_or(Reason::AsExpected.failure(otherwise), |cause| cause.with(Truth::True))
    };
    let outcomes = [
        (Type::Ready, conditions.ready),
        (Type::Degraded, flag(conditions.problem, "Nothing is wrong.")),
        (Type::Progressing, flag(conditions.rollout, "No rollout is under way.")),
        (Type::PathVerified, conditions.path),
        (Type::ClusterProxyVerified, conditions.detour),
    ];
    status.observed_generation = generation;
    status.conditions = Vec::from(outcomes.map(|(type_, outcome)| {
        let (type_, truth) = (type_.to_string(), outcome.truth.to_string());
        let unchanged = old.condition(&type_).filter(|old| old.status == truth);
        Condition {
            last_transition_time: unchanged
                .map_or(Time(now), |old| old.last_transition_time.clone()),
            observed_generation: generation,
            type_,
            status: truth,
            reason: outcome.reason.to_string(),
            message: outcome.message,
        }
    }));
    status
}

fn idle(ready: Outcome, problem: Option<&Outcome>) -> Conditions {
    let unchecked = Reason::NotChecked.outcome(Truth::Unknown, "See the Ready condition.");
    let problem = problem.cloned();
    Conditions { ready, problem, rollout: None, path: unchecked.clone(), detour: unchecked }
}

/// An `earlier` result stands until a probe replaces it, so that neither a rollout nor a restart
/// of the operator makes `Ready` flap.
fn running(deployed: &Deployed, earlier: Option<&Status>) -> Conditions {
    let before = |type_| earlier?.outcome(type_).filter(|it| it.reason != Reason::NotChecked);
    let unchecked = |message| Reason::NotChecked.outcome(Truth::Unknown, message);
    let path = (deployed.path.clone().or_else(|| before(Type::PathVerified)))
        .unwrap_or_else(|| unchecked("The path has yet to be checked."));
    let detour = (deployed.detour.clone())
        .or_else(|| before(Type::ClusterProxyVerified).filter(|_| path.truth != Truth::False))
        .unwrap_or_else(|| unchecked("It is checked once the path itself passes."));

    let agents = &deployed.agents;
    let rollout = Reason::RollingOut.failure(agents.summary());
    let broken_path = Some(path.clone()).filter(|path| path.truth == Truth::False);
    let ready = match path.reason {
        _ if !agents.all_ready() => agents.problem.clone().unwrap_or_else(|| rollout.clone()),
        Reason::ChallengePasses | Reason::FamilyNotRoutable => path.with(Truth::True),
        _ => path.with(Truth::False),
    };
    let problem = agents.problem.clone().or(broken_path);
    Conditions { ready, problem, rollout: agents.is_rolling.then_some(rollout), path, detour }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::tests::plan_with;

    fn after(old: &Status, vip: &str, ready: i64, path: Option<Outcome>) -> Status {
        let state = State::Deployed(Box::new(Deployed {
            plan: plan_with(json!({"apiVIPs": [vip]})).unwrap(),
            image: "image".into(),
            agents: Agents { wanted: 3, ready, ..Agents::default() },
            path,
            detour: None,
        }));
        next(old, &state, Some(1), Timestamp::now())
    }

    fn ready(status: &Status) -> (Truth, Reason) {
        status.outcome(Type::Ready).map(|ready| (ready.truth, ready.reason)).unwrap()
    }

    #[test]
    fn ready_needs_every_agent_and_a_path_that_has_not_failed() {
        let passes = Reason::ChallengePasses.outcome(Truth::True, "");
        let unroutable = Reason::FamilyNotRoutable.outcome(Truth::Unknown, "");
        for (agents, path, expected) in [
            (3, Some(passes.clone()), (Truth::True, Reason::ChallengePasses)),
            (3, Some(unroutable), (Truth::True, Reason::FamilyNotRoutable)),
            (2, Some(passes), (Truth::False, Reason::RollingOut)),
            (3, None, (Truth::False, Reason::NotChecked)),
            (3, Some(Reason::IngressDown.failure("")), (Truth::False, Reason::IngressDown)),
        ] {
            assert_eq!(ready(&after(&Status::default(), "192.0.2.1", agents, path)), expected);
        }
    }

    #[test]
    fn a_result_stands_for_as_long_as_it_is_about_the_same_path() {
        let passes = Some(Reason::ChallengePasses.outcome(Truth::True, ""));
        let old = after(&Status::default(), "192.0.2.1", 3, passes);
        assert_eq!(after(&old, "192.0.2.1", 3, None), old);
        assert_eq!(ready(&after(&old, "192.0.2.9", 3, None)), (Truth::False, Reason::NotChecked));
    }
}
