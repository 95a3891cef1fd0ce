//! Whoever can route the API's name at the ingress can get its certificate.

use std::collections::BTreeSet;

use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;
use proxy_common::settings::HostName;

use super::finding::{Checked, Finding, fail, listed, skip, warn};
use crate::{
    kinds::{
        cert_manager::SOLVER_LABEL,
        ingress::{self, Match},
        openshift::{CONFIG_NAMESPACE, IngressController, Route},
    },
    snapshot::{AdminSnapshot, Seen},
    text::{full_name, sanitized, some_of},
};

const STRANGER_FIX: &str = "Delete it, and look for certificates that you did not order. If your \
                            Certificate is in that namespace, say so with --certificate-namespace.";

pub fn is_ours(admin: &AdminSnapshot, host: &HostName) -> Checked {
    let home = admin.home.namespace.as_deref();
    match &admin.routes {
        Seen::KindNotServed => by_ingress(listed(&admin.ingresses)?, host, home),
        routes => {
            let reservation = by_route(listed(routes)?, host, home.unwrap_or(CONFIG_NAMESPACE))?;
            on_each_router(reservation, listed(&admin.ingress_controllers)?, host)
        }
    }
}

/// The Route that holds the host for `home`. The router gives a host to the oldest claim.
fn by_route<'a>(routes: &'a [Route], host: &HostName, home: &str) -> Result<&'a Route, Finding> {
    let (ours, others): (Vec<_>, Vec<_>) =
        routes.iter().partition(|route| route.metadata.namespace.as_deref() == Some(home));
    let strangers = some_of(others.iter().filter(|it| it.has_host(host)).map(|it| full_name(*it)));
    if !strangers.is_empty() {
        let cause = format!("Route {strangers} claims {host} from outside namespace {home}.");
        return Err(fail(cause, STRANGER_FIX));
    }
    let permanent =
        ours.into_iter().filter(|it| it.has_host(host) && !it.labels().contains_key(SOLVER_LABEL));
    let best = permanent.max_by_key(|it| (it.rejection().is_none(), it.admitted_by().count()));
    let reservation = best.ok_or_else(|| {
        fail(
            format!("No permanent Route holds {host}, so any project could get its certificate."),
            format!(
                "Run `oc -n {home} create route edge api-name-reservation --hostname={host} \
                 --path=/reserved --service=none --port=80`."
            ),
        )
    })?;

    // Routers refuse wildcards unless they are told otherwise, and a refused one holds nothing.
    let wins = |wildcard: &&Route| {
        let is_older = wildcard.creation_timestamp() <= reservation.creation_timestamp();
        wildcard.has_wildcard(host)
            && (wildcard.admitted_by().next().is_some()
                || (is_older && wildcard.rejection().is_none()))
    };
    if let Some(wildcard) = others.into_iter().find(wins) {
        let cause = format!("The wildcard Route {} covers {host}.", full_name(wildcard));
        return Err(fail(cause, STRANGER_FIX));
    }
    let name = full_name(reservation);
    if let Some(why) = reservation.rejection() {
        return Err(fail(
            format!(
                "A router has rejected Route {name}, which should hold {host}: {}",
                sanitized(why)
            ),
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
    if let Some(router) = routers
        .iter()
        .find(|it| it.spec.route_admission.namespace_ownership == "InterNamespaceAllowed")
    {
        return Err(fail(
            format!(
                "IngressController {} lets any project add a path to {host}.",
                full_name(router)
            ),
            "Set its spec.routeAdmission.namespaceOwnership to Strict, or bind the name to your \
             ACME account with a CAA record.",
        ));
    }
    let routers = routers.iter().map(ResourceExt::name_any);
    let open =
        Vec::from_iter(routers.filter(|router| reservation.admitted_by().all(|it| it != router)));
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

fn by_ingress(ingresses: &[Ingress], host: &HostName, home: Option<&str>) -> Checked {
    let others = ingresses.iter().filter(|it| it.metadata.namespace.as_deref() != home);
    let claims = others.filter_map(|it| Some((it, ingress::matches(it, host)?)));
    let (exact, broad): (Vec<_>, Vec<_>) = claims.partition(|(_, how)| *how == Match::Host);

    let namespaces: BTreeSet<_> = exact.iter().flat_map(|(it, _)| it.namespace()).collect();
    if let Some(home) = home.filter(|_| !exact.is_empty()) {
        let strangers = some_of(exact.iter().map(|(it, _)| full_name(*it)));
        let cause = format!("Ingress {strangers} claims {host} from outside namespace {home}.");
        return Err(fail(cause, STRANGER_FIX));
    } else if namespaces.len() > 1 {
        return Err(fail(
            format!("Ingresses in several namespaces claim {host}: {}.", some_of(namespaces)),
            "Delete those outside the Certificate's namespace, and find out who made them.",
        ));
    }
    let described = some_of(broad.iter().map(|(it, how)| {
        let how = match how {
            Match::Host | Match::WildcardHost => "a wildcard host",
            Match::NoHost => "a rule with no host",
            Match::DefaultBackend => "a default backend",
        };
        format!("{} ({how})", full_name(*it))
    }));
    if !described.is_empty() {
        return Err(fail(
            format!(
                "Ingress {described} gets the requests for {host}, so its owner could answer a challenge."
            ),
            "Give each of its rules a host of its own, and remove any default backend. If your \
             Certificate is in that namespace, say so with --certificate-namespace.",
        ));
    }
    Err(skip(format!(
        "No rival claims {host} now. Whether one could depends on your admission policies."
    )))
}
