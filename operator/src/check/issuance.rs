//! cert-manager's side of a challenge.

use proxy_common::settings::HostName;
use serde_json::Value;

use super::{Checked, Finding, Reader, name_of};
use crate::{
    cluster::{items, kind, string},
    text::quoted,
};

pub const SOLVER_LABEL: &str = "acme.cert-manager.io/http01-solver";
const ROUTE_CONTROLLER: &str = "openshift.io/ingress-to-route";

pub fn rules_for<'a>(ingress: &'a Value, host: &'a HostName) -> impl Iterator<Item = &'a Value> {
    items(&ingress["spec"]["rules"]).filter(|rule| rule["host"] == host.as_str())
}

/// OpenShift's router serves an Ingress only once it has become a Route.
pub async fn solver_ingresses(api: Reader<'_>, host: &HostName) -> Checked {
    if !api.cluster()?.serves(&kind::ROUTE).await? {
        return Err(Finding::skip("This cluster has no kind Route."));
    }
    let mut solvers = api.list(&kind::INGRESS.all().labels(SOLVER_LABEL)).await?;
    solvers.retain(|solver| rules_for(solver, host).next().is_some());
    let classes = api.list(&kind::INGRESS_CLASS.all()).await?;
    for solver in &solvers {
        let name = name_of(solver);
        let mut paths = rules_for(solver, host).flat_map(|rule| items(&rule["http"]["paths"]));
        if paths.any(|path| path["pathType"] == "Exact") {
            return Err(Finding::fail(
                format!("Ingress {name} has pathType Exact, which never becomes a Route."),
                "Run cert-manager with --feature-gates=ACMEHTTP01IngressPathTypeExact=false.",
            ));
        }
        let annotated = solver["metadata"]["annotations"]["kubernetes.io/ingress.class"].as_str();
        let is_routed = |wanted: &&str| {
            let class = classes.iter().find(|class| class["metadata"]["name"] == *wanted);
            class.is_some_and(|class| class["spec"]["controller"] == ROUTE_CONTROLLER)
        };
        let class = annotated.or(solver["spec"]["ingressClassName"].as_str());
        if let Some(class) = class.filter(|class| !is_routed(class)) {
            return Err(Finding::fail(
                format!("Ingress {name} has class {}, which OpenShift ignores.", quoted(class)),
                "Set ingressClassName to openshift-default in the Issuer's http01 solver.",
            ));
        }
    }
    Ok(Finding::pass(format!("No solver Ingress for {host} is left unrouted.")))
}

pub async fn challenges(api: Reader<'_>, host: &HostName) -> Checked {
    let challenges = api.list(&kind::CHALLENGE.all()).await?;
    let is_open = |challenge: &&Value| {
        string(&challenge["spec"]["dnsName"]).eq_ignore_ascii_case(host.as_str())
            && challenge["status"]["state"] != "valid"
    };
    let Some(challenge) = challenges.iter().find(is_open) else {
        return Ok(Finding::pass(format!("No Challenge for {host} is waiting.")));
    };
    let said = |field, unsaid| quoted(challenge["status"][field].as_str().unwrap_or(unsaid));
    Err(Finding::fail(
        format!(
            "Challenge {} is {}: {}",
            name_of(challenge),
            said("state", "new"),
            said("reason", "cert-manager gives no reason yet")
        ),
        "A new one needs a minute or two. If it stays, mend the other failures here; a 503 means \
         that the ingress has no route to the solver.",
    ))
}
