//! The API, the platform and the agents, judged as the controller judges them.

use super::{Checked, Finding, need, need_all};
use crate::{
    api::{ProxyObject, Spec},
    decide::{Plan, agents, plan},
    snapshot::{ApiError, Seen, Snapshot},
    text::{full_name, list},
};

pub fn api(snapshot: &Snapshot, server: &str) -> Checked {
    let Seen::Failed(ApiError { cause, code, .. }) = &snapshot.admin.api else {
        return Ok(Finding::pass(format!("{server} answers, and the kubeconfig trusts it.")));
    };
    // rustls's error arrives inside several that cannot be looked into, so its words must do.
    Err(if cause.contains("certificate expired") {
        Finding::fail(
            format!("The certificate of {server} has expired."),
            "Agents serve without the API, so cert-manager can still renew it. To see why it has \
             not, use `kubectl --insecure-skip-tls-verify`, or a kubeconfig on a control-plane node.",
        )
    } else if cause.contains("invalid peer certificate") {
        Finding::fail(
            format!("The kubeconfig does not trust the certificate of {server} ({cause})."),
            "If the API has a new certificate, add its CA to the kubeconfig's \
             certificate-authority-data, or remove that field to use the system's roots.",
        )
    } else if *code == Some(401) {
        Finding::fail(format!("{server} refuses the kubeconfig's credentials."), "Log in again.")
    } else {
        Finding::fail(
            format!("{server} does not answer: {cause}."),
            "Check the kubeconfig's server, and the network from here.",
        )
    })
}

fn object(snapshot: &Snapshot) -> Result<&ProxyObject, Finding> {
    if let Seen::KindNotServed = snapshot.admin.proxies {
        return Err(Finding::fail(
            "This cluster has no kind HTTP01Proxy in that API group.",
            "Install the chart, or give its group with --api-group.",
        ));
    }
    match need_all(&snapshot.admin.proxies, "HTTP01Proxy")? {
        [proxy] => Ok(proxy),
        [] => Err(Finding::fail(
            "There is no HTTP01Proxy in the operator's namespace.",
            "Create one there, named default; the chart's notes print it.",
        )),
        several => Err(Finding::fail(
            format!("Several objects could be the proxy: {}.", list(several.iter().map(full_name))),
            "Delete those outside the operator's namespace, or choose one with --namespace.",
        )),
    }
}

/// Before there is an object, this shows what the smallest one would get.
pub fn plan(snapshot: &Snapshot) -> Result<Plan, Finding> {
    let proxy = snapshot.proxy.found();
    let spec = proxy.map_or(Ok(Spec::default()), |proxy| proxy.spec.clone());
    let spec = spec.map_err(|why| plan::invalid("spec", why))?;
    if proxy.is_none() || !matches!(snapshot.infrastructure, Seen::KindNotServed) {
        need(&snapshot.infrastructure, "Infrastructure")?;
    }
    Ok(plan::plan(&spec, snapshot)?)
}

pub fn platform(snapshot: &Snapshot) -> Checked {
    let settings = plan(snapshot)?.settings;
    let answers = match &settings.account {
        Some(account) => format!("ACME account {account}"),
        None => format!("the ingress at {}", list(&settings.ingress_vips)),
    };
    Ok(Finding::pass(format!(
        "{} at {}; {answers}.",
        list(&settings.hosts),
        list(&settings.api_vips)
    )))
}

pub fn agents(snapshot: &Snapshot) -> Checked {
    let namespace = object(snapshot)?.namespace();
    if let Some(problem) = need(&snapshot.daemon_set, "DaemonSet")?.and_then(agents::foreign) {
        return Err(problem.into());
    }
    need(&snapshot.pods, "Pod")?;
    need(&snapshot.pod_refusals, "Event")?;
    let agents = agents::assess(snapshot).ok_or_else(|| {
        Finding::fail(
            format!("No agents are deployed in namespace {namespace}."),
            format!(
                "See `kubectl -n {namespace} describe http01proxy default`. If it has no status, \
                 check that the operator runs there."
            ),
        )
    })?;
    Ok(agents.verdict().into())
}
