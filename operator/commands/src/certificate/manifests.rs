//! What a dry run prints: each object once, in a form that can be kept in git.

use model::ApiServer;
use serde_json::{Value, json};

use super::{Plan, Step};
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
    changes.iter().filter_map(manifest).collect()
}

/// Of another's object, only our part. A copy of the rest would undo its owner's later changes.
fn manifest(change: &Change) -> Option<Value> {
    let Some(before) = change.before.as_ref().filter(|object| !is_ours(object)) else {
        return Some(change.manifest());
    };
    // A plain `kubectl apply` deletes whatever the last one had and this one lacks.
    let mut kept = change.last_applied.clone();
    let identity = json!({"apiVersion": 1, "kind": 1, "metadata": {"name": 1, "namespace": 1}});
    json_patch::merge(&mut kept, &identity);
    if change.at.resource.kind == <ApiServer as k8s_openapi::Resource>::KIND {
        json_patch::merge(&mut kept, &json!({"spec": {"servingCerts": {"namedCertificates": 1}}}));
    } else if !change.is_needed() {
        return None;
    }
    Some(part(&change.manifest(), before, &kept))
}

/// The fields of `after` that differ from `before`, and those that `kept` has. A list is one field.
fn part(after: &Value, before: &Value, kept: &Value) -> Value {
    let Value::Object(fields) = after else { return after.clone() };
    let is_wanted =
        |(key, value): &(&String, &Value)| **value != before[key] || kept.get(key).is_some();
    let wanted = fields.iter().filter(is_wanted);
    wanted.map(|(key, value)| (key.clone(), part(value, &before[key], &kept[key]))).collect()
}
