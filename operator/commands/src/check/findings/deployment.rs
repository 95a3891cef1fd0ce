//! The platform and the agents, judged as the operator judges them, so that it need not be running.

use model::{
    AgentPlan, ConditionType, Decision, ProxyObject, Reason, Seen, Spec, Truth,
    api::RESOURCE,
    decide::{account, agents, decide, plan},
    full_name, list, sanitized, some_of,
};

use super::cert_manager::expiry;
use crate::{
    Checked, Reading, Result, fail, from_verdict, looked_up,
    reading::{earlier, missing_kind},
    skip, warn,
};

/// Before there is an object, this is what the smallest one would get.
pub fn plan(reading: &Reading) -> Result<AgentPlan> {
    let spec = match proxy(reading) {
        Ok(proxy) => proxy.spec.clone().map_err(|why| plan::invalid("spec", why))?,
        Err(_) => looked_up(&reading.snapshot.infrastructure).map(|_| Spec::default())?,
    };
    reading.snapshot.infrastructure.known()?;
    plan::plan(&spec, &reading.snapshot)
}

pub fn platform(reading: &Reading) -> Checked {
    let AgentPlan { settings, account, .. } = plan(reading)?;
    let answers = match account {
        None => format!(
            "the ingress at {}, for ACME account {}",
            list(&settings.ingress_vips),
            list(&settings.allowed_accounts)
        ),
        Some(_) => "account mode".to_owned(),
    };
    Ok(format!("{} at {}; {answers}.", list(&settings.hosts), list(&settings.api_vips)))
}

/// Renewal goes on without it, but nobody would hear of a failure.
pub fn operator(reading: &Reading) -> Checked {
    let deployment = looked_up(&reading.surroundings.operator)?;
    let effect = "Agents serve on, but nothing watches the renewal, and no alert can fire.";
    let Some(deployment) = deployment else {
        let fix = "Install the chart. To remove the rest too, then run `proxy-operator certificate withdraw --purge`.";
        return Err(fail(format!("The operator is not installed. {effect}"), fix));
    };
    let lease = reading.surroundings.operator_lease.found();
    // An operator that stops in good order leaves its lease with no holder.
    let holder = lease.and_then(|lease| lease.spec.as_ref()?.holder_identity.as_ref());
    let is_held = holder.is_some_and(|holder| !holder.is_empty());
    if is_held && lease.and_then(expiry).is_some_and(|expiry| expiry > reading.now()) {
        return Ok("The operator holds its lease.".into());
    }
    let (name, status) = (full_name(deployment), deployment.status.clone().unwrap_or_default());
    match (status.observed_generation, status.ready_replicas.unwrap_or(0)) {
        (None, _) => Err(skip(format!("Deployment {name} has no status yet."))),
        (_, 0) => Err(fail(
            format!("Deployment {name} has no ready pod. {effect}"),
            "Start it, or read its log.",
        )),
        _ => Ok(format!("Deployment {name} is ready.")),
    }
}

pub fn agents(reading: &Reading) -> Checked {
    earlier::none_is_left(&reading.earlier_groups)?;
    if let Some(problem) = agents::unmigrated(&reading.snapshot) {
        return Err(problem);
    }
    let proxy = proxy(reading)?;
    let namespace = proxy.namespace();
    let daemon_set = looked_up(&reading.snapshot.daemon_set)?;
    if let Some(problem) = daemon_set.and_then(agents::foreign) {
        return Err(problem);
    }
    reading.snapshot.pods.known()?;
    reading.snapshot.pod_refusals.known()?;
    let agents = agents::assess(&reading.snapshot).ok_or_else(|| match decide(&reading.snapshot) {
        Decision::Remove(problem) if problem.reason == Reason::Removed => problem,
        _ => fail(
            format!("No agents are deployed in namespace {namespace}."),
            format!(
                "See `kubectl -n {namespace} describe {RESOURCE} default`. If it has no status, \
                 check that the operator runs there."
            ),
        ),
    })?;
    let summary = from_verdict(agents.verdict())?;

    // We read with other rights than the operator's, so only its status shows what it may not do.
    use Reason::{APIError, ChallengesForbidden, ConflictingManager};
    if let Some((Truth::True, ChallengesForbidden | APIError | ConflictingManager)) =
        proxy.status.state(ConditionType::Degraded)
        && let Some(said) = proxy.status.condition(ConditionType::Degraded)
    {
        return Err(fail(
            format!("The operator reports {}: {}", said.reason, sanitized(&said.message)),
            format!("See `kubectl -n {namespace} describe {RESOURCE} default`."),
        ));
    }
    let problem = account::problem(&reading.snapshot)
        .filter(|problem| problem.reason == Reason::CertManagerMissing);
    let problem =
        problem.or_else(|| account::cluster_issuer(&plan(reading).ok()?, &reading.snapshot));
    match (problem, strays(reading)) {
        (Some(problem), _) => Err(problem),
        (None, Some(strays)) => Err(warn(strays, "Delete it.")),
        (None, None) => Ok(summary),
    }
}

fn proxy(reading: &Reading) -> Result<&ProxyObject> {
    if let Seen::KindNotServed = reading.snapshot.proxy {
        return Err(missing_kind());
    }
    looked_up(&reading.snapshot.proxy)?.ok_or_else(|| {
        let strays = strays(reading).map(|strays| format!(" {strays}")).unwrap_or_default();
        fail(
            format!("There is no HTTP01Proxy in the operator's namespace.{strays}"),
            "Run `proxy-operator certificate order`, or create one there, named default.",
        )
    })
}

/// Names the objects that the operator does not see.
fn strays(reading: &Reading) -> Option<String> {
    let home = &reading.location.operator_namespace;
    let strays = reading
        .surroundings
        .proxies
        .items()
        .iter()
        .filter(|proxy| proxy.metadata.namespace != *home);
    let names = Some(some_of(strays.map(full_name))).filter(|names| !names.is_empty())?;
    Some(format!("HTTP01Proxy {names} has no effect, as the operator runs in another namespace."))
}
