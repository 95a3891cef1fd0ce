//! What a dry run prints: each object once, in a form that can be kept in git.

use serde_json::{Value, json};

use super::{Plan, Step, installation::REPLACES};
use crate::{Change, change::is_ours};

pub fn all(plan: &Plan) -> Vec<Value> {
    let mut changes: Vec<Change> = Vec::new();
    for step in &plan.steps {
        let (Step::Apply(change) | Step::Record(change)) = step else { continue };
        match changes.iter_mut().find(|earlier| earlier.at == change.at) {
            Some(earlier) => earlier.after = change.after.clone(),
            None => changes.push(change.clone()),
        }
    }
    changes.iter().map(manifest).collect()
}

/// Of another's object, only our part. A copy of the rest would undo its owner's later changes.
fn manifest(change: &Change) -> Value {
    let Some(before) = change.before.as_ref().filter(|object| !is_ours(object)) else {
        return change.manifest();
    };
    // An apply deletes whatever the last one had and this one lacks. So the fields that we decide
    // are there even if they are in place, and so are those of the last `kubectl apply`.
    let mut kept = change.last_applied.clone();
    let metadata = json!({"name": true, "namespace": true});
    json_patch::merge(&mut kept, &json!({"apiVersion": true, "kind": true, "metadata": metadata}));
    json_patch::merge(&mut kept, &our_fields(&change.at.resource.kind));
    let mut manifest = part(&change.manifest(), before, &kept);
    if let Some(serial_number) = change.after["metadata"]["annotations"].get(REPLACES) {
        manifest["metadata"]["annotations"][REPLACES] = serial_number.clone();
    }
    manifest
}

fn our_fields(kind: &str) -> Value {
    let all = |names: &str| Value::from_iter(names.split_whitespace().map(|name| (name, true)));
    let account =
        "server caBundle email externalAccountBinding preferredChain privateKeySecretRef profile";
    let agents = "account apiVIPs hosts ingressVIPs managementState";
    match kind {
        "APIServer" => json!({"spec": {"servingCerts": all("namedCertificates")}}),
        "Certificate" => json!({"spec": all("dnsNames issuerRef secretName")}),
        "HTTP01Proxy" => {
            json!({"spec": all(&format!("{agents} apiServesCertificate certificate"))})
        }
        "Issuer" => json!({"spec": {"acme": all(&format!("{account} solvers"))}}),
        _ => all("roleRef rules spec subjects"),
    }
}

/// The fields of `after` that differ from `before`, and those that `kept` has. A list is one field.
fn part(after: &Value, before: &Value, kept: &Value) -> Value {
    let Some(fields) = after.as_object().filter(|_| *kept != true) else { return after.clone() };
    let is_wanted =
        |(key, value): &(&String, &Value)| **value != before[key] || kept.get(key).is_some();
    let wanted = fields.iter().filter(is_wanted);
    wanted.map(|(key, value)| (key.clone(), part(value, &before[key], &kept[key]))).collect()
}
