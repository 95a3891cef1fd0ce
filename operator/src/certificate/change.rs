//! One object as we want it, beside what the cluster has.
//!
//! What we want is a JSON merge patch (RFC 7386): fields that it leaves out keep their values, a
//! null removes a field, and a list is replaced whole. So other people's settings survive, including
//! those that we know nothing of.

use serde_json::{Value, json};

use crate::text::sanitized;

/// The label on what these commands create. They change anything else only with consent.
const MADE_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "proxy-operator-certificate");

#[derive(Clone, Debug)]
pub struct Change {
    pub wanted: Value,
    pub stored: Option<Value>,
}

/// An object with nothing but its identity, which is enough to read or delete it.
pub fn object(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    merged(&json!({}), &json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}))
}

/// `object` with these further fields.
pub fn with(mut object: Value, fields: Value) -> Value {
    for (key, value) in fields.as_object().into_iter().flatten() {
        object[key] = value.clone();
    }
    object
}

/// As in "Issuer openshift-config/api".
pub fn title(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or_default();
    let parts = ["namespace", "name"].map(|part| object["metadata"][part].as_str());
    format!("{kind} {}", Vec::from_iter(parts.into_iter().flatten()).join("/"))
}

pub fn is_ours(object: &Value) -> bool {
    object["metadata"]["labels"][MADE_BY.0] == MADE_BY.1
}

/// For each change that needs consent, a paragraph with its difference.
pub fn concerns<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<String> {
    let paragraph = |change: &Change| {
        let (title, lines) = (title(&change.wanted), change.difference().join("\n  "));
        format!("{title} was not made by this command, and will change:\n  {lines}")
    };
    changes.into_iter().filter(|change| change.needs_consent()).map(paragraph).collect()
}

impl Change {
    pub fn is_needed(&self) -> bool {
        self.stored.as_ref().is_none_or(|stored| !satisfies(stored, &self.wanted))
    }

    fn needs_consent(&self) -> bool {
        self.is_needed() && self.stored.as_ref().is_some_and(|stored| !is_ours(stored))
    }

    /// The whole object after the change, without what only the API server writes.
    pub fn result(&self) -> Value {
        match &self.stored {
            Some(stored) => merged(&without_server_fields(stored), &self.wanted),
            None => merged(&json!({"metadata": {"labels": {MADE_BY.0: MADE_BY.1}}}), &self.wanted),
        }
    }

    /// The object for `kubectl apply`, which removes a field only if it is given as null.
    pub fn manifest(&self) -> Value {
        let mut manifest = self.result();
        if let Some(stored) = &self.stored {
            mark_removed(&mut manifest, &without_server_fields(stored));
        }
        if let Some(metadata) = manifest["metadata"].as_object_mut() {
            metadata.remove("resourceVersion");
        }
        manifest
    }

    /// A line for each value that goes or comes, as in `+ spec.hosts[0]: "api.example.com"`.
    fn difference(&self) -> Vec<String> {
        let before = leaves("", &self.stored.as_ref().map_or(json!({}), without_server_fields));
        let after = leaves("", &self.manifest());
        let only_in = |these: &[(String, Value)], those: &[(String, Value)], sign: char| {
            let differing = these.iter().filter(|leaf| !those.contains(leaf));
            let line =
                |(path, value): &(String, Value)| sanitized(&format!("{sign} {path}: {value}"));
            Vec::from_iter(differing.map(line))
        };
        [only_in(&before, &after, '-'), only_in(&after, &before, '+')].concat()
    }

    /// The first field that we sent and that the reply lacks. An API server drops a field that
    /// its CRD does not know, and still reports success.
    pub fn dropped_field(&self, reply: &Value) -> Option<String> {
        let kept = leaves("", reply);
        let mut sent = leaves("", &self.wanted).into_iter().map(|(path, _)| path);
        sent.find(|path| kept.iter().all(|(kept, _)| kept != path))
    }
}

/// Whether `stored` has all that is `wanted`. It may have more, such as the server's defaults.
fn satisfies(stored: &Value, wanted: &Value) -> bool {
    match (stored, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, it)| satisfies(&stored[key], it)),
        (Value::Array(stored), Value::Array(wanted)) => {
            stored.len() == wanted.len() && stored.iter().zip(wanted).all(|(a, b)| satisfies(a, b))
        }
        _ => stored == wanted,
    }
}

fn merged(object: &Value, patch: &Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, patch);
    object
}

fn mark_removed(after: &mut Value, before: &Value) {
    if let (Value::Object(after), Value::Object(before)) = (after, before) {
        for (key, value) in before {
            mark_removed(after.entry(key).or_insert(Value::Null), value);
        }
    }
}

fn without_server_fields(stored: &Value) -> Value {
    let unwanted = json!({"status": null, "metadata": {
        "creationTimestamp": null, "finalizers": null, "generation": null, "managedFields": null,
        "ownerReferences": null, "resourceVersion": null, "uid": null,
    }});
    let object = merged(stored, &unwanted);
    if object["metadata"]["annotations"].is_null() {
        return object;
    }
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": null});
    merged(&object, &json!({"metadata": {"annotations": applied}}))
}

/// Each string, number and boolean, with its path.
fn leaves(path: &str, value: &Value) -> Vec<(String, Value)> {
    match value {
        Value::Null => Vec::new(),
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            fields.iter().flat_map(|(key, it)| leaves(&format!("{path}{dot}{key}"), it)).collect()
        }
        Value::Array(items) => {
            let items = items.iter().enumerate();
            items.flat_map(|(index, it)| leaves(&format!("{path}[{index}]"), it)).collect()
        }
        _ => vec![(path.to_owned(), value.clone())],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(stored: Value, wanted: Value) -> Change {
        let issuer = object("cert-manager.io/v1", "Issuer", Some("home"), "api");
        let mut stored = with(issuer.clone(), json!({"spec": stored, "status": {"ready": true}}));
        stored["metadata"]["uid"] = "1".into();
        Change { wanted: with(issuer, json!({"spec": wanted})), stored: Some(stored) }
    }

    #[test]
    fn defaults_and_other_fields_are_no_reason_to_write() {
        let stored = json!({"rules": [{"verb": "get", "scope": "*"}], "theirs": 1});
        let wanted = json!({"rules": [{"verb": "get"}], "absent": null});
        assert!(!change(stored.clone(), wanted).is_needed());
        for wanted in [json!({"rules": []}), json!({"theirs": null}), json!({"theirs": 2})] {
            assert!(change(stored.clone(), wanted).needs_consent());
        }
    }

    #[test]
    fn only_what_we_created_is_changed_unasked() {
        let new = Change { stored: None, ..change(json!({}), json!({"a": 1, "b": null})) };
        assert!(new.is_needed() && !new.needs_consent());
        assert_eq!(new.manifest()["spec"], json!({"a": 1}));
        let again = Change { stored: Some(new.result()), ..change(json!({}), json!({"a": 2})) };
        assert!(again.is_needed() && !again.needs_consent());
        assert!(!is_ours(&change(json!({}), json!({"a": 2})).result()));
    }

    #[test]
    fn the_manifest_and_the_difference_show_what_goes_and_what_stays() {
        let stored = json!({"kept": 1, "gone": "\u{1b}[2J", "list": ["a"]});
        let change = change(stored, json!({"gone": null, "never": null, "list": ["b"]}));
        assert_eq!(
            change.difference(),
            [r#"- spec.gone: "\u001b[2J""#, r#"- spec.list[0]: "a""#, r#"+ spec.list[0]: "b""#]
        );
        let spec = json!({"spec": {"kept": 1, "gone": null, "list": ["b"]}});
        assert_eq!(change.manifest(), with(change.wanted.clone(), spec));
    }

    #[test]
    fn a_field_that_the_server_dropped_is_named() {
        let change = change(json!({}), json!({"account": {"name": "api"}}));
        assert_eq!(change.dropped_field(&change.result()), None);
        let reply = change.stored.as_ref().unwrap();
        assert_eq!(change.dropped_field(reply).unwrap(), "spec.account.name");
    }
}
