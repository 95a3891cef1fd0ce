//! What has become of the solver that cert-manager makes for each Challenge.

use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;
use model::{
    Challenge, Match, ProxyObject, Route, SOLVER_LABEL, decide::challenges, full_name, ingress,
    is_host, sanitized,
};
use proxy_common::settings::HostName;

use super::issuance::HostCertificate;
use crate::{Checked, Reading, Result, fail, listed};

/// In either mode cert-manager goes no further until the pod, the Service and the Ingress exist.
pub fn has_started(HostCertificate { reading, host, .. }: HostCertificate) -> Checked {
    let is_ours =
        |challenge: &&Challenge| challenge.is_open() && is_host(&challenge.spec.dns_name, host);
    let forwards = reading.proxy().is_some_and(ProxyObject::forwards);
    for challenge in listed(&reading.issuance.challenges)?.iter().filter(is_ours) {
        let status = &challenge.status;
        if status.processing && !status.presented && !status.reason.is_empty() {
            return Err(fail(
                format!("cert-manager cannot make a solver. {}", challenges::describe(challenge)),
                "Have the namespace admit its pod, its Service and its Ingress. Account mode needs that too.",
            ));
        }
        let pods = listed(&reading.issuance.solver_pods)?;
        if let Some(problem) = challenges::stuck_solver(challenge, pods).filter(|_| forwards) {
            return Err(problem);
        }
    }
    Ok(format!("No solver for {host} is stuck. `proxy-operator certificate renew` tries one."))
}

/// OpenShift's router serves an Ingress only once it has become a Route.
pub fn is_routed(reading: &Reading, host: &HostName) -> Checked {
    let claims = &reading.surroundings.claims;
    let routes = listed(&claims.routes)?;
    let is_our_solver = |solver: &&Ingress| {
        solver.labels().contains_key(SOLVER_LABEL)
            && solver.metadata.namespace == reading.location.certificate_namespace
            && ingress::matches(solver, host) == Some(Match::Host)
    };
    for solver in listed(&claims.ingresses)?.iter().filter(is_our_solver) {
        has_route(solver, routes)?;
    }
    Ok(format!("No solver Ingress for {host} is left unrouted."))
}

fn has_route(solver: &Ingress, routes: &[Route]) -> Result<()> {
    let name = full_name(solver);
    let is_its_route = |route: &&Route| {
        let mut owners = route.owner_references().iter();
        route.namespace() == solver.namespace()
            && owners.any(|owner| owner.name == solver.name_any())
    };
    let Some(route) = routes.iter().find(is_its_route) else {
        return Err(fail(format!("Ingress {name} has no Route."), why_unrouted(solver)));
    };
    if route.admitted_by().next().is_some() {
        return Ok(());
    }
    let why = route.rejection().map_or("none has considered it.".to_owned(), sanitized);
    Err(fail(
        format!("No router has admitted Route {} of Ingress {name}: {why}", full_name(route)),
        "Delete any other namespace's Route for the host. Check that a router runs, and that its \
         selectors include this Route.",
    ))
}

fn why_unrouted(solver: &Ingress) -> String {
    let mut paths = ingress::rules(solver).flat_map(|rule| &rule.http).flat_map(|http| &http.paths);
    if paths.any(|path| path.path_type == "Exact") {
        return "OpenShift ignores its pathType, so run cert-manager with \
                --feature-gates=ACMEHTTP01IngressPathTypeExact=false."
            .into();
    }
    let class = solver.annotations().get("kubernetes.io/ingress.class");
    let class = class.or(solver.spec.as_ref().and_then(|spec| spec.ingress_class_name.as_ref()));
    format!(
        "If its class {} is not a router's, give another with `proxy-operator certificate order \
         --forward --ingress-class NAME`. Otherwise check the pods in namespace \
         openshift-route-controller-manager.",
        sanitized(class.map_or("(none)", String::as_str))
    )
}
