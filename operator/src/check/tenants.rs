//! Whoever can route the API's name at the ingress can get its certificate.

use std::collections::BTreeSet;

use proxy_common::settings::HostName;
use serde_json::Value;

use super::{
    Checked, Finding, Reader,
    issuance::{SOLVER_LABEL, rules_for},
    name_of,
};
use crate::{
    cluster::{items, kind, string},
    text::list,
};

/// The only namespace from which OpenShift's API server takes a certificate.
const OPENSHIFT_HOME: &str = "openshift-config";

/// `home` is the namespace of the API's Certificate.
pub async fn claim(api: Reader<'_>, host: &HostName, home: Option<&str>) -> Checked {
    match api.list_if_served(&kind::ROUTE.all()).await? {
        Some(routes) => by_route(api, routes, host, home.unwrap_or(OPENSHIFT_HOME)).await,
        None => by_ingress(api, host, home).await,
    }
}

async fn by_route(api: Reader<'_>, mut routes: Vec<Value>, host: &HostName, home: &str) -> Checked {
    // A Route with a subdomain has its host in its status only.
    routes.retain(|route| {
        let mut places = items(&route["status"]["ingress"]).chain([&route["spec"]]);
        places.any(|place| string(&place["host"]).eq_ignore_ascii_case(host.as_str()))
    });
    no_strangers("Route", &routes, host, home)?;
    let is_permanent = |route: &&Value| route["metadata"]["labels"][SOLVER_LABEL].is_null();
    let reservation = routes.iter().find(is_permanent).ok_or_else(|| {
        Finding::fail(
            format!("No permanent Route holds {host}, so any project could get its certificate."),
            format!(
                "Run `oc -n {home} create route edge api-name-reservation --hostname={host} \
                 --path=/reserved --service=none --port=80`."
            ),
        )
    })?;
    let routers = api.list(&kind::INGRESS_CONTROLLER.all()).await?;
    let is_open = |router: &&Value| {
        router["spec"]["routeAdmission"]["namespaceOwnership"] == "InterNamespaceAllowed"
    };
    match routers.iter().find(is_open) {
        None => Ok(Finding::pass(format!("Route {} holds {host}.", name_of(reservation)))),
        Some(router) => Err(Finding::fail(
            format!("IngressController {} lets any project add a path to {host}.", name_of(router)),
            "Set its spec.routeAdmission.namespaceOwnership to Strict, or bind the name to your \
             ACME account with a CAA record.",
        )),
    }
}

async fn by_ingress(api: Reader<'_>, host: &HostName, home: Option<&str>) -> Checked {
    let mut ingresses = api.list(&kind::INGRESS.all()).await?;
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

fn no_strangers(kind: &str, claims: &[Value], host: &HostName, home: &str) -> Result<(), Finding> {
    let strangers = list(claims.iter().filter(|claim| namespace(claim) != home).map(name_of));
    if strangers.is_empty() {
        return Ok(());
    }
    Err(Finding::fail(
        format!("{kind} {strangers} claims {host} from outside namespace {home}."),
        "Delete it, and look for certificates that you did not order. If your Certificate is in \
         that namespace, say so with --certificate-namespace.",
    ))
}

fn namespace(object: &Value) -> &str {
    string(&object["metadata"]["namespace"])
}
