//! The requests by which the commands change the cluster.

use cluster::{Cluster, Query, Selection};
use jiff::Timestamp;
use kube::{
    Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use model::{ApiError, Certificate, ProxyObject, api};
use serde_json::{Value, json};

use super::{Change, Write, json::leaves, title};
use crate::{Result, fail};

/// What these writes would make of their object as it is now.
pub async fn preview(cluster: &Cluster, writes: &[&Write]) -> Result<Option<Change>, ApiError> {
    let Some(first) = writes.first() else { return Ok(None) };
    let stored = cluster.find(&Query::of(first.object_ref.clone())).await;
    Ok(Change::new(writes, stored.known()?.map(|object| json!(object))))
}

/// Has the API judge a change without storing it, and gives the object as it would be.
pub async fn rehearse(cluster: &Cluster, change: &Change) -> Result<Value> {
    let reply = submit(cluster, change, change.patch(), true).await?;
    let Some(field) = change.dropped_field(&reply) else { return Ok(reply) };
    Err(fail(
        format!(
            "The cluster drops {field} from {}: its CRD is too old.",
            title(&change.object_ref)
        ),
        "Upgrade what installed that CRD: our chart, or cert-manager to 1.12 or later.",
    ))
}

pub async fn write(cluster: &Cluster, write: &Write) -> Result<()> {
    let attempt = async || {
        let change = preview(cluster, &[write]).await?;
        let Some(change) = change.filter(Change::is_needed) else { return Ok(Ok(())) };
        if let Some((pointer, planned)) = &write.guard
            && leaves("", change.before.pointer(pointer).unwrap_or_default()) != leaves("", planned)
        {
            let cause = format!("Someone has changed {} meanwhile.", title(&write.object_ref));
            return Ok(Err(fail(cause, "Run this command again.")));
        }
        let mut patch = change.patch();
        patch["metadata"]["resourceVersion"] = change.before["metadata"]["resourceVersion"].clone();
        submit(cluster, &change, patch, false).await.map(|_| Ok(()))
    };
    despite_conflicts(attempt).await?
}

async fn submit(
    cluster: &Cluster,
    change: &Change,
    patch: Value,
    dry_run: bool,
) -> Result<Value, ApiError> {
    let query = Query::of(change.object_ref.clone());
    let reply = if change.before.is_null() {
        let object =
            serde_json::from_value(change.after.clone()).expect("it has a kind and a name");
        cluster.create(&query, &object, dry_run).await?
    } else {
        let params = PatchParams { dry_run, ..cluster::as_our_manager() };
        cluster.patch(&query, &params, &Patch::Merge(patch)).await?
    };
    Ok(json!(reply))
}

pub async fn write_status(cluster: &Cluster, object_ref: &Selection, fields: &Value) -> Result<()> {
    let patch = Patch::Merge(json!({"status": fields}));
    cluster.patch_status(&Query::of(object_ref.clone()), &patch).await?;
    Ok(())
}

/// Puts this `HTTP01Proxy` in the place of any other that owns the object.
pub async fn adopt(
    cluster: &Cluster,
    object_ref: &Selection,
    proxy: &Query<ProxyObject>,
) -> Result<()> {
    let owned = Query::of(object_ref.clone());
    let before = cluster.get(&owned).await?.owner_references().to_vec();
    let mut owners = before.clone();
    owners.retain(|owner| owner.kind != api::KIND);
    owners.extend(cluster.get(proxy).await?.controller_owner_ref(&()));
    let change = Write::mark(owned, json!({"metadata": {"ownerReferences": owners}}));
    write(cluster, &change.replacing("/metadata/ownerReferences", json!(before))).await
}

pub async fn renew(cluster: &Cluster, query: &Query<Certificate>) -> Result<()> {
    let attempt = async || {
        let certificate = cluster.get(query).await?;
        let patch = json!({
            "metadata": {"resourceVersion": certificate.metadata.resource_version},
            "status": {"conditions": certificate.renewal(Timestamp::now())},
        });
        cluster.patch_status(query, &Patch::Merge(patch)).await.map(drop)
    };
    Ok(despite_conflicts(attempt).await?)
}

/// Repeats a read and a write if a controller has written in between.
async fn despite_conflicts<T>(
    attempt: impl AsyncFn() -> Result<T, ApiError>,
) -> Result<T, ApiError> {
    for _ in 0..5 {
        match attempt().await {
            Err(ApiError { code: Some(409), .. }) => {}
            result => return result,
        }
    }
    attempt().await
}
