//! Reads and writes objects of any kind as JSON, for edits that must keep fields unknown to us.
//! An object's `apiVersion`, `kind`, namespace and name say where it is.

use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, Query, call};
use crate::{
    names::FIELD_MANAGER,
    snapshot::{ApiError, Seen},
};

/// A rehearsal passes through authorization, admission and validation, and stores nothing.
#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Rehearse,
    Store,
}

impl Cluster {
    pub async fn read_json(&self, at: &Value) -> Seen<Value> {
        self.find(&query(at)).await.and_then(|stored| {
            // The items of a list of Kubernetes' own kinds lack these two.
            let mut stored = json!(stored);
            stored["apiVersion"] = at["apiVersion"].clone();
            stored["kind"] = at["kind"].clone();
            Seen::Found(stored)
        })
    }

    pub async fn create_json(&self, object: &Value, write: Write) -> Result<Value, ApiError> {
        let (at, dry_run) = (query(object), write == Write::Rehearse);
        let params = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) };
        let request = async {
            let object = DynamicObject::deserialize(object).map_err(kube::Error::SerdeError)?;
            self.api(&at).create(&params, &object).await
        };
        Ok(json!(call("create", &at, request).await?))
    }

    pub async fn merge_json(&self, patch: &Value, write: Write) -> Result<Value, ApiError> {
        let (dry_run, field_manager) = (write == Write::Rehearse, Some(FIELD_MANAGER.to_owned()));
        let params = PatchParams { dry_run, field_manager, ..PatchParams::default() };
        Ok(json!(self.patch(&query(patch), &params, &Patch::Merge(patch.clone())).await?))
    }

    pub async fn merge_json_status(&self, patch: &Value) -> Result<(), ApiError> {
        self.patch_status(&query(patch), &Patch::Merge(patch.clone())).await.map(drop)
    }

    /// An object that is already gone is no error.
    pub async fn delete_json(&self, at: &Value, params: &DeleteParams) -> Result<(), ApiError> {
        let at = query(at);
        call("delete", &at, self.api(&at).delete_opt(&at.selection.name, params)).await.map(drop)
    }
}

fn query(object: &Value) -> Query<DynamicObject> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let [api_version, kind, name] =
        ["/apiVersion", "/kind", "/metadata/name"].map(|it| text(it).unwrap_or_default());
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let query = Query::of(ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)));
    match text("/metadata/namespace") {
        Some(namespace) => query.name(name).within(namespace),
        None => query.name(name),
    }
}
