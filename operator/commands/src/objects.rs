//! Objects as the API returned them. They are read as typed structs, and kept as JSON so that a
//! change can leave alone the fields that those structs lack.

use std::collections::BTreeMap;

use cluster::{Cluster, Object, Query, Selection};
use model::{ApiError, Seen};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Change, change::is_ours};

/// What to read: a query, and which of its results to keep.
pub struct FilteredQuery<'a>(Selection, Box<dyn Fn(&Value) -> bool + 'a>);

impl<K: Object> From<Query<K>> for FilteredQuery<'_> {
    fn from(query: Query<K>) -> Self {
        Self(query.selection, Box::new(|_| true))
    }
}

impl<'a> FilteredQuery<'a> {
    /// Besides the matches, it keeps whatever the commands made.
    pub fn new<K: Object>(query: Query<K>, keep: impl Fn(&K) -> bool + 'a) -> Self {
        let matches = move |object: &Value| K::deserialize(object).as_ref().map_or(true, &keep);
        Self(query.selection, Box::new(move |object| is_ours(object) || matches(object)))
    }
}

/// By kind, with the last query for that kind.
#[derive(Clone, Default)]
pub struct Objects(BTreeMap<String, (Selection, Seen<Vec<Value>>)>);

impl Objects {
    pub async fn read(&mut self, cluster: &Cluster, source: impl Into<FilteredQuery<'_>>) {
        let FilteredQuery(selection, keep) = source.into();
        // After one read has failed, each further one could use up its whole deadline.
        if let Err(failure) = self.none_failed() {
            return self.insert(selection, Seen::Failed(failure));
        }
        let query = Query::of(selection.clone());
        let seen = cluster.list_where(&query, &|object| keep(&json!(object))).await;
        self.insert(
            selection,
            seen.map(|found| found.iter().map(|object| json!(object)).collect()),
        );
    }

    pub async fn read_all(
        &mut self,
        cluster: &Cluster,
        all: impl IntoIterator<Item = FilteredQuery<'_>>,
    ) {
        for source in all {
            self.read(cluster, source).await;
        }
    }

    pub fn insert(&mut self, selection: Selection, seen: Seen<Vec<Value>>) {
        let kind = selection.resource.kind.clone();
        let earlier = self.0.remove(&kind).map_or(Seen::Found(Vec::new()), |(_, seen)| seen);
        let all = earlier.and_then(|old| seen.map(|new| [old, new].concat()));
        self.0.insert(kind, (selection, all));
    }

    /// Takes this to be the only object of its kind, whatever was read.
    pub fn assume(&mut self, kind: Selection, object: Value) {
        self.0.insert(kind.resource.kind.clone(), (kind, Seen::Found(vec![object])));
    }

    pub fn all_known(&self) -> Result<(), ApiError> {
        self.0.values().try_for_each(|(_, seen)| seen.known().map(drop))
    }

    /// Like [`Self::all_known`], but a missing right is no error.
    pub fn none_failed(&self) -> Result<(), ApiError> {
        self.0.values().try_for_each(|(_, seen)| match seen {
            Seen::Failed(failure) => Err(failure.clone()),
            _ => Ok(()),
        })
    }

    /// Whether the cluster is known to have the kind.
    pub fn serves<K: Object<DynamicType = ()>>(&self) -> bool {
        matches!(self.0.get(&*K::kind(&())), Some((_, Seen::Found(_) | Seen::Forbidden(_))))
    }

    pub fn list<K: Object>(&self, query: &Query<K>) -> Seen<Vec<K>> {
        // The parser's own words could quote a Secret.
        let (action, cause) = (format!("read {query}"), "a field has the wrong type".into());
        let malformed = Seen::Failed(ApiError { action, cause, code: Some(422) });
        let parse = |all: Vec<Value>| all.iter().map(K::deserialize).collect::<Result<_, _>>();
        self.stored(&query.selection).and_then(|all| parse(all).map_or(malformed, Seen::Found))
    }

    pub fn find<K: Object>(&self, query: &Query<K>) -> Result<Option<K>, ApiError> {
        Ok(self.list(query).known()?.and_then(|found| found.first().cloned()))
    }

    /// Makes in the stored object the change that leads from `old` to `new`. Without `old`, it
    /// sets the fields of `new` and removes none.
    pub fn change<K: Object + Serialize>(&self, at: Query<K>, old: Option<&K>, new: &K) -> Change {
        let stored = self.stored(&at.selection).items().first().cloned();
        Change::new(at.selection, stored, &json!(old), &json!(new))
    }

    /// Where each object is that the commands made, in `namespace` or in none.
    pub fn ours(&self, namespace: &str) -> Vec<Selection> {
        let mut found = Vec::new();
        for (query, seen) in self.0.values() {
            for object in seen.items().iter().filter(|object| is_ours(object)) {
                let [within, name] =
                    ["namespace", "name"].map(|key| object["metadata"][key].as_str());
                let query = Selection { namespace: within.map(str::to_owned), ..query.clone() };
                found.push(Query::of(query).name(name.unwrap_or_default()).selection);
            }
        }
        found.retain(|at| at.namespace.as_ref().is_none_or(|within| within == namespace));
        found
    }

    fn stored(&self, Selection { resource, namespace, name, .. }: &Selection) -> Seen<Vec<Value>> {
        let matches = |object: &Value| {
            (name.is_empty() || object["metadata"]["name"] == *name)
                && namespace.iter().all(|namespace| object["metadata"]["namespace"] == *namespace)
        };
        let seen = self.0.get(&resource.kind).map(|(_, seen)| seen.clone()).unwrap_or_default();
        seen.map(|all| all.into_iter().filter(matches).collect())
    }
}
