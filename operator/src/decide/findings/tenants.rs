//! Whoever can route the API's name at the ingress can get its certificate.

use std::collections::BTreeSet;

use kube::ResourceExt;
use proxy_common::settings::HostName;

use super::{Checked, Finding, issuance::rules_for, need_all};
use crate::{
    kinds::{
        cert_manager::SOLVER_LABEL,
        openshift::{IngressController, Route},
    },
    snapshot::{AdminSnapshot, Seen},
    text::{full_name, list},
};

/// The only namespace from which OpenShift's API server takes a certificate.
const OPENSHIFT_HOME: &str = "openshift-config";

/// `home` is the namespace of the API's Certificate.
pub fn claim(admin: &AdminSnapshot, host: &HostName, home: Option<&str>) -> Checked {
    match admin.routes {
        Seen::KindNotServed => by_ingress(admin, host, home),
        _ => by_route(admin, host, home.unwrap_or(OPENSHIFT_HOME)),
    }
}

fn by_route(admin: &AdminSnapshot, host: &HostName, home: &str) -> Checked {
    let mut routes = need_all(&admin.routes, "Route")?.to_vec();
    routes.retain(|route| route.has_host(host.as_str()));
    no_strangers("Route", &routes, host, home)?;
    let is_permanent = |route: &&Route| !route.labels().contains_key(SOLVER_LABEL);
    let reservation = routes.iter().find(is_permanent).ok_or_else(|| {
        Finding::fail(
            format!("No permanent Route holds {host}, so any project could get its certificate."),
            format!(
                "Run `oc -n {home} create route edge api-name-reservation --hostname={host} \
                 --path=/reserved --service=none --port=80`."
            ),
        )
    })?;
    let routers = need_all(&admin.ingress_controllers, "IngressController")?;
    let is_open = |router: &&IngressController| {
        router.spec.route_admission.namespace_ownership == "InterNamespaceAllowed"
    };
    match routers.iter().find(is_open) {
        None => Ok(Finding::pass(format!("Route {} holds {host}.", full_name(reservation)))),
        Some(router) => Err(Finding::fail(
            format!(
                "IngressController {} lets any project add a path to {host}.",
                full_name(router)
            ),
            "Set its spec.routeAdmission.namespaceOwnership to Strict, or bind the name to your \
             ACME account with a CAA record.",
        )),
    }
}

fn by_ingress(admin: &AdminSnapshot, host: &HostName, home: Option<&str>) -> Checked {
    let mut ingresses = need_all(&admin.ingresses, "Ingress")?.to_vec();
    ingresses.retain(|ingress| rules_for(ingress, host).next().is_some());
    let namespaces: BTreeSet<_> = ingresses.iter().map(namespace).collect();
    match home {
        Some(home) => no_strangers("Ingress", &ingresses, host, home)?,
        None if namespaces.len() > 1 => {
            return Err(Finding::fail(
                format!("Ingresses in several namespaces claim {host}: {}.", list(namespaces)),
                "Delete those outside the Certificate's namespace, and find out who made them.",
            ));
        }
        None => {}
    }
    Err(Finding::skip(format!(
        "No rival claims {host} now. Whether one could depends on your admission policies."
    )))
}

fn no_strangers(
    kind: &str,
    claims: &[impl ResourceExt],
    host: &HostName,
    home: &str,
) -> Result<(), Finding> {
    let strangers = list(claims.iter().filter(|claim| namespace(*claim) != home).map(full_name));
    if strangers.is_empty() {
        return Ok(());
    }
    Err(Finding::fail(
        format!("{kind} {strangers} claims {host} from outside namespace {home}."),
        "Delete it, and look for certificates that you did not order. If your Certificate is in \
         that namespace, say so with --certificate-namespace.",
    ))
}

fn namespace(object: &impl ResourceExt) -> String {
    object.namespace().unwrap_or_default()
}
