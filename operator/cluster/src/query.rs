//! A selection of objects of one kind.

use std::fmt::{self, Debug};

use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject},
    core::NamespaceScope,
};
use serde::de::DeserializeOwned;

/// Any type that can be read from the API.
pub trait Object: Resource + Clone + Debug + DeserializeOwned {}
impl<K: Resource + Clone + Debug + DeserializeOwned> Object for K {}

/// The server does the selecting, so the size of the cluster costs us nothing.
pub struct Query<K: Resource> {
    dynamic_type: K::DynamicType,
    pub selection: Selection,
    /// `Api::constrain`, which exists only for the kinds that [`Query::within`] accepts.
    constrain: fn(Api<K>, &str) -> Api<K>,
}

/// A query without its Rust type, so that queries of several kinds fit in one list.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    /// Empty unless the query is for one object.
    pub name: String,
    pub fields: Option<String>,
    pub labels: Option<String>,
}

impl<K: Resource<DynamicType = ()>> Query<K> {
    pub fn all() -> Self {
        Self::new(())
    }

    pub fn named(name: &str) -> Self {
        Self::all().name(name)
    }
}

impl Query<DynamicObject> {
    pub fn of(selection: Selection) -> Self {
        Self { dynamic_type: selection.resource.clone(), selection, constrain: Api::constrain }
    }
}

impl<K: Resource> Query<K> {
    pub(super) fn new(dynamic_type: K::DynamicType) -> Self {
        let selection = Selection {
            resource: ApiResource::erase::<K>(&dynamic_type),
            namespace: None,
            name: String::new(),
            fields: None,
            labels: None,
        };
        Self { dynamic_type, selection, constrain: |api, _| api }
    }

    /// One object. It is read by a list, so the rights to list and watch it are all that we need.
    pub fn name(mut self, name: &str) -> Self {
        self.selection.name = name.to_owned();
        self.fields(&format!("metadata.name={name}"))
    }

    pub fn within(mut self, namespace: &str) -> Self
    where
        K::Scope: NamespaceScope,
    {
        self.selection.namespace = Some(namespace.to_owned());
        Self { constrain: Api::constrain, ..self }
    }

    pub fn fields(mut self, selector: &str) -> Self {
        self.selection.fields = Some(selector.to_owned());
        self
    }

    pub fn labels(mut self, selector: &str) -> Self {
        self.selection.labels = Some(selector.to_owned());
        self
    }

    pub(super) fn api(&self, client: Client) -> Api<K> {
        let api = Api::all_with(client, &self.dynamic_type);
        match &self.selection.namespace {
            Some(namespace) => (self.constrain)(api, namespace),
            None => api,
        }
    }
}

impl<K: Resource> fmt::Display for Query<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.selection, f)
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.as_str() {
            "" => f.write_str(&self.resource.plural),
            name => write!(f, "{}/{name}", self.resource.kind),
        }
    }
}
