//! JSON merge patches (RFC 7386), and the values in a document.

use serde_json::{Map, Value, json};

/// Applies a merge patch, and removes each object that it leaves empty.
pub fn merge(target: &mut Value, patch: &Value) {
    let Some(changes) = patch.as_object() else { return target.clone_from(patch) };
    let mut fields = target.as_object().cloned().unwrap_or_default();
    for (key, change) in changes {
        let mut value = fields.remove(key).unwrap_or_default();
        merge(&mut value, change);
        let is_emptied = value == json!({}) && *change != value;
        if !value.is_null() && !is_emptied {
            fields.insert(key.clone(), value);
        }
    }
    *target = fields.into();
}

/// The merge patch from `before` to `after`. It also repeats the fields that `repeated` has.
pub fn difference(before: &Value, after: &Value, repeated: &Value) -> Value {
    if !after.is_object() {
        return after.clone();
    }
    let mut patch = Map::new();
    for key in [before, after].into_iter().flat_map(Value::as_object).flat_map(Map::keys) {
        if before[key] != after[key] || !repeated[key].is_null() {
            patch.insert(key.clone(), difference(&before[key], &after[key], &repeated[key]));
        }
    }
    patch.into()
}

/// Each number, boolean and string, with its path, as in `spec.hosts[0]`.
pub fn leaves(path: &str, value: &Value) -> Vec<(String, Value)> {
    let dot = if path.is_empty() { "" } else { "." };
    match value {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| leaves(&format!("{path}{dot}{key}"), value))
            .collect(),
        Value::Array(items) => {
            let numbered = items.iter().enumerate();
            numbered.flat_map(|(index, item)| leaves(&format!("{path}[{index}]"), item)).collect()
        }
        Value::Null => Vec::new(),
        _ => vec![(path.to_owned(), value.clone())],
    }
}
