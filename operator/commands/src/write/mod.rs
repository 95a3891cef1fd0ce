//! The one way in which a command changes an object: a JSON merge patch of the fields that we decide.
//!
//! Server-side apply will not do. It cannot remove a field that someone else wrote, such as the
//! `account` of an adopted `HTTP01Proxy`, or an earlier CA's settings together with its URL.

mod change;
mod json;
pub mod send;

use cluster::{Object, Query, Selection};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::ApiResource;
use model::{OPERATOR, api};
use serde_json::{Value, json};

pub use self::{
    change::{Change, LAST_APPLIED},
    json::{difference, merge},
};

/// The label on what these commands create. They change anything else only with consent.
pub const MADE_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "proxy-operator-certificate");

#[derive(Clone, Debug)]
pub struct Write {
    pub object_ref: Selection,
    /// A null removes a field, a list is replaced whole, and whatever is left out stays.
    pub fields: Value,
    pub purpose: Purpose,
    /// A JSON pointer to a part that others share, and what the plan found there.
    guard: Option<(&'static str, Value)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// It creates the object if need be, and asks before it changes what is someone else's.
    Configure,
    /// It leaves a note of ours on an object that exists, and needs no consent.
    Mark,
}

impl Write {
    pub fn new<K: Object>(query: Query<K>, fields: Value) -> Self {
        Self { object_ref: query.selection, fields, purpose: Purpose::Configure, guard: None }
    }

    pub fn mark<K: Object>(query: Query<K>, fields: Value) -> Self {
        Self { purpose: Purpose::Mark, ..Self::new(query, fields) }
    }

    /// Has the write fail if someone has changed this part since the plan was made.
    pub fn replacing(self, pointer: &'static str, found: Value) -> Self {
        Self { guard: Some((pointer, found)), ..self }
    }
}

/// A Role with these rules, and its binding to the operator.
pub fn grant(name: &str, namespace: &str, operators: Option<&str>, rules: Value) -> [Write; 2] {
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": operators, "name": OPERATOR}],
    });
    [
        Write::new(Query::<Role>::named(name).within(namespace), json!({"rules": rules})),
        Write::new(Query::<RoleBinding>::named(name).within(namespace), binding),
    ]
}

/// As in "Issuer openshift-config/api".
pub fn title(Selection { resource, namespace, name, .. }: &Selection) -> String {
    let ApiResource { kind, group, .. } = resource;
    match namespace {
        // `migrate` deletes one that has the same name as today's.
        Some(namespace) if kind == api::KIND && group != api::GROUP => {
            format!("{kind} {namespace}/{name} of {group}")
        }
        Some(namespace) => format!("{kind} {namespace}/{name}"),
        None => format!("{kind} {name}"),
    }
}

pub fn is_ours(metadata: &kube::api::ObjectMeta) -> bool {
    let label = metadata.labels.as_ref().and_then(|labels| labels.get(MADE_BY.0));
    label.is_some_and(|value| value == MADE_BY.1)
}
