//! cert-manager's Certificates, Orders and Challenges, which an admission policy keeps from the names.

use k8s_openapi::api::admissionregistration::v1::NamedRuleWithOperations;
use kube::ResourceExt;
use model::{Seen, list};
use proxy_common::settings::HostName;

use super::{
    Claims, Policy, Reservation,
    policy::{self, Rule},
};
use crate::{Checked, listed, warn};

pub const POLICY: &str = "api-name-acme";
const TOO_OLD: &str = "Admission policies need Kubernetes 1.30 or OpenShift 4.17.";

/// The namespace that our policy exempts, unless someone has added another.
pub fn reserved_for(policy: &Policy) -> Option<String> {
    let selector = policy.spec.clone()?.match_constraints?.namespace_selector?;
    let [only] = selector.match_expressions?.try_into().ok()?;
    let [namespace] = only.values?.try_into().ok()?;
    Some(namespace)
}

pub fn reserve(
    policies: &Seen<Vec<Policy>>,
    namespace: &str,
    hosts: &[HostName],
    reservation: &mut Reservation,
) {
    if let Seen::KindNotServed = policies {
        let open = "Here any namespace can block renewal with a Challenge for the name.";
        return reservation.left_open.push(format!("{TOO_OLD} {open}"));
    }
    let rule = Rule {
        kinds: &[
            ("cert-manager.io", &["certificates"]),
            ("acme.cert-manager.io", &["orders", "challenges"]),
        ],
        reserved: hosts.iter().flat_map(|host| [host.to_string(), format!("{host}.")]).collect(),
        allows: "(object.spec.?dnsNames.orValue([]) + \
                 [object.spec.?commonName.orValue(''), object.spec.?dnsName.orValue('')])\
                 .all(name, !(name.trim().lowerAscii() in variables.reserved))",
        message: format!("{} is reserved for namespace {namespace}", list(hosts)),
    };
    reservation.writes.extend(rule.enforce(POLICY, namespace));
}

/// We do not evaluate CEL. A policy counts if it is enforced, covers new Challenges, and has the
/// host as a string in one of its expressions.
pub fn judge(Claims { policies, bindings, .. }: &Claims, host: &HostName) -> Checked {
    let open = format!("so any namespace can block renewal with a Challenge for {host}");
    if let Seen::KindNotServed = policies {
        let fix = format!("{TOO_OLD} Until then, run this check regularly.");
        return Err(warn(format!("This cluster has no admission policies, {open}."), fix));
    }
    let specs = listed(bindings)?.iter().flat_map(|binding| &binding.spec);
    let denying =
        specs.filter(|spec| spec.validation_actions.iter().flatten().any(|it| it == "Deny"));
    let enforced = Vec::from_iter(denying.flat_map(|spec| spec.policy_name.clone()));
    let reserving = listed(policies)?.iter().filter(|policy| names_host(policy, host));
    match reserving.map(Policy::name_any).find(|name| enforced.contains(name)) {
        Some(name) => Ok(format!("ValidatingAdmissionPolicy {name} reserves {host}.")),
        None => Err(warn(
            format!("No admission policy reserves the name for cert-manager's kinds, {open}."),
            "`proxy-operator certificate order` creates one, and with --dry-run only prints it.",
        )),
    }
}

fn names_host(policy: &Policy, host: &HostName) -> bool {
    let has = |list: &Option<Vec<String>>, wanted| {
        list.iter().flatten().any(|item| item == wanted || item == "*")
    };
    let covers_challenges = |rule: &NamedRuleWithOperations| {
        has(&rule.api_groups, "acme.cert-manager.io")
            && has(&rule.resources, "challenges")
            && has(&rule.operations, "CREATE")
    };
    let constraints = policy.spec.iter().flat_map(|spec| &spec.match_constraints);
    let mut rules = constraints.flat_map(|constraints| constraints.resource_rules.iter().flatten());
    let mut strings = policy::expressions(policy).flat_map(|cel| cel.split(['\'', '"']));
    rules.any(covers_challenges) && strings.any(|string| string == host.as_str())
}
