//! The platform and the agents, judged as the operator judges them, so that it need not be running.

use model::{
    AgentPlan, ConditionType, Decision, ProxyObject, Reason, Seen, Spec, Truth,
    api::KIND,
    decide::{account, agents, decide, plan},
    full_name, list, sanitized, some_of,
};

use crate::{Checked, Finding, check::Survey, fail, from_verdict, looked_up, read};

/// Before there is an object, this is what the smallest one would get.
pub fn plan(survey: &Survey) -> Result<AgentPlan, Finding> {
    let spec = match proxy(survey) {
        Ok(proxy) => proxy.spec.clone().map_err(|why| plan::invalid("spec", why))?,
        Err(_) => looked_up(&survey.snapshot.infrastructure).map(|_| Spec::default())?,
    };
    survey.snapshot.infrastructure.known()?;
    Ok(plan::plan(&spec, &survey.snapshot)?)
}

pub fn platform(survey: &Survey) -> Checked {
    let AgentPlan { settings, account, .. } = plan(survey)?;
    let answers = match account {
        None => format!("the ingress at {}", list(&settings.ingress_vips)),
        Some(_) => "account mode".to_owned(),
    };
    Ok(format!("{} at {}; {answers}.", list(&settings.hosts), list(&settings.api_vips)))
}

pub fn agents(survey: &Survey) -> Checked {
    if let Decision::LeaveRunning(problem) = decide(&survey.snapshot)
        && matches!(problem.reason, Reason::ForeignCRD | Reason::SpecPruned)
    {
        return Err(problem.into());
    }
    let proxy = proxy(survey)?;
    let namespace = proxy.namespace();
    let daemon_set = looked_up(&survey.snapshot.daemon_set)?;
    if let Some(problem) = daemon_set.and_then(agents::foreign) {
        return Err(problem.into());
    }
    survey.snapshot.pods.known()?;
    survey.snapshot.pod_refusals.known()?;
    let agents = agents::assess(&survey.snapshot).ok_or_else(|| match decide(&survey.snapshot) {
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
    use Reason::{APIError, ChallengesForbidden, ConflictingManager};
    if let Some((Truth::True, ChallengesForbidden | APIError | ConflictingManager)) =
        proxy.status.state(ConditionType::Degraded)
        && let Some(said) = proxy.status.condition(ConditionType::Degraded)
    {
        return Err(fail(
            format!("The operator reports {}: {}", said.reason, sanitized(&said.message)),
            format!("See `kubectl -n {namespace} describe http01proxy default`."),
        ));
    }
    let problem =
        account::problem(&survey.snapshot).filter(|it| it.reason == Reason::CertManagerMissing);
    problem.map_or(Ok(summary), |problem| Err(problem.into()))
}

fn proxy(survey: &Survey) -> Result<&ProxyObject, Finding> {
    if let Seen::KindNotServed = survey.proxies {
        let (cause, fix) = survey.location.missing_kind();
        return Err(fail(cause, fix));
    }
    let candidates = read(&survey.proxies, KIND)?.map_or(&[][..], Vec::as_slice);
    survey.snapshot.proxy.found().ok_or_else(|| {
        match some_of(candidates.iter().map(full_name)).as_str() {
            "" => fail(
                "There is no HTTP01Proxy in the operator's namespace.",
                "Create one there, named default; the chart's notes print it.",
            ),
            several => fail(
                format!("Several objects could be the proxy: {several}."),
                "Delete those outside the operator's namespace, or choose one with --namespace.",
            ),
        }
    })
}
