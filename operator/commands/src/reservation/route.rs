//! OpenShift's Routes. The router gives a host to the namespace of its oldest Route, so we keep one.

use cluster::Query;
use kube::ResourceExt;
use model::{
    CONFIG_NAMESPACE, IngressController, Reason, Route, SOLVER_LABEL, full_name, sanitized,
    some_of, strings,
};
use proxy_common::settings::HostName;
use serde_json::json;

use super::{Claims, NAME, Reservation, STRANGER_FIX};
use crate::{Checked, Result, Write, fail, listed, warn};

pub fn reserve(routes: &[Route], namespace: &str, hosts: &[HostName]) -> Reservation {
    let mut reservation = Reservation::default();
    let (routes, others) = split(routes, namespace);
    let is_name_free = routes.iter().all(|route| route.name_any() != NAME);
    for (index, host) in hosts.iter().enumerate() {
        // A Route that holds a host must stay, or a younger one of a tenant's would take over.
        let holds = |route: &&Route| route.name_any().starts_with(NAME) && route.has_host(host);
        let ours = routes.iter().copied().find(holds);
        if let Some(cause) = rival(&others, ours, host) {
            reservation.taken.get_or_insert(fail(cause, STRANGER_FIX));
        }
        let name = match ours {
            Some(holder) => holder.name_any(),
            None if index == 0 && is_name_free => NAME.into(),
            None => format!("{NAME}.{host}"),
        };
        // It needs no Service, and takes no request that anyone makes.
        let spec = json!({
            "host": host.as_str(),
            "path": "/reserved",
            "to": {"kind": "Service", "name": "none"},
            "port": {"targetPort": 80},
            "tls": {"termination": "edge"},
        });
        let route = Query::<Route>::named(&name).within(namespace);
        reservation.writes.push(Write::new(route, json!({"spec": spec})));
    }
    reservation
}

pub fn judge(claims: &Claims, ours: Option<&str>, host: &HostName) -> Checked {
    let namespace = ours.unwrap_or(CONFIG_NAMESPACE);
    let (ours, others) = split(listed(&claims.routes)?, namespace);
    let holder = holder(&ours, &others, host, namespace)?;
    match listed(&claims.routers).and_then(|routers| on_each_router(holder, routers, host)) {
        Err(failure) if failure.reason == Reason::Failed => Err(failure),
        held => none_waits(&others, host).and(held),
    }
}

/// Those in `namespace`, and the others.
fn split<'a>(routes: &'a [Route], namespace: &str) -> (Vec<&'a Route>, Vec<&'a Route>) {
    routes.iter().partition(|route| route.metadata.namespace.as_deref() == Some(namespace))
}

/// Names the Routes of other namespaces that hold the host, or will once a router has seen them.
fn rival(others: &[&Route], ours: Option<&Route>, host: &HostName) -> Option<String> {
    let wins = |route: &&Route| {
        let is_older =
            ours.is_none_or(|ours| route.creation_timestamp() <= ours.creation_timestamp());
        route.admitted_by().next().is_some() || (is_older && route.rejection().is_none())
    };
    let mut winners = others.iter().copied().filter(wins);
    match some_of(winners.clone().filter(|route| route.has_host(host)).map(full_name)).as_str() {
        "" => {
            let wildcard = winners.find(|route| route.has_wildcard(host))?;
            Some(format!("The wildcard Route {} covers {host}.", full_name(wildcard)))
        }
        names => Some(format!("Route {names} claims {host} from another namespace.")),
    }
}

fn none_waits(others: &[&Route], host: &HostName) -> Result<()> {
    let waiting = others.iter().copied().filter(|route| route.has_host(host));
    match some_of(waiting.map(full_name)).as_str() {
        "" => Ok(()),
        names => Err(warn(
            format!("Route {names} asks for {host} too. It would get it if ours were deleted."),
            "Delete it, and find out who made it.",
        )),
    }
}

/// The Route that holds the host for `namespace`.
fn holder<'a>(
    ours: &[&'a Route],
    others: &[&Route],
    host: &HostName,
    namespace: &str,
) -> Result<&'a Route> {
    let is_permanent =
        |route: &&Route| route.has_host(host) && !route.labels().contains_key(SOLVER_LABEL);
    let permanent = ours.iter().copied().filter(is_permanent);
    let best =
        permanent.max_by_key(|route| (route.rejection().is_none(), route.admitted_by().count()));
    if let Some(cause) = rival(others, best, host) {
        return Err(fail(cause, STRANGER_FIX));
    }
    let reservation = best.ok_or_else(|| {
        fail(
            format!("No permanent Route holds {host}, so any project could get its certificate."),
            format!(
                "Run `oc -n {namespace} create route edge {NAME} --hostname={host} \
                 --path=/reserved --service=none --port=80`."
            ),
        )
    })?;
    let name = full_name(reservation);
    if let Some(why) = reservation.rejection().map(sanitized) {
        return Err(fail(
            format!("A router has rejected Route {name}, which should hold {host}: {why}"),
            "Correct that, and create the Route again. Until then another project could get the certificate.",
        ));
    }
    if reservation.admitted_by().next().is_none() {
        return Err(fail(
            format!("No router has admitted Route {name}, so it does not hold {host}."),
            "Check that a router runs, and that its routeSelector and namespaceSelector include the Route.",
        ));
    }
    Ok(reservation)
}

fn on_each_router(reservation: &Route, routers: &[IngressController], host: &HostName) -> Checked {
    let name = full_name(reservation);
    let is_open = |router: &&IngressController| {
        router.spec.route_admission.namespace_ownership == "InterNamespaceAllowed"
    };
    if let Some(router) = routers.iter().find(is_open).map(full_name) {
        return Err(fail(
            format!("IngressController {router} lets any project add a path to {host}."),
            "Set its spec.routeAdmission.namespaceOwnership to Strict, or bind the name to your \
             ACME account with a CAA record.",
        ));
    }
    let routers = routers.iter().map(ResourceExt::name_any);
    let admitting = strings(reservation.admitted_by());
    let open = strings(routers.filter(|router| !admitting.contains(router)));
    if open.is_empty() {
        return Ok(format!("Route {name} holds {host}."));
    }
    // The default router is the one at the ingress VIP. Another may be out of a CA's reach.
    let grade = if open.iter().any(|router| router == "default") { fail } else { warn };
    Err(grade(
        format!(
            "Router {} has not admitted Route {name}, so another project can claim {host} there.",
            some_of(open)
        ),
        "Label the Route and its namespace so that this IngressController's selectors include them.",
    ))
}
