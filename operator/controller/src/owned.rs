//! Makes one owned object match its manifest, and writes nothing when it already does.

use std::time::Instant;

use cluster::{Cluster, Object, Query};
use kube::api::DeleteParams;
use model::{
    ApiError, Problem, Seen,
    decide::drift::{Drift, Repairs},
};
use serde::Serialize;
use serde_json::{Value, json};
use tracing::info;

pub struct Owned<K: Object> {
    cluster: Cluster,
    query: Query<K>,
    /// A JSON pointer to the part that is ours alone, where whatever others add is drift.
    exclusive_part: Option<&'static str>,
    /// The manifest as last applied, and what the server made of it. Comparing with that needs no
    /// knowledge of the server's defaults, or of what its webhooks add.
    applied: Option<(K, Value)>,
    repairs: Repairs,
}

impl<K: Object + Serialize + PartialEq> Owned<K> {
    pub fn new(cluster: &Cluster, query: Query<K>, exclusive_part: Option<&'static str>) -> Self {
        Self {
            cluster: cluster.clone(),
            query,
            exclusive_part,
            applied: None,
            repairs: Repairs::default(),
        }
    }

    /// Leaves the object as it now is in `live`.
    pub async fn apply(&mut self, manifest: K, live: &mut Seen<K>) -> Result<(), ApiError> {
        if live.found().is_some_and(|live| live.meta().deletion_timestamp.is_some()) {
            return Ok(());
        }
        let (before, now) = (live.found().map(settable_parts), Instant::now());
        let settled =
            self.applied.as_ref().filter(|(last, _)| *last == manifest).map(|(_, result)| result);
        let drift = match (settled, live.found().zip(before.as_ref())) {
            (None, _) => None,
            (Some(settled), Some((_, before))) if settled == before => {
                self.repairs.settle(now);
                return Ok(());
            }
            (Some(settled), Some((live, before))) => {
                Some(Drift::between(settled, before, live.meta()))
            }
            (Some(_), None) => Some(Drift::deletion()),
        };
        if drift.as_ref().is_some_and(|drift| !self.repairs.is_due(drift, now)) {
            return Ok(());
        }

        // Server-side apply would keep a sidecar or `hostPID` that someone else has added.
        let mut overwritten = None;
        if let Some(part) = self.exclusive_part.filter(|_| before.is_some()) {
            let ours = json!(manifest).pointer(part).cloned().unwrap_or_default();
            let reply = self.cluster.overwrite(&self.query, part, ours).await?;
            overwritten = json!(reply).pointer(part).map(|stored| (part, stored.clone()));
        }
        let object = self.cluster.apply(&self.query, &manifest).await?;
        let mut after = settable_parts(&object);
        if before.as_ref() != Some(&after) {
            info!("{} {}", if before.is_some() { "updated" } else { "created" }, self.query);
            drift.into_iter().for_each(|drift| self.repairs.record(drift, now));
        }
        // What someone added between the two writes must count as drift on the next pass.
        if let Some((part, stored)) = overwritten
            && let Some(settled) = after.pointer_mut(part)
        {
            *settled = stored;
        }
        self.applied = Some((manifest, after));
        *live = Seen::Found(object);
        Ok(())
    }

    pub async fn remove(&mut self, live: &mut Seen<K>) -> Result<(), ApiError> {
        if live.found().is_some() {
            self.cluster.delete(&self.query, &DeleteParams::background()).await?;
            info!("deleted {}", self.query);
        }
        (self.applied, self.repairs, *live) = (None, Repairs::default(), Seen::Absent);
        Ok(())
    }

    pub fn dispute(&self) -> Option<Problem> {
        self.repairs.problem(&self.query.to_string())
    }
}

/// The parts of an object that a manifest of ours can set.
fn settable_parts(object: &(impl Object + Serialize)) -> Value {
    let (metadata, whole) = (object.meta(), json!(object));
    json!({
        "automountServiceAccountToken": whole["automountServiceAccountToken"],
        "metadata": {"labels": metadata.labels, "ownerReferences": metadata.owner_references},
        "spec": whole["spec"],
        // Our types drop the fields of newer Kubernetes versions, but the generation counts them.
        "unknownFields": metadata.generation,
    })
}
