//! The platform and the agents, judged as the operator judges them, so that it need not be running.

use super::finding::{Checked, Finding, fail, from_verdict, looked_up, read};
use crate::{
    api::{ConditionType, KIND, ProxyObject, Reason, Spec, Truth},
    decide::{Decision, Plan, account, agents, decide, plan},
    snapshot::{Seen, Snapshot, Workstation},
    text::{full_name, list, sanitized, some_of},
};

/// Before there is an object, this is what the smallest one would get.
pub fn plan(snapshot: &Snapshot, workstation: &Workstation) -> Result<Plan, Finding> {
    let spec = match proxy(snapshot, workstation) {
        Ok(proxy) => proxy.spec.clone().map_err(|why| plan::invalid("spec", why))?,
        Err(_) => looked_up(&snapshot.infrastructure).map(|_| Spec::default())?,
    };
    snapshot.infrastructure.known()?;
    Ok(plan::plan(&spec, snapshot)?)
}

pub fn platform(snapshot: &Snapshot, workstation: &Workstation) -> Checked {
    let Plan { settings, account, .. } = plan(snapshot, workstation)?;
    let answers = match account {
        None => format!("the ingress at {}", list(&settings.ingress_vips)),
        Some(_) => "account mode".to_owned(),
    };
    Ok(format!("{} at {}; {answers}.", list(&settings.hosts), list(&settings.api_vips)))
}

pub fn agents(snapshot: &Snapshot, workstation: &Workstation) -> Checked {
    let proxy = proxy(snapshot, workstation)?;
    let namespace = proxy.namespace();
    let daemon_set = looked_up(&snapshot.daemon_set)?;
    if let Some(problem) = daemon_set.and_then(agents::foreign) {
        return Err(problem.into());
    }
    snapshot.pods.known()?;
    snapshot.pod_refusals.known()?;
    let agents = agents::assess(snapshot).ok_or_else(|| match decide(snapshot) {
        Decision::Remove(problem) if problem.reason == Reason::Removed => problem.into(),
        _ => fail(
            format!("No agents are deployed in namespace {namespace}."),
            format!(
                "See `kubectl -n {namespace} describe http01proxy default`. If it has no status, \
                 check that the operator runs there."
            ),
        ),
    })?;
    let summary = from_verdict(agents.verdict())?;

    // We read with other rights than the operator's, so only its status shows what it may not do.
    let degraded = proxy.status.state(ConditionType::Degraded);
    match (degraded, proxy.status.condition(ConditionType::Degraded), &snapshot.issuer_challenges) {
        (
            Some((
                Truth::True,
                Reason::ChallengesForbidden | Reason::APIError | Reason::ConflictingManager,
            )),
            Some(said),
            _,
        ) => Err(fail(
            format!("The operator reports {}: {}", said.reason, sanitized(&said.message)),
            format!("See `kubectl -n {namespace} describe http01proxy default`."),
        )),
        (.., Seen::KindNotServed) => {
            account::problem(snapshot).map_or(Ok(summary), |it| Err(it.into()))
        }
        _ => Ok(summary),
    }
}

fn proxy<'a>(
    snapshot: &'a Snapshot,
    workstation: &Workstation,
) -> Result<&'a ProxyObject, Finding> {
    if let Seen::KindNotServed = snapshot.admin.proxies {
        return Err(fail(
            format!("This cluster has no kind {KIND} in group {}.", workstation.api_group),
            "Install the chart, or give its group with --api-group.",
        ));
    }
    let candidates = read(&snapshot.admin.proxies, KIND)?.map_or(&[][..], Vec::as_slice);
    snapshot.proxy.found().ok_or_else(|| match candidates {
        [] => fail(
            "There is no HTTP01Proxy in the operator's namespace.",
            "Create one there, named default; the chart's notes print it.",
        ),
        several => fail(
            format!(
                "Several objects could be the proxy: {}.",
                some_of(several.iter().map(full_name))
            ),
            "Delete those outside the operator's namespace, or choose one with --namespace.",
        ),
    })
}
