//! Changes to objects. Each call but `create` needs a query for one named object.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    api::{DeleteParams, Patch, PatchParams, PostParams},
    runtime::events::{Event, Recorder, Reporter},
};
use model::{ApiError, FIELD_MANAGER, ProxyObject};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Cluster, Object, Query, call};

type Reply<T> = Result<T, ApiError>;

impl Cluster {
    /// A dry run passes through authorization, admission and validation, and stores nothing.
    pub async fn create<K>(&self, query: &Query<K>, object: &K, dry_run: bool) -> Reply<K>
    where
        K: Object + Serialize,
    {
        let params = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) };
        call("create", query, self.api(query).create(&params, object)).await
    }

    /// Fails with 409 if the object has changed since it was read.
    pub async fn replace<K: Object + Serialize>(&self, query: &Query<K>, object: &K) -> Reply<K> {
        let params = PostParams::default();
        call("update", query, self.api(query).replace(&query.selection.name, &params, object)).await
    }

    /// Server-side apply, which keeps the fields that others own.
    pub async fn apply<K: Object + Serialize>(&self, query: &Query<K>, object: &K) -> Reply<K> {
        let params = PatchParams::apply(FIELD_MANAGER).force();
        self.patch(query, &params, &Patch::Apply(json!(object))).await
    }

    /// Sets the part of an object at a JSON pointer outright, whoever owns its fields.
    pub async fn overwrite<K: Object>(
        &self,
        query: &Query<K>,
        pointer: &str,
        to: Value,
    ) -> Reply<K> {
        self.patch(query, &as_our_manager(), &set([(pointer, to)])).await
    }

    pub async fn patch<K: Object>(
        &self,
        query: &Query<K>,
        params: &PatchParams,
        patch: &Patch<Value>,
    ) -> Reply<K> {
        let verb = if matches!(patch, Patch::Apply(_)) { "apply" } else { "patch" };
        call(verb, query, self.api(query).patch(&query.selection.name, params, patch)).await
    }

    pub async fn patch_status<K: Object>(
        &self,
        query: &Query<K>,
        patch: &Patch<Value>,
    ) -> Reply<K> {
        let params = as_our_manager();
        call("patch", query, self.api(query).patch_status(&query.selection.name, &params, patch))
            .await
    }

    /// Replaces the whole status of an `HTTP01Proxy`. Fails with 409 if the object has changed since
    /// it had that version.
    pub async fn set_status(
        &self,
        query: &Query<ProxyObject>,
        version: Option<&str>,
        status: Value,
    ) -> Reply<()> {
        let patch = set([("/metadata/resourceVersion", json!(version)), ("/status", status)]);
        self.patch_status(query, &patch).await.map(drop)
    }

    /// An object that is already gone is no error.
    pub async fn delete<K: Object>(&self, query: &Query<K>, params: &DeleteParams) -> Reply<()> {
        call("delete", query, self.api(query).delete_opt(&query.selection.name, params))
            .await
            .map(drop)
    }

    pub async fn publish(&self, event: &Event, about: &ObjectReference) -> Reply<()> {
        // A Recorder that is kept folds later Events of one reason into the first, whose message
        // then goes stale. We publish only changes, so each gets an Event of its own.
        let reporter = Reporter::from(FIELD_MANAGER.to_owned());
        let recorder = Recorder::new(self.client.clone(), reporter);
        call("create", "events", recorder.publish(event, about)).await
    }
}

pub fn as_our_manager() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

fn set<const N: usize>(values: [(&str, Value); N]) -> Patch<Value> {
    let operation = |(pointer, value)| json!({"op": "add", "path": pointer, "value": value});
    let operations = Value::from_iter(values.map(operation));
    Patch::Json(serde_json::from_value(operations).expect("our JSON pointers are well formed"))
}
