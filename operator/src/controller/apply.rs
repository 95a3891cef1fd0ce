//! Makes the owned objects match their manifests, and writes nothing when they already do.

use std::collections::HashMap;

use serde_json::Value;
use tracing::info;

use crate::{
    cluster::{ApiError, Cluster},
    manifests::Owned,
};

pub struct Applier {
    cluster: Cluster,
    namespace: String,
    /// Each manifest as last applied, and what the server made of it. Comparing with that needs
    /// no knowledge of the server's defaults, or of what its webhooks add.
    applied: HashMap<Owned, (Value, Value)>,
}

impl Applier {
    pub fn new(cluster: Cluster, namespace: &str) -> Self {
        Self { cluster, namespace: namespace.to_owned(), applied: HashMap::new() }
    }

    /// Returns the object as it now is.
    pub async fn apply(&mut self, owned: Owned, manifest: Value) -> Result<Value, ApiError> {
        let at = owned.query(&self.namespace);
        let live: Option<Value> = self.cluster.find(&at).await?;
        if let Some(live) = &live {
            let is_settled = self.applied.get(&owned).is_some_and(|(last_manifest, last_seen)| {
                *last_manifest == manifest && *last_seen == essence(live)
            });
            if is_settled || !live["metadata"]["deletionTimestamp"].is_null() {
                return Ok(live.clone());
            }
            // Server-side apply would keep a sidecar or `hostPID` that someone else has added.
            if let Some(part) = owned.exclusive_part()
                && let Some(ours) = manifest.pointer(part)
            {
                self.cluster.overwrite(&at, part, ours).await?;
            }
        }
        let object = self.cluster.apply(&at, &manifest).await?;
        match live {
            None => info!("created {at}"),
            Some(live) if essence(&live) != essence(&object) => info!("updated {at}"),
            Some(_) => {}
        }
        self.applied.insert(owned, (manifest, essence(&object)));
        Ok(object)
    }

    pub async fn remove_all(&self) -> Result<(), ApiError> {
        for owned in Owned::ALL.into_iter().rev() {
            let at = owned.query(&self.namespace);
            if self.cluster.find::<Value>(&at).await?.is_some() {
                self.cluster.delete(&at).await?;
                info!("deleted {at}");
            }
        }
        Ok(())
    }
}

/// The parts of an object that a manifest of ours can set.
fn essence(object: &Value) -> Value {
    ["/metadata/labels", "/metadata/ownerReferences", "/spec", "/automountServiceAccountToken"]
        .into_iter()
        .map(|part| object.pointer(part).cloned())
        .collect()
}
