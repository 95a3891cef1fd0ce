//! Ingresses, which an admission policy keeps from the names. OpenShift turns them into Routes.

use std::collections::BTreeSet;

use cluster::Query;
use k8s_openapi::api::networking::v1::Ingress;
use kube::ResourceExt;
use model::{ApiError, Match, Route, Seen, full_name, ingress, list, some_of, strings};
use proxy_common::settings::HostName;

use super::{NAME, Policy, Request, Reservation, RouteKind, Rule, STRANGER_FIX, policy};
use crate::{Checked, FilteredQuery, Objects, fail, listed, skip, warn};

const NOT_OUR_NAMES: &str =
    "object.spec.?rules.orValue([]).all(rule, !(rule.?host.orValue('') in variables.reserved))";
const ONLY_OTHER_NAMES: &str = "!has(object.spec.defaultBackend) && \
    object.spec.rules.all(rule, has(rule.host) && !(rule.host in variables.reserved))";

pub struct Ingresses;

impl RouteKind for Ingresses {
    fn sources<'a>(&self, hosts: &'a [HostName]) -> Vec<FilteredQuery<'a>> {
        let matters =
            |claim: &Ingress| hosts.iter().any(|host| ingress::matches(claim, host).is_some());
        vec![FilteredQuery::new(Query::all(), matters)]
    }

    fn reserve(&self, request: &Request, reservation: &mut Reservation) -> Result<(), ApiError> {
        let Request { objects, namespace, hosts, .. } = *request;
        let Reservation { changes, left_open, .. } = reservation;
        let (names, remedy) =
            (list(hosts), "A CAA record still protects it, at a CA that reads one.");
        if objects.serves::<Route>() {
            return Ok(());
        } else if !objects.serves::<Policy>() {
            left_open.push(format!("Any namespace can claim {names} with an Ingress. {remedy}"));
            return Ok(());
        }
        let stored = objects.find(&Query::named(NAME))?.unwrap_or_default();
        // Whoever has banned Ingresses that catch every name keeps that ban.
        let bans = policy::expressions(&stored).any(|cel| cel.contains("defaultBackend"));
        let mut message = format!("{names} is reserved for namespace {namespace}");
        if bans {
            message += ", so each rule needs a host that does not match it, and there can be no \
                        default backend";
        }
        let wildcard = |host: &HostName| Some(format!("*.{}", host.as_str().split_once('.')?.1));
        let rule = Rule {
            kinds: &[("networking.k8s.io", &["ingresses"])],
            reserved: strings(hosts).into_iter().chain(hosts.iter().filter_map(wildcard)).collect(),
            allows: if bans { ONLY_OTHER_NAMES } else { NOT_OUR_NAMES },
            message,
        };
        changes.extend(rule.enforce(NAME, request));
        Ok(())
    }

    fn judge(&self, objects: &Objects, ours: Option<&str>, host: &HostName) -> Option<Checked> {
        let has_no_routes = matches!(objects.list(&Query::<Route>::all()), Seen::KindNotServed);
        has_no_routes.then(|| has_no_rival(listed(&objects.list(&Query::all()))?, host, ours))
    }
}

fn has_no_rival(ingresses: &[Ingress], host: &HostName, ours: Option<&str>) -> Checked {
    let others = ingresses.iter().filter(|it| it.metadata.namespace.as_deref() != ours);
    let claims = others.filter_map(|it| Some((it, ingress::matches(it, host)?)));
    let (exact, broad): (Vec<_>, Vec<_>) = claims.partition(|(_, how)| *how == Match::Host);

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
    let unknown = "Whether one could depends on your admission policies.";
    Err(skip(format!("No rival claims {host} now. {unknown}")))
}
