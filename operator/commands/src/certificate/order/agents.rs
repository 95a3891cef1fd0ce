//! The `HTTP01Proxy`, and what each mode needs beside the Issuer.

use cluster::Query;
use k8s_openapi::api::{
    networking::v1::{NetworkPolicy, NetworkPolicyIngressRule},
    rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject},
};
use model::{
    ManagementState, OPERATOR, ProxyObject, READER_ROLE, SOLVER_LABEL, SOLVER_PORT, Seen, Spec,
    Target,
    api::{Account, CertificateReference, IssuerReference},
    decide::manifests::tcp,
    is_host, list, sanitized, strings,
};
use proxy_common::settings::HostName;
use serde_json::{Value, json};

use super::{Installation, NAME, Order, vip};
use crate::{Change, Error, FilteredQuery, Location, Result};

pub const SOLVER_POLICY: &str = "http01-proxy-solver";

/// The change of the `HTTP01Proxy`, and what the operator will serve once it is made.
pub fn proxy(found: &Installation, options: &Order) -> Result<(Change, Target)> {
    let fix = "Install the chart, or give its namespace with --namespace.";
    let at = found.location.proxy().ok_or(Error::new("The operator is not installed.", fix))?;
    if matches!(found.objects.list(&at), Seen::KindNotServed) && !options.common.dry_run {
        let (cause, fix) = Location::missing_kind();
        return Err(Error::new(cause, fix));
    }
    let mut proxy = found.proxy.clone().unwrap_or_else(|| ProxyObject::new(Spec::default()));
    let mut unused_flags = Vec::new();
    if let Ok(spec) = &mut proxy.spec {
        if options.forward {
            spec.account = None;
        } else if !answers_for_our_issuer(found) {
            let namespace = found.namespace.clone();
            let issuer = Some(IssuerReference { namespace, name: NAME.into(), kind: None });
            spec.account = Some(Account { issuer, thumbprint: None });
        }
        spec.management_state = ManagementState::Managed;
        spec.api_port = spec.api_port.or(found.control_plane.api_port());
        spec.api_vips.extend(strings(vip::choose(&found.workstation.vip_hints)?));
        for (flag, field, given) in [
            ("--host", &mut spec.hosts, strings(&options.hosts)),
            ("--api-vip", &mut spec.api_vips, strings(&options.api_vips)),
            ("--ingress-vip", &mut spec.ingress_vips, strings(&options.ingress_vips)),
        ] {
            if given.is_empty() { unused_flags.push(flag) } else { *field = given }
        }
    }
    let target = found.target_of(&proxy).map_err(|error| match list(unused_flags).as_str() {
        "" => error,
        flags => Error { fix: format!("{} This command also takes {flags}.", error.fix), ..error },
    })?;
    check_hosts(found, &target.hosts)?;
    Ok((found.objects.change(at, found.proxy.as_ref(), &proxy), target))
}

/// The further change that has the operator watch the Certificate, for when that exists.
pub fn watch(found: &Installation, options: &Order, proxy: &Change) -> Option<Change> {
    let (namespace, server) = (found.namespace.clone(), Some(options.server.to_string()));
    let certificate = CertificateReference { namespace, name: NAME.into(), server };
    let mut fields = json!({"certificate": certificate});
    // `serve` sets it, but a new HTTP01Proxy knows nothing of an earlier one.
    if found.our_entry().is_some() {
        fields["apiServesCertificate"] = true.into();
    }
    Some(proxy.followed_by(&Value::Null, &json!({"spec": fields}))).filter(Change::is_needed)
}

pub fn answers_for_our_issuer(found: &Installation) -> bool {
    let issuer = found.proxy.as_ref().and_then(ProxyObject::issuer);
    issuer.is_some_and(|issuer| issuer.namespace == found.namespace && issuer.name == NAME)
}

fn check_hosts(found: &Installation, hosts: &[HostName]) -> Result<()> {
    let is_host = |name: &String| hosts.iter().any(|host| is_host(name, host));
    if let Some(internal) = found.internal_name(hosts).filter(is_host) {
        let cause = format!("Nodes call the API as {internal}, and trust only the cluster's CA.");
        return Err(Error::new(cause, "Leave that name out of --host and spec.hosts."));
    }
    let mut listed = found.our_entry().into_iter().flat_map(|entry| &entry.names);
    if let Some(lost) = listed.find(|name| !is_host(name)).map(|name| sanitized(name)) {
        return Err(Error::of_lost_name(lost));
    }
    Ok(())
}

pub fn helpers(namespace: &str) -> [FilteredQuery<'static>; 3] {
    [
        Query::<NetworkPolicy>::named(SOLVER_POLICY).within(namespace).into(),
        Query::<Role>::named(READER_ROLE).within(namespace).into(),
        Query::<RoleBinding>::named(READER_ROLE).within(namespace).into(),
    ]
}

pub fn helper_changes(found: &Installation, options: &Order) -> Vec<Change> {
    let Installation { helpers, namespace, .. } = found;
    let mut changes = reader_changes(found);
    let at = Query::named(SOLVER_POLICY).within(namespace);
    changes.extend(options.forward.then(|| helpers.change(at, None, &solver_policy())));
    changes
}

/// The chart has a Role for the usual namespace.
pub fn reader_changes(found: &Installation) -> Vec<Change> {
    let Installation { helpers, namespace, location, .. } = found;
    if namespace == model::usual_certificate_namespace(location.is_openshift) {
        return Vec::new();
    }
    let (role, binding) = reader_role(location.operator_namespace.clone());
    vec![
        helpers.change(Query::named(READER_ROLE).within(namespace), None, &role),
        helpers.change(Query::named(READER_ROLE).within(namespace), None, &binding),
    ]
}

/// Lets the operator watch the renewal, and learn the account's thumbprint from a Challenge.
fn reader_role(namespace: Option<String>) -> (Role, RoleBinding) {
    let rule = |group: &str, resources: &[&str]| PolicyRule {
        api_groups: Some(strings([group])),
        resources: Some(strings(resources)),
        verbs: strings(["list", "watch"]),
        ..PolicyRule::default()
    };
    let rules = vec![
        rule("acme.cert-manager.io", &["challenges"]),
        rule("cert-manager.io", &["certificates", "issuers"]),
    ];
    let (api_group, name) = ("rbac.authorization.k8s.io".into(), READER_ROLE.into());
    let role_ref = RoleRef { api_group, kind: "Role".into(), name };
    let (kind, name) = ("ServiceAccount".into(), OPERATOR.into());
    let operator = Subject { kind, namespace, name, api_group: None };
    let binding = RoleBinding { role_ref, subjects: Some(vec![operator]), ..Default::default() };
    (Role { rules: Some(rules), ..Role::default() }, binding)
}

/// Lets the ingress reach the solver where a namespace denies by default, as `openshift-config`
/// does from OpenShift 4.22. Routers on the host's network match no selector, so it names no source.
fn solver_policy() -> NetworkPolicy {
    let mut policy = NetworkPolicy::default();
    let spec = policy.spec.insert(Default::default());
    let selector = spec.pod_selector.get_or_insert_default();
    selector.match_labels = Some([(SOLVER_LABEL.into(), "true".into())].into());
    spec.policy_types = Some(strings(["Ingress"]));
    let ports = Some(vec![tcp(SOLVER_PORT)]);
    spec.ingress = Some(vec![NetworkPolicyIngressRule { ports, from: None }]);
    policy
}
