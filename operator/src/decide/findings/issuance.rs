//! cert-manager's side of a challenge.

use k8s_openapi::api::networking::v1::{Ingress, IngressClass, IngressRule};
use kube::ResourceExt;
use proxy_common::settings::HostName;

use super::{Checked, Finding, need, need_all};
use crate::{
    kinds::cert_manager::{Challenge, SOLVER_LABEL},
    snapshot::{AdminSnapshot, Seen},
    text::{full_name, quoted},
};

const ROUTE_CONTROLLER: &str = "openshift.io/ingress-to-route";

pub fn rules_for<'a>(
    ingress: &'a Ingress,
    host: &'a HostName,
) -> impl Iterator<Item = &'a IngressRule> {
    let rules = ingress.spec.iter().flat_map(|spec| spec.rules.iter().flatten());
    rules.filter(|rule| rule.host.as_deref() == Some(host.as_str()))
}

/// OpenShift's router serves an Ingress only once it has become a Route.
pub fn solver_ingresses(admin: &AdminSnapshot, host: &HostName) -> Checked {
    if !matches!(admin.routes, Seen::Forbidden(_)) {
        need(&admin.routes, "Route")?;
    }
    let solvers = need_all(&admin.ingresses, "Ingress")?.iter().filter(|ingress| {
        ingress.labels().contains_key(SOLVER_LABEL) && rules_for(ingress, host).next().is_some()
    });
    let classes = need_all(&admin.ingress_classes, "IngressClass")?;
    for solver in solvers {
        let name = full_name(solver);
        let mut paths =
            rules_for(solver, host).flat_map(|rule| &rule.http).flat_map(|it| &it.paths);
        if paths.any(|path| path.path_type == "Exact") {
            return Err(Finding::fail(
                format!("Ingress {name} has pathType Exact, which never becomes a Route."),
                "Run cert-manager with --feature-gates=ACMEHTTP01IngressPathTypeExact=false.",
            ));
        }
        let annotated = solver.annotations().get("kubernetes.io/ingress.class");
        let class =
            annotated.or(solver.spec.as_ref().and_then(|it| it.ingress_class_name.as_ref()));
        if let Some(class) = class.filter(|class| !is_routed(class, classes)) {
            return Err(Finding::fail(
                format!("Ingress {name} has class {}, which OpenShift ignores.", quoted(class)),
                "Set ingressClassName to openshift-default in the Issuer's http01 solver.",
            ));
        }
    }
    Ok(Finding::pass(format!("No solver Ingress for {host} is left unrouted.")))
}

fn is_routed(name: &str, classes: &[IngressClass]) -> bool {
    let class = classes.iter().find(|class| class.name_any() == name);
    class.and_then(|class| class.spec.as_ref()?.controller.as_deref()) == Some(ROUTE_CONTROLLER)
}

pub fn challenges(admin: &AdminSnapshot, host: &HostName) -> Checked {
    let is_open = |challenge: &&Challenge| {
        challenge.spec.dns_name.eq_ignore_ascii_case(host.as_str())
            && challenge.status.state != "valid"
    };
    let Some(challenge) = need_all(&admin.challenges, "Challenge")?.iter().find(is_open) else {
        return Ok(Finding::pass(format!("No Challenge for {host} is waiting.")));
    };
    let or = |said: &str, unsaid: &str| quoted(if said.is_empty() { unsaid } else { said });
    Err(Finding::fail(
        format!(
            "Challenge {} is {}: {}",
            full_name(challenge),
            or(&challenge.status.state, "new"),
            or(&challenge.status.reason, "cert-manager gives no reason yet")
        ),
        "A new one needs a minute or two. If it stays, mend the other failures here; a 503 means \
         that the ingress has no route to the solver.",
    ))
}
