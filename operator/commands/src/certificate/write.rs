//! The requests by which the commands change the cluster.

use cluster::{Cluster, Query, Selection};
use jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams};
use model::{ApiError, Certificate, FIELD_MANAGER, Issuer};
use serde_json::{Value, json};

use crate::{Change, Error, Result, change::settable, title};

pub async fn apply(cluster: &Cluster, change: &Change, dry_run: bool) -> Result<()> {
    let (at, query) = (&change.at, Query::of(change.at.clone()));
    let reply = if change.before.is_some() {
        let field_manager = Some(FIELD_MANAGER.to_owned());
        let params = PatchParams { dry_run, field_manager, ..PatchParams::default() };
        // A list is replaced whole, so nobody may have changed the object since the plan was made.
        let make =
            |stored| (Some(settable(at, stored)) == change.before).then(|| change.manifest());
        patch(cluster, at, make, async |patch| cluster.patch(&query, &params, patch).await).await?
    } else {
        let object =
            serde_json::from_value(change.after.clone()).expect("it has a kind and a name");
        cluster.create(&query, &object, dry_run).await?
    };
    let Some(field) = change.dropped_field(&json!(reply)) else { return Ok(()) };
    let cause = format!("The cluster drops {field} from {}: its CRD is too old.", title(at));
    let fix = "Upgrade what installed that CRD: our chart, or cert-manager to 1.12 or later.";
    Err(Error::new(cause, fix))
}

pub async fn delete(cluster: &Cluster, at: &Selection, params: DeleteParams) -> Result<()> {
    Ok(cluster.delete(&Query::of(at.clone()), &params).await?)
}

/// cert-manager does not repeat a registration that was refused, and keeps an account for as long as
/// the server's host stays the same. With no status it starts afresh, and the key stays.
pub async fn register(cluster: &Cluster, at: Query<Issuer>) -> Result<()> {
    let patch = Patch::Merge(json!({"status": {"acme": null, "conditions": null}}));
    Ok(cluster.patch_status(&at, &patch).await.map(drop)?)
}

pub async fn renew(cluster: &Cluster, at: Query<Certificate>) -> Result<()> {
    let make = |stored| {
        let certificate: Certificate = serde_json::from_value(stored).ok()?;
        Some(json!({"status": {"conditions": certificate.renewal(Timestamp::now())}}))
    };
    let send = async |patch: &_| cluster.patch_status(&at, patch).await;
    patch(cluster, &at.selection, make, send).await.map(drop)
}

/// Sends the merge patch that `make` gives for the object as it is now, and does so again if a
/// controller has written in between.
async fn patch<K>(
    cluster: &Cluster,
    at: &Selection,
    make: impl Fn(Value) -> Option<Value>,
    send: impl AsyncFn(&Patch<Value>) -> Result<K, ApiError>,
) -> Result<K> {
    for _ in 0..5 {
        let Some(stored) = cluster.find(&Query::of(at.clone())).await.known()?.cloned() else {
            break;
        };
        let Some(mut patch) = make(json!(stored)) else { break };
        patch["metadata"]["resourceVersion"] = json!(stored.metadata.resource_version);
        match send(&Patch::Merge(patch)).await {
            Err(ApiError { code: Some(409), .. }) => {}
            reply => return Ok(reply?),
        }
    }
    let cause = format!("Someone has changed {} meanwhile.", title(at));
    Err(Error::new(cause, "Run this command again."))
}
