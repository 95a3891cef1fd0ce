//! The `HTTP01Proxy`, and what each mode needs beside the Issuer.

use cluster::Query;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use model::{
    CERTIFICATE_NAME as NAME, ManagementState, ProxyObject, READER_ROLE, SOLVER_LABEL, SOLVER_PORT,
    Seen, Spec, Target,
    api::{Account, IssuerReference},
    decide::plan::invalid,
    is_host, list, sanitized, strings, usual_certificate_namespace,
};
use proxy_common::settings::HostName;
use serde_json::json;

use super::vip;
use crate::{
    Reading, Result,
    certificate::options::Order,
    fail,
    reading::{helpers::SOLVER_POLICY, missing_kind},
    write::{Write, grant},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Account,
    Forwarding,
}

/// A spec, and what the operator will serve by it.
#[derive(Clone)]
pub struct Agents {
    pub spec: Spec,
    pub target: Target,
}

/// The agents as they are to end up. Whatever the command line leaves out stays as it is.
pub fn wanted(reading: &Reading, options: &Order) -> Result<Agents> {
    reading.location.operator()?;
    if matches!(reading.snapshot.proxy, Seen::KindNotServed) && !options.common.dry_run {
        return Err(missing_kind());
    }
    let mut spec = match reading.proxy() {
        Some(proxy) => proxy.spec.clone().map_err(|why| invalid("spec", why))?,
        None => Spec::default(),
    };
    let keeps_forwarding =
        options.server.is_none() && reading.proxy().is_some_and(ProxyObject::forwards);
    if options.forward || keeps_forwarding {
        spec.account = None;
    } else if !answers_for_our_issuer(reading) {
        let issuer = IssuerReference {
            namespace: reading.namespace().into(),
            name: NAME.into(),
            kind: None,
        };
        spec.account = Some(Account { issuer: Some(issuer), thumbprint: None });
    }
    spec.management_state = ManagementState::Managed;
    spec.api_port = reading.stated_api_port();
    spec.api_vips.extend(strings(vip::choose(&reading.workstation.vip_hints)?));
    let mut unused_flags = Vec::new();
    for (flag, field, given) in [
        ("--host", &mut spec.hosts, strings(&options.hosts)),
        ("--api-vip", &mut spec.api_vips, strings(&options.api_vips)),
        ("--ingress-vip", &mut spec.ingress_vips, strings(&options.ingress_vips)),
    ] {
        if given.is_empty() { unused_flags.push(flag) } else { *field = given }
    }
    let target = reading.target_of(&spec).map_err(|mut problem| {
        if !unused_flags.is_empty() {
            problem.fix += &format!(" This command also takes {}.", list(unused_flags));
        }
        problem
    })?;
    check_hosts(reading, &target.hosts)?;
    Ok(Agents { spec, target })
}

/// Agents that can renew both the present Certificate and the wanted one: they keep each name, each
/// VIP that works, and account mode, which does with either kind of solver. While the Certificate has
/// another Issuer than ours, they keep whichever mode they have.
pub fn interim(reading: &Reading, wanted: &Agents) -> Agents {
    let (Some(present), Ok(target)) = (reading.spec(), reading.target()) else {
        return wanted.clone();
    };
    let mut spec = wanted.spec.clone();
    let from = reading.certificate().map(|certificate| &certificate.spec.issuer_ref);
    let has_other_issuer = from.is_some_and(|from| !from.is_issuer_named(NAME));
    if has_other_issuer || spec.account.is_none() {
        spec.account.clone_from(&present.account);
    }
    let dropped = strings(target.hosts.iter().filter(|host| !wanted.target.hosts.contains(host)));
    if !dropped.is_empty() {
        spec.hosts = [strings(&wanted.target.hosts), dropped].concat();
    }
    let answering = reading.workstation.answering_vips.iter();
    let dropped = strings(answering.filter(|vip| !wanted.target.api_vips.contains(vip)));
    if !dropped.is_empty() {
        spec.api_vips = [strings(&wanted.target.api_vips), dropped].concat();
    }
    match reading.target_of(&spec) {
        Ok(target) => Agents { spec, target },
        Err(_) => wanted.clone(),
    }
}

impl Agents {
    pub fn mode(&self) -> Mode {
        if self.spec.account.is_some() { Mode::Account } else { Mode::Forwarding }
    }

    pub fn write(&self, reading: &Reading) -> Result<Write> {
        let all = json!(self.spec);
        let mut spec = json!({});
        for field in ["account", "apiPort", "apiVIPs", "hosts", "ingressVIPs", "managementState"] {
            spec[field] = all[field].clone();
        }
        if self.spec.account.as_ref().is_some_and(|account| account.issuer.is_some()) {
            spec["account"]["thumbprint"] = json!(null);
        }
        Ok(Write::new(reading.location.proxy()?, json!({"spec": spec})))
    }
}

pub fn answers_for_our_issuer(reading: &Reading) -> bool {
    let issuer = reading.proxy().and_then(ProxyObject::issuer);
    issuer.is_some_and(|issuer| issuer.namespace == reading.namespace() && issuer.name == NAME)
}

fn check_hosts(reading: &Reading, hosts: &[HostName]) -> Result<()> {
    let is_host = |name: &String| hosts.iter().any(|host| is_host(name, host));
    if let Some(internal) = reading.internal_name(hosts).filter(is_host) {
        let cause = format!("Nodes call the API as {internal}, and trust only the cluster's CA.");
        return Err(fail(cause, "Leave that name out of --host and spec.hosts."));
    }
    match reading.names_in_use().into_iter().find(|name| !is_host(name)) {
        Some(lost) => Err(fail(
            format!(
                "The API is served as {}, which the new certificate would lack.",
                sanitized(&lost)
            ),
            "Keep that name, or first run `proxy-operator certificate withdraw`.",
        )),
        None => Ok(()),
    }
}

pub fn helpers(reading: &Reading, mode: Mode) -> Vec<Write> {
    let mut writes = reader_role(reading);
    writes.extend((mode == Mode::Forwarding).then(|| solver_policy(reading.namespace())));
    writes
}

/// Lets the operator watch the renewal, and learn the account's thumbprint from a Challenge. The
/// chart has such a Role for the usual namespace.
pub fn reader_role(reading: &Reading) -> Vec<Write> {
    if reading.namespace() == usual_certificate_namespace(reading.location.is_openshift) {
        return Vec::new();
    }
    let rule = |group: &str, resources: &[&str]| json!({"apiGroups": [group], "resources": resources, "verbs": ["list", "watch"]});
    let rules = json!([
        rule("acme.cert-manager.io", &["challenges"]),
        rule("cert-manager.io", &["certificates", "issuers"]),
    ]);
    grant(READER_ROLE, reading.namespace(), reading.location.operator().ok(), rules).into()
}

/// Lets the ingress reach the solver where a namespace denies by default, as `openshift-config`
/// does from OpenShift 4.22. Routers on the host's network match no selector, so it names no source.
fn solver_policy(namespace: &str) -> Write {
    let spec = json!({
        "podSelector": {"matchLabels": {SOLVER_LABEL: "true"}},
        "policyTypes": ["Ingress"],
        "ingress": [{"ports": [{"protocol": "TCP", "port": SOLVER_PORT}]}],
    });
    Write::new(
        Query::<NetworkPolicy>::named(SOLVER_POLICY).within(namespace),
        json!({"spec": spec}),
    )
}
