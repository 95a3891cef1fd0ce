//! Writes a status that has changed, and announces each transition in the log and as an Event.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, MicroTime},
    jiff::Timestamp,
};
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::{
    api::{Status, Truth, Type},
    cluster::{ApiError, Cluster, Kind, MANAGER, kind, string},
};

/// The API server's limit on an Event's note, in bytes.
const MAX_NOTE: usize = 1024;

pub async fn write(
    cluster: &Cluster,
    kind: &Kind,
    object: &Value,
    old: &Status,
    new: &Status,
) -> Result<(), ApiError> {
    if old == new {
        return Ok(());
    }
    let metadata = &object["metadata"];
    let at = kind.named(string(&metadata["name"])).within(string(&metadata["namespace"]));
    cluster.overwrite(&at, "/status", &json!(new)).await
}

pub async fn announce(cluster: &Cluster, object: &Value, old: &Status, new: &Status) {
    let namespace = string(&object["metadata"]["namespace"]);
    for condition in &new.conditions {
        let Condition { type_, status, reason, message, .. } = condition;
        if old.condition(type_).is_some_and(|old| old.status == *status && old.reason == *reason) {
            continue;
        }
        info!(reason, "{type_}={status}: {message}");
        // An Event is a courtesy: the status already has the news.
        let event = event(object, condition);
        if let Err(error) = cluster.create(&kind::EVENT.all().within(namespace), &event).await {
            warn!("{error}");
        }
    }
}

fn event(object: &Value, condition: &Condition) -> Value {
    let Condition { type_, status, reason, message, .. } = condition;
    let is_bad_news = [
        (Type::Degraded, Truth::True),
        (Type::PathVerified, Truth::False),
        (Type::ClusterProxyVerified, Truth::False),
    ]
    .iter()
    .any(|(bad_type, truth)| *type_ == bad_type.to_string() && *status == truth.to_string());
    let mut note = format!("{type_}={status}: {message}");
    note.truncate(note.floor_char_boundary(MAX_NOTE));
    let metadata = &object["metadata"];
    json!({
        "metadata": {"generateName": "http01-proxy-"},
        "regarding": {
            "apiVersion": object["apiVersion"],
            "kind": object["kind"],
            "namespace": metadata["namespace"],
            "name": metadata["name"],
            "uid": metadata["uid"],
        },
        "type": if is_bad_news { "Warning" } else { "Normal" },
        "action": type_,
        "reason": reason,
        "note": note,
        "eventTime": MicroTime(Timestamp::now()),
        "reportingController": MANAGER,
        "reportingInstance": MANAGER,
    })
}
