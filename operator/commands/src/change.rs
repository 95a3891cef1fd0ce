//! One object as the cluster has it, and as we want it. Other people's settings survive a change,
//! including those that we know nothing of.

use cluster::Selection;
use kube::api::ApiResource;
use model::{FIELD_MANAGER, sanitized};
use serde_json::{Map, Value, json};

/// The label on what these commands create. They change anything else only with consent.
pub const MADE_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "proxy-operator-certificate");
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The API server counts the changes of a DaemonSet's pods in this annotation.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

/// Neither side has the fields that only the API server writes.
#[derive(Clone, Debug)]
pub struct Change {
    pub at: Selection,
    /// `None` if the object does not exist.
    pub before: Option<Value>,
    pub after: Value,
    /// What the last `kubectl apply` of it held, or null.
    pub last_applied: Value,
    /// The `managedFields` of the other programs that have written to it.
    others: Vec<Value>,
}

/// As in "Issuer openshift-config/api".
pub fn title(Selection { resource, namespace, name, .. }: &Selection) -> String {
    let namespace = namespace.as_ref().map(|namespace| format!("{namespace}/"));
    format!("{} {}{name}", resource.kind, namespace.unwrap_or_default())
}

pub fn is_ours(object: &Value) -> bool {
    object["metadata"]["labels"][MADE_BY.0] == MADE_BY.1
}

/// A stored object without what only the API server writes.
pub fn settable(at: &Selection, mut object: Value) -> Value {
    // The items of a list of Kubernetes' own kinds lack their version and kind.
    let metadata = json!({
        "name": at.name, "namespace": at.namespace, "creationTimestamp": null, "finalizers": null,
        "generation": null, "managedFields": null, "ownerReferences": null, "resourceVersion": null,
        "uid": null,
    });
    let ApiResource { api_version, kind, .. } = &at.resource;
    let patch =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "status": null});
    json_patch::merge(&mut object, &patch);
    let annotated = |annotations| json!({"metadata": {"annotations": annotations}});
    rebased(
        &object,
        &annotated(json!({LAST_APPLIED: "any", TEMPLATE_GENERATION: "any"})),
        &annotated(json!({})),
    )
}

impl Change {
    /// `old` and `new` are one of our structs, which has only some of the fields of `stored`.
    pub fn new(at: Selection, stored: Option<Value>, old: &Value, new: &Value) -> Self {
        let managers = stored.iter().flat_map(|it| it["metadata"]["managedFields"].as_array());
        let others =
            managers.flatten().filter(|it| it["manager"] != FIELD_MANAGER).cloned().collect();
        let annotations = stored.as_ref().map(|object| &object["metadata"]["annotations"]);
        let last_applied = annotations.and_then(|all| all[LAST_APPLIED].as_str()?.parse().ok());
        let before = stored.map(|object| settable(&at, object));
        let blank = json!({"metadata": {"labels": {MADE_BY.0: MADE_BY.1}}});
        let after = settable(&at, rebased(before.as_ref().unwrap_or(&blank), old, new));
        Self { at, before, after, last_applied: last_applied.unwrap_or_default(), others }
    }

    pub fn is_needed(&self) -> bool {
        self.before.as_ref() != Some(&self.after)
    }

    /// The change that undoes this one, unless it creates the object or changes nothing.
    pub fn reversed(&self) -> Option<Self> {
        let after = self.before.clone().filter(|_| self.is_needed())?;
        Some(Self { before: Some(self.after.clone()), after, ..self.clone() })
    }

    /// A further change of the same object, for when this one has been made.
    pub fn followed_by(&self, old: &Value, new: &Value) -> Self {
        Self::new(self.at.clone(), Some(self.after.clone()), old, new)
    }

    /// A paragraph with the difference, if the object or a value that goes is someone else's.
    pub fn question(&self) -> Option<String> {
        let before = self.before.as_ref().filter(|_| self.is_needed())?;
        let (old, new) = (leaves("", before), leaves("", &self.after));
        let gone = Vec::from_iter(old.iter().filter(|leaf| !new.contains(leaf)));
        let is_theirs = |path| self.others.iter().any(|entry| owns(&entry["fieldsV1"], path));
        let is_the_operators = before["metadata"]["labels"][MADE_BY.0] == FIELD_MANAGER;
        let whose = match is_ours(before) || is_the_operators {
            false => "was not made by this command",
            true if gone.iter().any(|(path, _)| is_theirs(path)) => "was edited by someone else",
            true => return None,
        };
        let line = |sign, (path, value): &(_, _)| sanitized(&format!("{sign} {path}: {value}"));
        let mut lines = vec![format!("{} {whose}, and will change:", title(&self.at))];
        lines.extend(gone.into_iter().map(|leaf| line('-', leaf)));
        lines.extend(new.iter().filter(|leaf| !old.contains(leaf)).map(|leaf| line('+', leaf)));
        Some(lines.join("\n  "))
    }

    /// The object for a merge patch or `kubectl apply`, which remove a field only if it is null.
    pub fn manifest(&self) -> Value {
        let mut manifest = self.after.clone();
        self.before.iter().for_each(|before| mark_removed(&mut manifest, before));
        manifest
    }

    /// The first field that we sent and that the reply lacks. An API server drops a field that
    /// its CRD does not know, and still reports success.
    pub fn dropped_field(&self, reply: &Value) -> Option<String> {
        let kept = leaves("", reply);
        let mut sent = leaves("", &self.after).into_iter().map(|(path, _)| path);
        sent.find(|path| kept.iter().all(|(kept, _)| kept != path))
    }
}

/// `stored`, changed wherever `new` differs from `old`. An empty value counts as none.
fn rebased(stored: &Value, old: &Value, new: &Value) -> Value {
    let result = match new {
        _ if leaves("", old) == leaves("", new) => return stored.clone(),
        Value::Object(_) => {
            let mut fields = stored.as_object().cloned().unwrap_or_default();
            for key in [old, new].into_iter().flat_map(Value::as_object).flat_map(Map::keys) {
                match rebased(&stored[key], &old[key], &new[key]) {
                    Value::Null => fields.remove(key),
                    value => fields.insert(key.clone(), value),
                };
            }
            fields.into()
        }
        Value::Array(items) => Value::from_iter(items.iter().enumerate().map(|(index, item)| {
            if item.is_string() {
                return item.clone();
            }
            // In a list that grows or shrinks, an item has either moved or is new.
            let origin = match stored.as_array().is_some_and(|stored| stored.len() == items.len()) {
                true => Some(index),
                false => old.as_array().and_then(|old| origin(old, items, index)),
            };
            let (stored, old) =
                origin.map_or((&Value::Null, &Value::Null), |at| (&stored[at], &old[at]));
            rebased(stored, old, item)
        })),
        _ => new.clone(),
    };
    if [json!(""), json!([]), json!({})].contains(&result) { Value::Null } else { result }
}

/// Where `new[index]` stood in `old`. Items that our structs cannot tell apart keep their order.
fn origin(old: &[Value], new: &[Value], index: usize) -> Option<usize> {
    let twins_before = new[..index].iter().filter(|item| **item == new[index]).count();
    (0..old.len()).filter(|at| old[*at] == new[index]).nth(twins_before)
}

fn mark_removed(after: &mut Value, before: &Value) {
    if let (Value::Object(after), Value::Object(before)) = (after, before) {
        for (key, value) in before {
            mark_removed(after.entry(key).or_insert(Value::Null), value);
        }
    }
}

/// Whether a set of managed fields has this path. Whoever has a part of a list is given all of it.
fn owns(fields: &Value, path: &str) -> bool {
    let children = fields.as_object().into_iter().flatten();
    let children = Vec::from_iter(children.filter(|(key, _)| key.starts_with("f:")));
    let leads_on = |(key, child): &(&String, &Value)| {
        let Some(rest) = path.strip_prefix(&key[2..]) else { return false };
        (rest.is_empty() || rest.starts_with(['.', '[']))
            && owns(child, rest.trim_start_matches('.'))
    };
    children.is_empty() || children.iter().any(leads_on)
}

/// Each number, boolean and string that is not empty, with its path, as in `spec.hosts[0]`.
fn leaves(path: &str, value: &Value) -> Vec<(String, Value)> {
    match value {
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            fields.iter().flat_map(|(key, it)| leaves(&format!("{path}{dot}{key}"), it)).collect()
        }
        Value::Array(items) => {
            let leaves_of = |(index, item): (usize, &Value)| match item {
                // In a list an empty string counts: it names Kubernetes' core API group.
                Value::String(_) => vec![(format!("{path}[{index}]"), item.clone())],
                _ => leaves(&format!("{path}[{index}]"), item),
            };
            items.iter().enumerate().flat_map(leaves_of).collect()
        }
        _ if value.is_null() || value == "" => Vec::new(),
        _ => vec![(path.to_owned(), value.clone())],
    }
}

#[cfg(test)]
mod tests {
    use cluster::Query;
    use model::Issuer;

    use super::*;

    fn change(stored: Option<Value>, old: Value, new: Value) -> Change {
        let at = Query::<Issuer>::named("api").within("certs").selection;
        Change::new(at, stored, &json!({"spec": old}), &json!({"spec": new}))
    }

    fn theirs(spec: &Value) -> Option<Value> {
        Some(json!({"metadata": {"uid": "1"}, "spec": spec, "status": {"ready": true}}))
    }

    #[test]
    fn defaults_and_other_fields_are_no_reason_to_write() {
        let stored = json!({"rules": [{"verb": "get", "scope": "*"}], "theirs": 1});
        let wanted = json!({"rules": [{"verb": "get", "scope": ""}], "absent": null});
        assert!(!change(theirs(&stored), Value::Null, wanted).is_needed());
        for wanted in [json!({"rules": []}), json!({"theirs": null}), json!({"theirs": 2})] {
            assert!(change(theirs(&stored), stored.clone(), wanted).question().is_some());
        }
    }

    #[test]
    fn only_what_we_created_is_changed_unasked() {
        let new = change(None, Value::Null, json!({"a": 1, "b": null}));
        assert!(new.is_needed() && new.question().is_none());
        assert_eq!(new.manifest()["spec"], json!({"a": 1}));
        let again = change(Some(new.after), Value::Null, json!({"a": 2}));
        assert!(again.is_needed() && again.question().is_none());
        assert!(!is_ours(&change(theirs(&json!({})), Value::Null, json!({"a": 2})).after));
    }

    #[test]
    fn in_our_object_only_a_value_that_another_wrote_needs_consent() {
        let mut stored =
            change(None, Value::Null, json!({"list": [1], "mail": 1, "mailbox": 1})).after;
        stored["metadata"]["managedFields"] = json!([
            {"manager": FIELD_MANAGER, "fieldsV1": {"f:spec": {"f:mailbox": {}}}},
            {"manager": "kubectl-edit", "fieldsV1": {"f:spec": {"f:list": {}, "f:mail": {}}}},
        ]);
        for (wanted, asks) in [
            (json!({"mailbox": 2, "new": 2}), false),
            (json!({"list": [1, 2]}), false),
            (json!({"list": [2]}), true),
            (json!({"mail": 2}), true),
        ] {
            let question = change(Some(stored.clone()), Value::Null, wanted.clone()).question();
            assert_eq!(question.is_some(), asks, "{wanted}");
        }
    }

    #[test]
    fn an_item_that_moves_keeps_the_fields_that_our_struct_lacks() {
        let stored = json!({"list": [{"a": 1, "x": 1}, {"y": 2}, {"z": 3}]});
        let old = json!({"list": [{"a": 1}, {"a": null}, {"a": null}]});
        let new = json!({"list": [{"a": null}, {"a": null}]});
        assert_eq!(
            change(theirs(&stored), old, new).after["spec"]["list"],
            json!([{"y": 2}, {"z": 3}])
        );
    }

    #[test]
    fn the_manifest_and_the_difference_show_what_goes_and_what_stays() {
        let stored = json!({"kept": 1, "gone": "\u{1b}[2J", "list": ["a"]});
        let old = json!({"gone": "\u{1b}[2J", "list": ["a"]});
        let change = change(theirs(&stored), old, json!({"never": null, "list": ["b"]}));
        assert_eq!(
            Vec::from_iter(change.question().unwrap().lines().skip(1).map(str::trim)),
            [r#"- spec.gone: "\u001b[2J""#, r#"- spec.list[0]: "a""#, r#"+ spec.list[0]: "b""#]
        );
        let manifest = json!({
            "apiVersion": "cert-manager.io/v1",
            "kind": "Issuer",
            "metadata": {"namespace": "certs", "name": "api"},
            "spec": {"kept": 1, "gone": null, "list": ["b"]},
        });
        assert_eq!(change.manifest(), manifest);
        assert_eq!(change.reversed().unwrap().after["spec"], stored);
    }

    #[test]
    fn a_field_that_the_server_dropped_is_named() {
        let change = change(theirs(&json!({})), Value::Null, json!({"account": {"name": "api"}}));
        assert_eq!(change.dropped_field(&change.after), None);
        assert_eq!(
            change.dropped_field(change.before.as_ref().unwrap()).unwrap(),
            "spec.account.name"
        );
    }
}
