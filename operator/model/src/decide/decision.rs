//! Whether agents should be deployed, removed or left as they are.

use super::{AgentPlan, Problem, agents, plan, problem::NoPlan};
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
    if let Some(error) = snapshot.read_error() {
        return Decision::LeaveRunning(Problem::of_operator(error));
    }
    let spec = match snapshot.proxy.found().map(|proxy| &proxy.spec) {
        Some(Ok(spec)) => spec,
        Some(Err(why)) => return Decision::LeaveRunning(plan::invalid("spec", why)),
        // The garbage collector removes what a deleted object owned.
        None => return Decision::LeaveRunning(plan::invalid("spec", "there is no HTTP01Proxy")),
    };
    let resume = "Set spec.managementState to Managed to change that.";
    let anothers = snapshot.daemon_set.found().and_then(agents::foreign);
    match (spec.management_state, anothers.or_else(|| agents::unmigrated(snapshot))) {
        (ManagementState::Unmanaged, _) => Decision::LeaveRunning(
            Reason::Unmanaged.problem("The operator touches nothing.", resume),
        ),
        (_, Some(foreign)) => Decision::LeaveRunning(foreign),
        (ManagementState::Removed, None) => {
            Decision::Remove(Reason::Removed.problem("No agent runs.", resume))
        }
        (ManagementState::Managed, None) => match plan::try_plan(spec, snapshot) {
            Ok(plan) => Decision::Deploy(Box::new(plan)),
            Err(NoPlan::Unclear(problem)) => Decision::LeaveRunning(problem),
            Err(NoPlan::RuledOut(problem)) => Decision::Remove(problem),
        },
    }
}
