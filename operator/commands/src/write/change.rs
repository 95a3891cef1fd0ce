//! What some writes make of one object, whether that needs consent, and how a dry run prints it.

use cluster::Selection;
use model::{FIELD_MANAGER, sanitized};
use serde_json::{Value, json};

use super::{
    MADE_BY, Purpose, Write,
    json::{difference, leaves, merge},
    title,
};

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct Change {
    pub object_ref: Selection,
    /// Null if the object does not exist.
    pub before: Value,
    pub after: Value,
    /// Every field that the writes give, whether or not it changes.
    decided: Value,
}

impl Change {
    /// `None` if the object does not exist, and none of the writes creates it.
    pub fn new(writes: &[&Write], stored: Option<Value>) -> Option<Self> {
        let object_ref = writes.first()?.object_ref.clone();
        let mut decided = json!({});
        let metadata = json!({"name": object_ref.name, "namespace": object_ref.namespace});
        let (version, kind) = (&object_ref.resource.api_version, &object_ref.resource.kind);
        let identity = json!({"apiVersion": version, "kind": kind, "metadata": metadata});
        merge(&mut decided, &identity);

        let (before, mut after) = match stored {
            Some(mut stored) => {
                // The items of a list of Kubernetes' own kinds lack their version and kind.
                merge(&mut stored, &identity);
                (stored.clone(), stored)
            }
            None if writes.iter().all(|write| write.purpose == Purpose::Mark) => return None,
            None => {
                decided["metadata"]["labels"][MADE_BY.0] = MADE_BY.1.into();
                (Value::Null, decided.clone())
            }
        };
        for write in writes {
            merge(&mut after, &write.fields);
            merge(&mut decided, &write.fields);
        }
        Some(Self { object_ref, before, after, decided })
    }

    pub fn is_needed(&self) -> bool {
        self.before != self.after
    }

    pub fn patch(&self) -> Value {
        difference(&self.before, &self.after, &Value::Null)
    }

    /// A paragraph with the difference, if the object or a value that goes is someone else's. In
    /// `rehearsed`, the API server has taken each such value out of its writer's `managedFields`.
    pub fn question(&self, rehearsed: &Value) -> Option<String> {
        let whose = if self.before.is_null() || !self.is_needed() {
            return None;
        } else if !self.is_ours() {
            "was not made by this command"
        } else if fields_of_others(&self.before) != fields_of_others(rehearsed) {
            "was edited by someone else"
        } else {
            return None;
        };
        let (old, new) = (leaves("", &self.before), leaves("", &self.after));
        let mut lines = vec![format!("{} {whose}, and will change:", title(&self.object_ref))];
        for (sign, these, those) in [('-', &old, &new), ('+', &new, &old)] {
            let differing = these.iter().filter(|leaf| !those.contains(leaf));
            lines.extend(
                differing.map(|(path, value)| sanitized(&format!("{sign} {path}: {value}"))),
            );
        }
        Some(lines.join("\n  "))
    }

    /// The first field that we sent and that the reply lacks. An API server drops a field that
    /// its CRD does not know, and still reports success.
    pub fn dropped_field(&self, reply: &Value) -> Option<String> {
        let kept = leaves("", reply);
        let mut sent = leaves("", &self.patch()).into_iter().map(|(path, _)| path);
        sent.find(|path| kept.iter().all(|(kept, _)| kept != path))
    }

    /// For `kubectl apply` or git. Of another's object it has only our part, as a copy of the rest
    /// would undo its owner's later changes.
    pub fn manifest(&self) -> Value {
        let metadata = &self.after["metadata"];
        if self.is_ours() || self.before.is_null() {
            let mut whole = self.after.clone();
            merge(&mut whole, &json!({"metadata": null, "status": null}));
            for key in ["name", "namespace", "labels", "annotations"] {
                whole["metadata"][key] = metadata[key].clone();
            }
            merge(&mut whole, &json!({"metadata": {"annotations": {LAST_APPLIED: null}}}));
            return difference(&self.before, &self.after, &whole);
        }
        // An apply deletes whatever the last one had and this one lacks, such as etcd's encryption.
        let last_applied = metadata["annotations"][LAST_APPLIED].as_str();
        let mut repeated = last_applied.and_then(|text| text.parse().ok()).unwrap_or_default();
        merge(&mut repeated, &self.decided);
        let mut manifest = difference(&self.before, &self.after, &repeated);
        // Otherwise Flux drops the fields that git lacks, and either tool may delete the object.
        let annotations = json!({
            "argocd.argoproj.io/sync-options": "ServerSideApply=true,Prune=false,Delete=false",
            "kustomize.toolkit.fluxcd.io/prune": "disabled",
            "kustomize.toolkit.fluxcd.io/ssa": "merge",
        });
        merge(&mut manifest["metadata"]["annotations"], &annotations);
        manifest
    }

    fn is_ours(&self) -> bool {
        self.after["metadata"]["labels"][MADE_BY.0] == MADE_BY.1
    }
}

fn fields_of_others(object: &Value) -> Vec<&Value> {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let others =
        entries.filter(|entry| entry["manager"] != FIELD_MANAGER && entry["subresource"].is_null());
    others.map(|entry| &entry["fieldsV1"]).collect()
}

#[cfg(test)]
mod tests {
    use cluster::Query;
    use model::Issuer;

    use super::*;

    fn change(stored: Option<Value>, spec: Value) -> Change {
        let object_ref = Query::<Issuer>::named("api").within("certs");
        Change::new(&[&Write::new(object_ref, json!({"spec": spec}))], stored).unwrap()
    }

    fn theirs(spec: Value) -> Option<Value> {
        Some(json!({"metadata": {"uid": "1"}, "spec": spec, "status": {"ready": true}}))
    }

    #[test]
    fn other_fields_and_absent_ones_are_no_reason_to_write() {
        let stored = || theirs(json!({"rules": [{"verb": "get"}], "theirs": 1}));
        let wanted = json!({"rules": [{"verb": "get"}], "absent": {"too": null}});
        assert!(!change(stored(), wanted).is_needed());
        for wanted in [json!({"rules": []}), json!({"theirs": null}), json!({"theirs": 2})] {
            assert!(change(stored(), wanted).question(&Value::Null).is_some());
        }
    }

    #[test]
    fn only_what_we_created_is_changed_unasked() {
        let new = change(None, json!({"a": 1, "b": null}));
        assert!(new.is_needed() && new.question(&new.after).is_none());
        assert_eq!(new.manifest()["spec"], json!({"a": 1}));
        let again = change(Some(new.after), json!({"a": 2}));
        assert!(again.is_needed() && again.question(&again.after).is_none());
        assert!(!change(theirs(json!({})), json!({"a": 2})).is_ours());
    }

    #[test]
    fn the_patch_and_the_question_show_what_goes() {
        let stored = json!({"kept": 1, "gone": "\u{1b}[2J", "list": ["a"]});
        let change = change(theirs(stored), json!({"gone": null, "never": null, "list": ["b"]}));
        assert_eq!(
            Vec::from_iter(change.question(&change.after).unwrap().lines().skip(1).map(str::trim)),
            [r#"- spec.gone: "\u001b[2J""#, r#"- spec.list[0]: "a""#, r#"+ spec.list[0]: "b""#]
        );
        assert_eq!(change.patch(), json!({"spec": {"gone": null, "list": ["b"]}}));
        assert_eq!(change.manifest()["spec"], change.patch()["spec"]);
    }

    #[test]
    fn a_field_that_the_server_dropped_is_named() {
        let change = change(theirs(json!({})), json!({"account": {"name": "api"}}));
        assert_eq!(change.dropped_field(&change.after), None);
        assert_eq!(change.dropped_field(&change.before).unwrap(), "spec.account.name");
    }
}
