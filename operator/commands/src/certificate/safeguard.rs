//! The admission policy that refuses, while the API serves our certificate, what would lose it.

use cluster::Query;
use model::{CERTIFICATE_NAME, SAFEGUARD, Seen, api, strings};
use serde_json::json;

use crate::{
    Reading, Result, Step, Write,
    reservation::{Binding, Policy, policy::binding},
};

/// It goes by `oldObject`, as the deletion of a whole collection has no `request.name`.
const IDENTITY: &str =
    "[request.namespace, request.resource.resource, string(oldObject.metadata.name)]";
const IS_LOST: &str = "object == null \
    || object.?spec.?acme.?server != oldObject.?spec.?acme.?server \
    || object.?spec.?acme.?privateKeySecretRef != oldObject.?spec.?acme.?privateKeySecretRef \
    || object.?spec.?issuerRef.?name != oldObject.?spec.?issuerRef.?name \
    || (object.?spec.?issuerRef.?kind.orValue('') == 'ClusterIssuer' \
    && oldObject.?spec.?issuerRef.?kind.orValue('') != 'ClusterIssuer') \
    || object.?spec.?secretName != oldObject.?spec.?secretName \
    || ['tls.crt', 'tls.key'].exists(key, oldObject.?data[?key].orValue('') != '' \
    && object.?data[?key].orValue('') == '')";

/// Protects the Secret, and all that renews it.
pub fn protect(reading: &Reading) -> Result<Vec<Step>> {
    let namespace = reading.namespace();
    let from = reading.certificate().map(|certificate| &certificate.spec.issuer_ref);
    let protected = [
        [namespace, "secrets", reading.secret_name()],
        [namespace, "secrets", reading.account_secret_name()],
        [namespace, "certificates", CERTIFICATE_NAME],
        [namespace, "issuers", from.map_or(CERTIFICATE_NAME, |from| &from.name)],
        [reading.location.operator()?, api::PLURAL, api::NAME],
    ];
    Ok(policy(reading, &protected))
}

/// An API server cannot start without the Secret of an entry, even a parked one.
pub fn protect_only_the_secret(reading: &Reading) -> Vec<Step> {
    policy(reading, &[[reading.namespace(), "secrets", reading.secret_name()]])
}

pub fn remove(reading: &Reading) -> impl Iterator<Item = Step> {
    let binding =
        reading.safeguard_binding.found().map(|_| Query::<Binding>::named(SAFEGUARD).selection);
    let policy = reading.safeguard.found().map(|_| Query::<Policy>::named(SAFEGUARD).selection);
    binding.into_iter().chain(policy).map(Step::Delete)
}

/// Each object is given by its namespace, its resource and its name.
fn policy(reading: &Reading, protected: &[[&str; 3]]) -> Vec<Step> {
    // Before Kubernetes 1.30 there is only the operator's report.
    if let Seen::KindNotServed = reading.safeguard {
        return Vec::new();
    }
    let rule = |group: &str, resources: &[&str], operations: &[&str]| {
        json!({
            "apiGroups": [group],
            "apiVersions": ["*"],
            "resources": resources,
            "operations": operations,
            "scope": "Namespaced",
        })
    };
    let mut namespaces = strings(protected.iter().map(|[namespace, ..]| namespace));
    namespaces.dedup();
    let within =
        json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces});
    let message = format!(
        "the API serves a certificate that depends on this object; run `proxy-operator certificate \
         withdraw` first, or override this with `kubectl delete validatingadmissionpolicybinding {SAFEGUARD}`"
    );
    let spec = json!({
        // Nothing of ours may stand in the way of a bootstrap.
        "failurePolicy": "Ignore",
        "matchConstraints": {
            "namespaceSelector": {"matchExpressions": [within]},
            "resourceRules": [
                rule("", &["secrets"], &["DELETE", "UPDATE"]),
                rule("cert-manager.io", &["certificates", "issuers"], &["DELETE", "UPDATE"]),
                rule(api::GROUP, &[api::PLURAL], &["DELETE"]),
            ],
        },
        // `withdraw --purge` rehearses its deletions while this policy is still there.
        "matchConditions": [{"name": "is-no-rehearsal", "expression": "!(request.dryRun && object == null)"}],
        "variables": [
            // JSON's strings and lists are CEL's too.
            {"name": "isProtected", "expression": format!("{IDENTITY} in {}", json!(protected))},
            {"name": "isLost", "expression": IS_LOST},
        ],
        "validations": [{
            "expression": "!variables.isProtected || !variables.isLost || \
                           has(namespaceObject.metadata.deletionTimestamp)",
            "message": message,
            "reason": "Forbidden",
        }],
    });
    let policy = Write::new(Query::<Policy>::named(SAFEGUARD), json!({"spec": spec}));
    vec![Step::Write(policy), Step::Write(binding(SAFEGUARD))]
}
