//! Which requests an Ingress asks for.

use k8s_openapi::api::networking::v1::{Ingress, IngressClass, IngressRule};
use kube_core::ResourceExt;
use proxy_common::settings::HostName;

use crate::covers;

/// How an Ingress comes to be given the requests for a host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Match {
    Host,
    WildcardHost,
    NoHost,
    DefaultBackend,
}

pub fn is_default_class(class: &IngressClass) -> bool {
    let mark = class.annotations().get("ingressclass.kubernetes.io/is-default-class");
    mark.is_some_and(|mark| mark == "true")
}

pub fn rules(ingress: &Ingress) -> impl Iterator<Item = &IngressRule> {
    ingress.spec.iter().flat_map(|spec| spec.rules.iter().flatten())
}

/// The most specific way in which `ingress` matches `host`.
pub fn matches(ingress: &Ingress, host: &HostName) -> Option<Match> {
    let hosts = || rules(ingress).map(|rule| rule.host.as_deref().unwrap_or_default());
    if hosts().any(|name| super::is_host(name, host)) {
        Some(Match::Host)
    } else if hosts().any(|name| covers(name, host.as_str())) {
        Some(Match::WildcardHost)
    } else if hosts().any(str::is_empty) {
        Some(Match::NoHost)
    } else {
        ingress.spec.as_ref()?.default_backend.as_ref().map(|_| Match::DefaultBackend)
    }
}
