//! Whether the ingress will send a forwarded challenge to cert-manager's solver.

use cluster::Query;
use k8s_openapi::api::networking::v1::{Ingress, IngressClass};
use kube::ResourceExt;
use model::{Match, Route, SOLVER_LABEL, Seen, full_name, ingress, list, sanitized};
use proxy_common::settings::HostName;

use super::{Issuance, cert_manager, issuance};
use crate::{Checked, Finding, check::Survey, fail, listed, warn};

const ROUTE_CONTROLLER: &str = "openshift.io/ingress-to-route";
const EXACT_FIX: &str =
    "Run cert-manager with --feature-gates=ACMEHTTP01IngressPathTypeExact=false.";

/// Judges the solvers' Ingresses that exist, and those that our Issuers would create.
pub fn is_routed(survey: &Survey, host: &HostName) -> Checked {
    let (routes, ingresses) =
        (survey.reservation.list(&Query::all()), survey.reservation.list(&Query::all()));
    let certificates = issuance::certificates(survey, host);
    for certificate in &certificates {
        next_ingress(Issuance { survey, certificate, host })?;
    }
    if !certificates.is_empty() && matches!(routes, Seen::KindNotServed) {
        return Ok(format!("A solver's Ingress for {host} will have a class that exists."));
    }
    let (routes, classes) = (listed(&routes)?, listed(&survey.ingress_classes)?);
    let is_our_solver = |it: &&Ingress| {
        it.labels().contains_key(SOLVER_LABEL)
            && it.metadata.namespace == survey.location.certificate_namespace
            && ingress::matches(it, host) == Some(Match::Host)
    };
    for solver in listed(&ingresses)?.iter().filter(is_our_solver) {
        has_route(solver, routes, classes)?;
    }
    Ok(format!("No solver Ingress for {host} is left unrouted."))
}

fn next_ingress(issuance: Issuance) -> Result<(), Finding> {
    // A solver with a name adds its path to an Ingress that exists, whatever that one's class is.
    let Some(solver) = issuance.solver().ok().filter(|solver| solver.name.is_empty()) else {
        return Ok(());
    };
    let (survey, issuer) = (issuance.survey, issuance.certificate.issuer_title());
    let classes = listed(&survey.ingress_classes)?;
    let class = solver.class_name();

    if survey.reservation.serves::<Route>() {
        if let Some(class) = class.filter(|class| !becomes_route(class, classes)) {
            let cause =
                format!("{issuer} has class {}, which OpenShift ignores.", sanitized(class));
            return Err(fail(cause, class_fix(routed(classes))));
        }
        if cert_manager::writes_exact_paths(&survey.cert_manager) {
            let cause = "This cert-manager writes pathType Exact, which never becomes a Route.";
            return Err(fail(cause, EXACT_FIX));
        }
        return Ok(());
    }
    let fix = class_fix(classes.iter());
    match class {
        None if classes.iter().any(ingress::is_default_class) => Ok(()),
        None => {
            Err(warn(format!("{issuer} names no class, and no IngressClass is the default."), fix))
        }
        Some(class) if classes.iter().any(|it| it.name_any() == class) => Ok(()),
        Some(class) => {
            // The older field becomes an annotation, which a controller can serve with no IngressClass.
            let grade = if solver.ingress_class_name.is_some() { fail } else { warn };
            let cause =
                format!("{issuer} has class {}, which is no IngressClass.", sanitized(class));
            Err(grade(cause, fix))
        }
    }
}

/// OpenShift's router serves an Ingress only once it has become a Route.
fn has_route(solver: &Ingress, routes: &[Route], classes: &[IngressClass]) -> Result<(), Finding> {
    let name = full_name(solver);
    let mut paths = ingress::rules(solver).flat_map(|rule| &rule.http).flat_map(|http| &http.paths);
    if paths.any(|path| path.path_type == "Exact") {
        let cause = format!("Ingress {name} has pathType Exact, which never becomes a Route.");
        return Err(fail(cause, EXACT_FIX));
    }
    let class = solver.annotations().get("kubernetes.io/ingress.class");
    let class = class.or(solver.spec.as_ref().and_then(|spec| spec.ingress_class_name.as_ref()));
    if let Some(class) = class.filter(|class| !becomes_route(class, classes)) {
        let cause =
            format!("Ingress {name} has class {}, which OpenShift ignores.", sanitized(class));
        return Err(fail(cause, class_fix(routed(classes))));
    }
    let is_its_route = |route: &&Route| {
        let mut owners = route.owner_references().iter();
        route.namespace() == solver.namespace() && owners.any(|it| it.name == solver.name_any())
    };
    let route = routes.iter().find(is_its_route).ok_or_else(|| {
        fail(
            format!("Ingress {name} has no Route."),
            "It should have one within seconds. Check the pods in namespace \
             openshift-route-controller-manager.",
        )
    })?;
    match route.rejection() {
        _ if route.admitted_by().next().is_some() => Ok(()),
        why => Err(fail(
            format!(
                "No router has admitted Route {} of Ingress {name}: {}",
                full_name(route),
                why.map_or("none has considered it.".to_owned(), sanitized)
            ),
            "Delete any other namespace's Route for the host. Check that a router runs, and that \
             its selectors include this Route.",
        )),
    }
}

fn becomes_route(class: &str, classes: &[IngressClass]) -> bool {
    routed(classes).any(|routed| routed.name_any() == class)
}

/// The classes whose Ingresses OpenShift turns into Routes.
fn routed(classes: &[IngressClass]) -> impl Iterator<Item = &IngressClass> {
    classes.iter().filter(|class| {
        class.spec.as_ref().and_then(|spec| spec.controller.as_deref()) == Some(ROUTE_CONTROLLER)
    })
}

fn class_fix<'a>(usable: impl Iterator<Item = &'a IngressClass>) -> String {
    match list(usable.map(ResourceExt::name_any)).as_str() {
        "" => "No IngressClass here can be used. Install or repair the ingress controller, or use \
               account mode, which needs none."
            .to_owned(),
        names => format!("Set ingressClassName in the Issuer's http01 solver to one of: {names}."),
    }
}
