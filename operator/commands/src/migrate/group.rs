//! Moves the `HTTP01Proxy` to today's API group, in an order that is safe to stop at any point.
//!
//! The operator leaves the agents alone for as long as the earlier object owns their DaemonSet. So
//! the new object first gets its spec and its status, with the learnt account, and the DaemonSet is
//! handed over after that. By the time that the earlier object goes, it owns nothing that the
//! garbage collector could take.

use cluster::observe;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{ResourceExt, api::DynamicObject};
use model::{ProxyObject, api, decide::agents::earlier_owner, list};
use serde_json::{Map, Value, json};

use super::earlier::Earlier;
use crate::{
    Plan, Result, Step, Write, fail,
    reading::earlier::definition,
    title,
    write::{Change, LAST_APPLIED, MADE_BY, difference},
};

/// The first parts of the plan, and the new object as they will leave it, if they change it.
pub fn copy_and_hand_over(earlier: &Earlier) -> Result<(Plan, Option<ProxyObject>)> {
    let to_hand_over = earlier.owned.iter().filter(|(_, object)| earlier_owner(object).is_some());
    let to_hand_over = Vec::from_iter(to_hand_over);
    let owner = to_hand_over.last().and_then(|(_, object)| earlier_owner(object));
    let (mut plan, mut proxy) = (Plan::default(), None);

    if let Some(old) = source(earlier, owner)? {
        let new = earlier.current.as_ref().map(|new| json!(new));
        let status = status_patch(old, new.as_ref(), owner.is_some());
        if let Some((heading, write)) = copy_fields(old, new.as_ref(), &earlier.namespace) {
            let change = Change::new(&[&write], new);
            proxy = change.and_then(|change| serde_json::from_value(change.after).ok());
            plan.part(heading, [Step::Write(write)]);
        }
        if let Some(status) = status {
            let object_ref = observe::proxy(&earlier.namespace).selection;
            plan.part("Copy its status", [Step::WriteStatus(object_ref, status)]);
        }
    } else if owner.is_some() && earlier.current.is_none() {
        return Err(fail(
            "The agents' HTTP01Proxy is gone, or another project's CRD has dropped its fields.",
            format!(
                "Create it in {} with all your fields, and run this command again.",
                api::API_VERSION
            ),
        ));
    }
    for (object_ref, _) in to_hand_over {
        plan.part(
            format!("Give {} to the new HTTP01Proxy", title(object_ref)),
            [Step::Adopt(object_ref.clone())],
        );
    }
    Ok((plan, proxy))
}

/// These parts follow every other, as an earlier CRD is what shows that work is left.
pub fn delete_earlier(earlier: &Earlier, plan: &mut Plan) {
    if earlier.proxies.len() > 1 {
        let groups = list(earlier.proxies.iter().map(|(object_ref, _)| &object_ref.resource.group));
        plan.questions.push(format!(
            "There is an HTTP01Proxy in each of {groups}. Only the agents' own is kept."
        ));
    }
    let proxies = earlier.proxies.iter().map(|(object_ref, _)| object_ref.clone());
    let definitions = earlier.groups.iter().map(|group| definition(group));
    plan.part(
        format!("Delete the earlier HTTP01Proxy and its CRD, in {}", list(&earlier.groups)),
        proxies.chain(definitions).map(Step::Delete),
    );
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

/// A heading and a write, unless the new object is complete already.
fn copy_fields(
    old: &DynamicObject,
    new: Option<&Value>,
    namespace: &str,
) -> Option<(String, Write)> {
    let proxy = observe::proxy(namespace);
    let mut metadata = json!({"labels": old.labels(), "annotations": old.annotations()});
    metadata["annotations"][LAST_APPLIED] = Value::Null;
    // The copy counts as made by the commands only if the original did.
    metadata["labels"][MADE_BY.0] = json!(old.labels().get(MADE_BY.0));
    let fields = json!({"metadata": metadata, "spec": old.data["spec"]});
    let Some(new) = new else {
        // Git may make the object while the user reads the plan.
        let write = Write::new(proxy, fields).replacing("/spec", Value::Null);
        return Some((format!("Copy the HTTP01Proxy to {}", api::API_VERSION), write));
    };
    let definition = json!(api::definition());
    let missing =
        missing(&fields, new, &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"])?;
    let parts = ["spec", "metadata"].map(|part| missing[part].as_object());
    let names = list(parts.into_iter().flatten().flat_map(Map::keys));
    let heading = format!("Give the new HTTP01Proxy the earlier one's {names}");
    Some((heading, Write::mark(proxy, missing)))
}

/// What of `old` an object from git lacks, as it was set by a command or by hand. A default counts
/// as lacking, because the API server fills that in where git says nothing.
fn missing(old: &Value, new: &Value, schema: &Value) -> Option<Value> {
    let Some(fields) = old.as_object() else {
        let is_lacking = new.is_null() || *new == schema["default"];
        return (is_lacking && !old.is_null() && old != new).then(|| old.clone());
    };
    let mut patch = Map::new();
    for (name, old) in fields {
        // An account is given in one of two ways, which must not be mixed.
        if name != "account" || !new[name].is_object() {
            let missing = missing(old, &new[name], &schema["properties"][name]);
            patch.extend(missing.map(|value| (name.clone(), value)));
        }
    }
    (!patch.is_empty()).then(|| patch.into())
}

/// What gives the new object the earlier one's status, if it is behind.
fn status_patch(old: &DynamicObject, new: Option<&Value>, old_owns_agents: bool) -> Option<Value> {
    let mut status = old.data["status"].as_object()?.clone();
    // These speak of the earlier object's generations.
    status.retain(|field, _| !["conditions", "observedGeneration"].contains(&field.as_str()));
    let was = Value::from(status);
    let Some(is) = new.map(|new| &new["status"]) else { return Some(was) };
    let is_behind = match old_owns_agents {
        true => was["hosts"] != is["hosts"] || was["account"] != is["account"],
        // The operator is at work, so what it has learnt is the more recent.
        false => was["account"]["thumbprint"].is_string() && is["account"]["thumbprint"].is_null(),
    };
    is_behind.then(|| difference(is, &was, &Value::Null))
}
