//! Ingresses, which an admission policy keeps from the names. OpenShift turns them into Routes.

use std::collections::BTreeSet;

use kube::ResourceExt;
use model::{Match, Seen, full_name, ingress, list, some_of, strings};
use proxy_common::settings::HostName;

use super::{
    Claims, NAME, Policy, Reservation, STRANGER_FIX,
    policy::{self, Rule},
};
use crate::{Checked, fail, listed, skip, warn};

const NOT_OUR_NAMES: &str =
    "object.spec.?rules.orValue([]).all(rule, !(rule.?host.orValue('') in variables.reserved))";
const ONLY_OTHER_NAMES: &str = "!has(object.spec.defaultBackend) && \
    object.spec.rules.all(rule, has(rule.host) && !(rule.host in variables.reserved))";

pub fn reserve(policies: &Seen<Vec<Policy>>, namespace: &str, hosts: &[HostName]) -> Reservation {
    let names = list(hosts);
    if let Seen::KindNotServed = policies {
        let open = format!(
            "Any namespace can claim {names} with an Ingress. A CAA record still protects it, at a \
             CA that reads one."
        );
        return Reservation { left_open: vec![open], ..Reservation::default() };
    }
    // Whoever has banned Ingresses that catch every name keeps that ban.
    let stored = policies.items().iter().filter(|policy| policy.name_any() == NAME);
    let bans = stored.flat_map(policy::expressions).any(|cel| cel.contains("defaultBackend"));
    let mut message = format!("{names} is reserved for namespace {namespace}");
    if bans {
        message += ", so each rule needs a host that does not match it, and there can be no default \
                    backend";
    }
    let wildcard = |host: &HostName| Some(format!("*.{}", host.as_str().split_once('.')?.1));
    let rule = Rule {
        kinds: &[("networking.k8s.io", &["ingresses"])],
        reserved: strings(hosts).into_iter().chain(hosts.iter().filter_map(wildcard)).collect(),
        allows: if bans { ONLY_OTHER_NAMES } else { NOT_OUR_NAMES },
        message,
    };
    Reservation { writes: rule.enforce(NAME, namespace).into(), ..Reservation::default() }
}

pub fn judge(claims: &Claims, ours: Option<&str>, host: &HostName) -> Checked {
    let ingresses = listed(&claims.ingresses)?;
    let others = ingresses.iter().filter(|ingress| ingress.metadata.namespace.as_deref() != ours);
    let matching = others.filter_map(|other| Some((other, ingress::matches(other, host)?)));
    let (exact, broad): (Vec<_>, Vec<_>) = matching.partition(|(_, how)| *how == Match::Host);

    let namespaces: BTreeSet<_> =
        exact.iter().flat_map(|(ingress, _)| ingress.namespace()).collect();
    if let Some(ours) = ours.filter(|_| !exact.is_empty()) {
        let strangers = some_of(exact.iter().map(|(ingress, _)| full_name(*ingress)));
        let cause = format!("Ingress {strangers} claims {host} from outside namespace {ours}.");
        return Err(fail(cause, STRANGER_FIX));
    } else if namespaces.len() > 1 {
        return Err(fail(
            format!("Ingresses in several namespaces claim {host}: {}.", some_of(namespaces)),
            "Delete those outside the Certificate's namespace, and find out who made them.",
        ));
    }
    let described = some_of(broad.iter().map(|(ingress, how)| {
        let how = match how {
            Match::Host | Match::WildcardHost => "a wildcard host",
            Match::NoHost => "a rule with no host",
            Match::DefaultBackend => "a default backend",
        };
        format!("{} ({how})", full_name(*ingress))
    }));
    if !described.is_empty() {
        return Err(warn(
            format!(
                "Ingress {described} gets the requests for {host}. Agents refuse its owner's answers, but port 443 has no agent."
            ),
            "Give each of its rules a host of its own, and remove any default backend. If your \
             Certificate is in that namespace, --certificate-namespace must name it.",
        ));
    }
    match policy::reserving(claims, "networking.k8s.io", "ingresses", host) {
        Ok(Some(policy)) if ours.is_some() && policy::reserved_for(policy).as_deref() == ours => {
            Ok(format!(
                "ValidatingAdmissionPolicy {} keeps Ingresses from {host}.",
                policy.name_any()
            ))
        }
        _ => Err(skip(format!(
            "No rival claims {host} now, and we know of no policy that stops one."
        ))),
    }
}
