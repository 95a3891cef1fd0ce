//! Whether another namespace can use cert-manager to get the API's certificate, or to block it.

use k8s_openapi::api::admissionregistration::v1::{
    NamedRuleWithOperations, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use kube::ResourceExt;
use proxy_common::settings::HostName;

use super::finding::{Checked, fail, listed, warn};
use crate::{
    kinds::{is_host, issuance::Certificate},
    snapshot::{AdminSnapshot, Seen},
    text::{full_name, sanitized, some_of},
    x509::covers,
};

pub fn is_ours(admin: &AdminSnapshot, host: &HostName) -> Checked {
    let covers_host = |it: &&Certificate| it.names().any(|name| covers(name, host.as_str()));
    let certificates = listed(&admin.certificates)?.iter().filter(covers_host);
    let (ours, others): (Vec<_>, Vec<_>) =
        certificates.partition(|it| it.metadata.namespace == admin.home.namespace);
    let (rivals, wildcards): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|it| it.names().any(|name| is_host(name, host)));
    let names = |certificates: Vec<&Certificate>| some_of(certificates.into_iter().map(full_name));

    if !rivals.is_empty() {
        let place = match &admin.home.namespace {
            Some(home) => format!("A namespace other than {home} has"),
            None => "Several namespaces have".to_owned(),
        };
        return Err(fail(
            format!(
                "{place} a Certificate for {host}: {}. Whoever holds its key can pose as the API, \
                 and its Challenges block yours.",
                names(rivals)
            ),
            "Delete it and its Secret, and have the CA revoke what it issued. If it is yours, name \
             its namespace with --certificate-namespace.",
        ));
    }
    if let Some(shared) = ours.iter().find(|it| it.spec.issuer_ref.is_cluster_issuer()) {
        return Err(fail(
            format!(
                "Certificate {} comes from ClusterIssuer {}. Every namespace can order {host} with \
                 that account, and the CA may reuse your authorization and ask for no challenge.",
                full_name(*shared),
                sanitized(&shared.spec.issuer_ref.name)
            ),
            "Use an Issuer with an account of its own, and bind the name to that account with a CAA \
             record. `proxy-operator certificate order` creates one.",
        ));
    }
    if !wildcards.is_empty() {
        return Err(warn(
            format!(
                "The wildcard of Certificate {} covers {host}, so whoever holds its key can pose as the API.",
                names(wildcards)
            ),
            "Narrow its names, unless only administrators can read that namespace's Secrets.",
        ));
    }
    Ok(match &admin.home.namespace {
        Some(home) => format!("No namespace but {home} has a Certificate for {host}."),
        None => format!("No namespace has a Certificate for {host}."),
    })
}

/// We do not evaluate CEL. A policy counts if it is enforced, covers new Challenges, and has the
/// host as a string in one of its expressions.
pub fn is_reserved(admin: &AdminSnapshot, host: &HostName) -> Checked {
    listed(&admin.challenges)?;
    let open = format!("so any namespace can block renewal with a Challenge for {host}");
    if let Seen::KindNotServed = admin.admission_policies {
        let fix =
            "They need Kubernetes 1.30 or OpenShift 4.17. Until then, run this check regularly.";
        return Err(warn(format!("This cluster has no admission policies, {open}."), fix));
    }
    let bindings = listed(&admin.admission_bindings)?;
    let mut policies = listed(&admin.admission_policies)?.iter();
    match policies.find(|policy| names_host(policy, host) && is_enforced(policy, bindings)) {
        Some(policy) => {
            Ok(format!("ValidatingAdmissionPolicy {} reserves {host}.", policy.name_any()))
        }
        None => Err(warn(
            format!("No admission policy reserves the name for cert-manager's kinds, {open}."),
            "`proxy-operator certificate order` creates one, and with --dry-run only prints it.",
        )),
    }
}

fn names_host(policy: &ValidatingAdmissionPolicy, host: &HostName) -> bool {
    let Some(spec) = &policy.spec else { return false };
    let has = |list: &Option<Vec<String>>, wanted| {
        list.iter().flatten().any(|it| it == wanted || it == "*")
    };
    let covers_challenges = |rule: &NamedRuleWithOperations| {
        has(&rule.api_groups, "acme.cert-manager.io")
            && has(&rule.resources, "challenges")
            && has(&rule.operations, "CREATE")
    };
    let mut rules = spec.match_constraints.iter().flat_map(|it| it.resource_rules.iter().flatten());
    let variables = spec.variables.iter().flatten().map(|it| &it.expression);
    let expressions = spec.validations.iter().flatten().map(|it| &it.expression).chain(variables);
    let mut strings = expressions.flat_map(|expression| expression.split(['\'', '"']));
    rules.any(covers_challenges) && strings.any(|string| string == host.as_str())
}

fn is_enforced(
    policy: &ValidatingAdmissionPolicy,
    bindings: &[ValidatingAdmissionPolicyBinding],
) -> bool {
    bindings.iter().flat_map(|binding| &binding.spec).any(|binding| {
        binding.policy_name == policy.metadata.name
            && binding.validation_actions.iter().flatten().any(|action| action == "Deny")
    })
}
