//! Notices when another project's CRD has taken the place of ours.
//!
//! Red Hat's cert-manager operator has one of the same name, and OLM replaces a CRD whoever owns
//! it. The API server then drops each field that the new schema lacks. What is left is a valid
//! spec, but not the one that anybody asked for.

use kube_core::ResourceExt;

use super::{AgentPlan, Problem, manifests};
use crate::{ConditionType, Reason, Snapshot};

pub fn foreign(snapshot: &Snapshot) -> Option<Problem> {
    let name = snapshot.definition.found().filter(|crd| !crd.is_ours())?.name_any();
    Some(Reason::ForeignCRD.problem(
        format!(
            "CRD {name} is another project's, and drops most fields of the spec. Any running \
             agents are unchanged."
        ),
        "Move to another API group with the chart's value apiGroup, as docs/migrating.md says, and \
         then run `proxy-operator certificate order` again.",
    ))
}

/// The dropped fields stay lost when our CRD comes back. So until someone writes the spec again,
/// it may not change what the agents do.
pub fn pruned(snapshot: &Snapshot, plan: Option<&AgentPlan>) -> Option<Problem> {
    let proxy = snapshot.proxy.found()?;
    let (_, reason) = proxy.status.state(ConditionType::Ready)?;
    let is_same_spec = proxy.status.condition(ConditionType::Ready)?.observed_generation
        == proxy.metadata.generation;
    let pod = snapshot.daemon_set.found()?.spec.as_ref()?.template.spec.as_ref()?;
    let arguments = &pod.containers.first()?.args;
    let would_change = plan.is_none_or(|plan| {
        *arguments != Some(manifests::arguments(&plan.settings))
            || pod.node_selector.clone().unwrap_or_default() != plan.spec.node_selector
    });
    let was_foreign = matches!(reason, Reason::ForeignCRD | Reason::SpecPruned);
    (was_foreign && is_same_spec && would_change).then(|| {
        Reason::SpecPruned.problem(
            "The spec lost fields while another project's CRD had the place of ours. The agents \
             are unchanged.",
            "Apply the HTTP01Proxy again with all its fields. If it had only those that \
             `proxy-operator certificate order` sets, run that again with the same flags.",
        )
    })
}
