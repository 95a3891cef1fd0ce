//! Whether agents should be deployed, removed or left as they are.

use super::{AgentPlan, Problem, agents, definition, plan, problem::NoPlan};
use crate::{ManagementState, Reason, Snapshot};

#[derive(Clone, Debug)]
pub enum Decision {
    Deploy(Box<AgentPlan>),
    /// The agents are unwanted, or are known to be unable to work here.
    Remove(Problem),
    /// We cannot tell what should run, or must not touch it.
    LeaveRunning(Problem),
}

pub fn decide(snapshot: &Snapshot) -> Decision {
    let unreadable = snapshot.read_error().map(Problem::from);
    if let Some(problem) = definition::foreign(snapshot).or(unreadable) {
        return Decision::LeaveRunning(problem);
    }
    let spec = match snapshot.proxy.found().map(|proxy| &proxy.spec) {
        Some(Ok(spec)) => spec,
        Some(Err(why)) => return Decision::LeaveRunning(plan::invalid("spec", why)),
        // The garbage collector removes what a deleted object owned.
        None => return Decision::LeaveRunning(plan::invalid("spec", "there is no HTTP01Proxy")),
    };
    let resume = "Set spec.managementState to Managed to change that.";
    match (spec.management_state, snapshot.daemon_set.found().and_then(agents::foreign)) {
        (ManagementState::Unmanaged, _) => Decision::LeaveRunning(
            Reason::Unmanaged.problem("The operator touches nothing.", resume),
        ),
        (_, Some(foreign)) => Decision::LeaveRunning(foreign),
        (ManagementState::Removed, None) => {
            Decision::Remove(Reason::Removed.problem("No agent runs.", resume))
        }
        (ManagementState::Managed, None) => {
            let plan = plan::try_plan(spec, snapshot);
            match (definition::pruned(snapshot, plan.as_ref().ok()), plan) {
                (Some(problem), _) | (None, Err(NoPlan::Unclear(problem))) => {
                    Decision::LeaveRunning(problem)
                }
                (None, Err(NoPlan::RuledOut(problem))) => Decision::Remove(problem),
                (None, Ok(plan)) => Decision::Deploy(Box::new(plan)),
            }
        }
    }
}
