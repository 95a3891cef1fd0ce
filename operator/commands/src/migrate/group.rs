//! Moves the `HTTP01Proxy` to today's API group, in an order that is safe to stop at any point.
//!
//! The operator leaves the agents alone for as long as the earlier object owns their DaemonSet. So
//! the new object first gets its spec and its status, with the learnt account, and the DaemonSet is
//! handed over after that. By the time that the earlier object goes, it owns nothing that the
//! garbage collector could take.

use std::fmt;

use cluster::{Cluster, Query, Selection};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    ResourceExt,
    api::{DeleteParams, DynamicObject, Patch},
};
use model::{ApiError, ProxyObject, api, list};
use serde_json::{Map, Value, json};

use super::earlier::Earlier;
use crate::{Result, fail, reading::earlier::definition, title, write::send::despite_conflicts};

#[derive(Debug, Default)]
pub struct Moves {
    /// The new object as it will be, unless it is complete already.
    pub proxy: Option<Value>,
    pub first: Vec<Move>,
    /// These follow every other step of the migration.
    pub last: Vec<Move>,
    pub questions: Vec<String>,
}

#[derive(Debug)]
pub enum Move {
    Create(Value),
    /// Adds these fields to the spec of an object that git has made.
    Complete(Map<String, Value>),
    CopyStatus(Value),
    HandOver(Selection),
    Delete(Selection),
}

pub fn plan(earlier: &Earlier) -> Result<Moves> {
    let mut moves = Moves::default();
    let to_hand_over = earlier.owned.iter().filter(|(_, object)| earlier_owner(object).is_some());
    let to_hand_over = Vec::from_iter(to_hand_over);
    let owner = to_hand_over.last().and_then(|(_, object)| earlier_owner(object));
    match (source(earlier, owner)?, &earlier.current) {
        (Some(old), None) => {
            let proxy = copy(old, &earlier.namespace);
            moves.first.push(Move::Create(proxy.clone()));
            moves.first.extend(status(old).map(Move::CopyStatus));
            moves.proxy = Some(proxy);
        }
        (Some(old), Some(new)) => {
            let missing = missing_fields(&old.data["spec"], &new.data["spec"]);
            if !missing.is_empty() {
                let mut proxy = copy(new, &earlier.namespace);
                json_patch::merge(&mut proxy["spec"], &missing.clone().into());
                moves.first.push(Move::Complete(missing));
                moves.proxy = Some(proxy);
            }
            let (was, is) = (&old.data["status"], &new.data["status"]);
            let is_behind = match owner {
                Some(_) => was["hosts"] != is["hosts"] || was["account"] != is["account"],
                // The operator is at work, so what it has learnt is the more recent.
                None => {
                    was["account"]["thumbprint"].is_string()
                        && is["account"]["thumbprint"].is_null()
                }
            };
            if is_behind {
                moves.first.extend(status(old).map(Move::CopyStatus));
            }
        }
        (None, None) if owner.is_some() => {
            return Err(fail(
                "The agents' HTTP01Proxy is gone, or another project's CRD has dropped its fields.",
                format!(
                    "Create it in {} with all your fields, and run this command again.",
                    api::API_VERSION
                ),
            ));
        }
        (None, _) => {}
    }
    moves.first.extend(to_hand_over.iter().map(|(at, _)| Move::HandOver(at.clone())));
    if earlier.proxies.len() > 1 {
        let groups = list(earlier.proxies.iter().map(|(at, _)| &at.resource.group));
        moves.questions.push(format!(
            "There is an HTTP01Proxy in each of {groups}. Only the agents' own is kept."
        ));
    }
    moves.last.extend(earlier.proxies.iter().map(|(at, _)| Move::Delete(at.clone())));
    moves.last.extend(earlier.groups.iter().map(|group| Move::Delete(definition(group))));
    Ok(moves)
}

/// The earlier object whose settings count. A change of the group used to leave another behind.
fn source<'a>(
    earlier: &'a Earlier,
    owner: Option<&OwnerReference>,
) -> Result<Option<&'a DynamicObject>> {
    let mut proxies = earlier.proxies.iter().map(|(_, proxy)| proxy);
    if let Some(owner) = owner {
        return Ok(proxies.find(|proxy| proxy.metadata.uid.as_ref() == Some(&owner.uid)));
    }
    let has_agents = !earlier.owned.is_empty();
    match (earlier.proxies.len(), &earlier.current) {
        // The agents have been handed over, so the new object was complete.
        (_, Some(_)) if has_agents => Ok(None),
        (0 | 1, _) => Ok(proxies.next()),
        (_, Some(_)) => Ok(None),
        (_, None) => Err(fail(
            "Several API groups have an HTTP01Proxy, and none of them has agents.",
            "Delete those that you do not use, and run this command again.",
        )),
    }
}

fn earlier_owner(object: &DynamicObject) -> Option<&OwnerReference> {
    let mut owners = object.owner_references().iter();
    owners.find(|owner| owner.kind == api::KIND && owner.api_version != api::API_VERSION)
}

fn copy(old: &DynamicObject, namespace: &str) -> Value {
    let mut metadata = json!({"name": api::NAME, "namespace": namespace});
    let mut annotations = old.annotations().clone();
    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    for (key, entries) in [("labels", old.labels()), ("annotations", &annotations)] {
        if !entries.is_empty() {
            metadata[key] = json!(entries);
        }
    }
    json!({"apiVersion": api::API_VERSION, "kind": api::KIND, "metadata": metadata, "spec": old.data["spec"]})
}

/// Without its conditions, which speak of the earlier object's generations.
fn status(old: &DynamicObject) -> Option<Value> {
    let mut status = old.data["status"].as_object()?.clone();
    status.retain(|field, _| !["conditions", "observedGeneration"].contains(&field.as_str()));
    Some(status.into())
}

/// The commands write fields that git may lack, such as the account.
fn missing_fields(old: &Value, new: &Value) -> Map<String, Value> {
    let mut missing = old.as_object().cloned().unwrap_or_default();
    // The new object's mode says whether it may have `customDeployment`.
    missing.retain(|field, _| new[field].is_null() && field != "customDeployment");
    missing
}

impl Move {
    pub async fn perform(&self, cluster: &Cluster, at: &Query<ProxyObject>) -> Result<()> {
        // The operator and the DaemonSet's controller write these objects too.
        Ok(despite_conflicts(async || self.attempt(cluster, at).await).await?)
    }

    async fn attempt(&self, cluster: &Cluster, at: &Query<ProxyObject>) -> Result<(), ApiError> {
        let untyped = Query::of(at.selection.clone());
        match self {
            Self::Create(proxy) => {
                let proxy =
                    serde_json::from_value(proxy.clone()).expect("it has a kind and a name");
                cluster.create(&untyped, &proxy, false).await?;
            }
            Self::Complete(fields) => {
                cluster
                    .patch(at, &cluster::as_our_manager(), &Patch::Merge(json!({"spec": fields})))
                    .await?;
            }
            Self::CopyStatus(status) => {
                let version = cluster.get(at).await?.metadata.resource_version;
                cluster.set_status(at, version.as_deref(), status.clone()).await?;
            }
            Self::HandOver(owned) => {
                let (uid, owned) = (cluster.get(at).await?.uid(), Query::of(owned.clone()));
                let mut metadata = cluster.get(&owned).await?.metadata;
                let owners = metadata.owner_references.get_or_insert_default();
                owners.retain(|owner| owner.kind != api::KIND);
                owners.push(OwnerReference {
                    api_version: api::API_VERSION.into(),
                    kind: api::KIND.into(),
                    name: api::NAME.into(),
                    uid: uid.unwrap_or_default(),
                    controller: Some(true),
                    block_owner_deletion: None,
                });
                let patch = json!({"metadata": {"ownerReferences": owners, "resourceVersion": metadata.resource_version}});
                cluster.patch(&owned, &cluster::as_our_manager(), &Patch::Merge(patch)).await?;
            }
            Self::Delete(old) => {
                cluster.delete(&Query::of(old.clone()), &DeleteParams::background()).await?
            }
        }
        Ok(())
    }
}

impl fmt::Display for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Create(_) => write!(f, "Copy the HTTP01Proxy to {}", api::API_VERSION),
            Self::Complete(fields) => {
                write!(f, "Give the new HTTP01Proxy the earlier one's {}", list(fields.keys()))
            }
            Self::CopyStatus(_) => write!(f, "Copy its status"),
            Self::HandOver(at) => write!(f, "Give {} to the new HTTP01Proxy", title(at)),
            Self::Delete(at) if at.resource.kind == api::KIND => {
                write!(f, "Delete the HTTP01Proxy in {}", at.resource.group)
            }
            Self::Delete(at) => write!(f, "Delete {}", title(at)),
        }
    }
}
