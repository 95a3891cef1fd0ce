//! The platform and the agents, judged as the operator judges them, so that it need not be running.

use model::{
    AgentPlan, ConditionType, Decision, ProxyObject, Reason, Seen, Spec, Truth,
    api::{KIND, RESOURCE},
    decide::{account, agents, decide, plan},
    full_name, list, sanitized, some_of,
};

use crate::{
    Checked, Error, Finding, Location, check::Survey, fail, from_verdict, looked_up, read, warn,
};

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
        None => format!(
            "the ingress at {}, for ACME account {}",
            list(&settings.ingress_vips),
            list(&settings.allowed_accounts)
        ),
        Some(_) => "account mode".to_owned(),
    };
    Ok(format!("{} at {}; {answers}.", list(&settings.hosts), list(&settings.api_vips)))
}

pub fn agents(survey: &Survey) -> Checked {
    if let Some(Error { cause, fix, .. }) = &survey.migration {
        return Err(fail(cause, fix));
    }
    if let Some(problem) = agents::unmigrated(&survey.snapshot) {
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
    let problem =
        account::problem(&survey.snapshot).filter(|it| it.reason == Reason::CertManagerMissing);
    let problem =
        problem.or_else(|| account::cluster_issuer(&plan(survey).ok()?, &survey.snapshot));
    match (problem, strays(survey)) {
        (Some(problem), _) => Err(problem.into()),
        (None, Some(strays)) => Err(warn(strays, "Delete it.")),
        (None, None) => Ok(summary),
    }
}

fn proxy(survey: &Survey) -> Result<&ProxyObject, Finding> {
    if let Seen::KindNotServed = survey.snapshot.proxy {
        let (cause, fix) = Location::missing_kind();
        return Err(fail(cause, fix));
    }
    read(&survey.snapshot.proxy, KIND)?.ok_or_else(|| {
        let strays = strays(survey).map(|strays| format!(" {strays}")).unwrap_or_default();
        fail(
            format!("There is no HTTP01Proxy in the operator's namespace.{strays}"),
            "Run `proxy-operator certificate order`, or create one there, named default.",
        )
    })
}

/// Names the objects that the operator does not see.
fn strays(survey: &Survey) -> Option<String> {
    let home = &survey.location.operator_namespace;
    let strays = survey.proxies.items().iter().filter(|proxy| proxy.metadata.namespace != *home);
    let names = Some(some_of(strays.map(full_name))).filter(|names| !names.is_empty())?;
    Some(format!("HTTP01Proxy {names} has no effect, as the operator runs in another namespace."))
}
