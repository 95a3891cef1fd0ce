//! Whether cert-manager will be allowed to create a solver. Both modes need that: cert-manager
//! does not go on to its self check until the pod, the Service and the Ingress exist.

use k8s_openapi::api::core::v1::ResourceQuota;
use kube::ResourceExt;
use model::{Challenge, IngressSolver, full_name, is_host, sanitized};

use super::{cert_manager::flag, issuance::Issuance};
use crate::{Checked, check::CertManager, fail, listed};

pub fn is_allowed(issuance: Issuance) -> Checked {
    let (solver, survey) = (issuance.solver()?, issuance.survey);
    let namespace = issuance.namespace();

    let account = &solver.pod_template.spec.service_account_name;
    if !account.is_empty()
        && !listed(&survey.service_accounts)?.iter().any(|it| it.name_any() == *account)
    {
        let account = sanitized(account);
        return Err(fail(
            format!(
                "A solver's pod needs ServiceAccount {namespace}/{account}, which does not exist."
            ),
            format!(
                "Create it, or remove it from the podTemplate of {}.",
                issuance.certificate.issuer_title()
            ),
        ));
    }
    // A solver that exists is already counted in what a quota has used.
    let has_solver = |challenge: &Challenge| {
        challenge.status.presented
            && challenge.metadata.namespace.as_deref() == Some(namespace)
            && is_host(&challenge.spec.dns_name, issuance.host)
    };
    if survey.challenges.items().iter().any(has_solver) {
        return Ok(format!("A solver has been created in namespace {namespace}."));
    }
    for quota in listed(&survey.quotas)? {
        for (resource, amount) in needs(solver, &survey.cert_manager) {
            if let Some(used) = exceeded(quota, resource, amount) {
                return Err(fail(
                    format!(
                        "ResourceQuota {} refuses a solver, which needs {resource}={amount}: {used} are used.",
                        full_name(quota)
                    ),
                    "Raise the quota. cert-manager creates a solver for each challenge, even in account mode.",
                ));
            }
        }
    }
    Ok(format!("No quota in namespace {namespace} refuses a solver."))
}

/// What one solver adds, under each name that a quota can have for it.
fn needs<'a>(solver: &'a IngressSolver, installed: &'a CertManager) -> Vec<(&'a str, &'a str)> {
    let resources = &solver.pod_template.spec.resources;
    let amount = |side: &str, resource: &str, default| {
        let own = if side == "request" { &resources.requests } else { &resources.limits };
        let own = own.as_ref().and_then(|amounts| Some(amounts.get(resource)?.0.as_str()));
        own.or(flag(installed, &format!("acme-http01-solver-resource-{side}-{resource}")))
            .unwrap_or(default)
    };
    let (cpu, memory) = (amount("request", "cpu", "10m"), amount("request", "memory", "64Mi"));
    let has_node_port = matches!(&*solver.service_type, "" | "NodePort");
    vec![
        ("pods", "1"),
        ("count/pods", "1"),
        ("cpu", cpu),
        ("requests.cpu", cpu),
        ("memory", memory),
        ("requests.memory", memory),
        ("limits.cpu", amount("limits", "cpu", "100m")),
        ("limits.memory", amount("limits", "memory", "64Mi")),
        ("services", "1"),
        ("count/services", "1"),
        ("services.nodeports", if has_node_port { "1" } else { "0" }),
        ("count/ingresses.networking.k8s.io", if solver.name.is_empty() { "1" } else { "0" }),
    ]
}

/// How much is used, as in "2 of 2", if `amount` more would be too much.
fn exceeded(quota: &ResourceQuota, resource: &str, amount: &str) -> Option<String> {
    let spec = quota.spec.as_ref()?;
    let selected = spec.scope_selector.iter().flat_map(|it| it.match_expressions.iter().flatten());
    let mut scopes = spec.scopes.iter().flatten().chain(selected.map(|it| &it.scope_name));
    // A solver's pod has requests and no deadline. Other scopes are taken not to cover it.
    if !scopes.all(|scope| matches!(&**scope, "NotTerminating" | "NotBestEffort")) {
        return None;
    }
    let hard = &spec.hard.as_ref()?.get(resource)?.0;
    let used = quota.status.as_ref().and_then(|status| status.used.as_ref()?.get(resource));
    let used = used.map_or("0", |quantity| &quantity.0);
    let more = thousandths(amount).filter(|more| *more > 0.0)?;
    (thousandths(used)? + more > thousandths(hard)?).then(|| format!("{used} of {hard}"))
}

/// A Kubernetes quantity, such as `100m` or `1.5Gi`, as a whole number that adds up exactly.
fn thousandths(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let power = |letter| ["k", "M", "G", "T", "P", "E"].iter().position(|it| *it == letter);
    let factor = match &quantity[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        "Ki" => 1024.0,
        suffix => match suffix.strip_suffix('i') {
            Some(letter) => 1024_f64.powi(power(letter)? as i32 + 1),
            None => 1000_f64.powi(power(suffix)? as i32 + 1),
        },
    };
    Some((number.parse::<f64>().ok()? * factor * 1000.0).round())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_each_notation() {
        for (text, expected) in [
            ("3", Some(3e3)),
            ("990m", Some(990.0)),
            ("1.5Ki", Some(1536e3)),
            ("64Mi", Some(67_108_864e3)),
            ("2G", Some(2e12)),
            ("12e3", Some(12e6)),
            ("1Qi", None),
            ("many", None),
        ] {
            assert_eq!(thousandths(text), expected, "{text}");
        }
    }
}
