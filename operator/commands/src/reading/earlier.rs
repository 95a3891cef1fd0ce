//! Finds an earlier release's CRD. `migrate` deletes that last, so it shows whether work is left.

use cluster::{Cluster, Query, Selection};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{ResourceExt, api::PartialObjectMeta};
use model::{Seen, api, list};
use serde_json::json;

use crate::{Result, fail};

/// Labels depend on how a CRD was installed. This field is in each of ours, and not in Red Hat's.
const OUR_FIELD: &str =
    "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/floodGuard";

/// The groups besides today's in which the cluster has a CRD of ours.
pub async fn groups(cluster: &Cluster) -> Seen<Vec<String>> {
    // Only the names are listed, as a cluster's CRDs can fill many megabytes.
    let all = Query::<PartialObjectMeta<CustomResourceDefinition>>::all();
    let names =
        cluster.list(&all).await.map(|all| Vec::from_iter(all.iter().map(|crd| crd.name_any())));
    let mut groups = Vec::new();
    for name in names.items() {
        let Some((api::PLURAL, group)) = name.split_once('.') else { continue };
        if group == api::GROUP {
            continue;
        }
        match cluster.find(&Query::of(definition(group))).await {
            Seen::Found(crd) if json!(crd).pointer(OUR_FIELD).is_some() => {
                groups.push(group.into())
            }
            Seen::Failed(error) => return Seen::Failed(error),
            _ => {}
        }
    }
    names.map(|_| groups)
}

pub fn definition(group: &str) -> Selection {
    Query::<CustomResourceDefinition>::named(&format!("{}.{group}", api::PLURAL)).selection
}

/// Fails if there is one, and we have the right to see that.
pub fn none_is_left(groups: &Seen<Vec<String>>) -> Result<()> {
    match groups {
        Seen::Found(groups) if !groups.is_empty() => Err(fail(
            format!("An earlier release's HTTP01Proxy API is left, in group {}.", list(groups)),
            "Upgrade the chart if you have not, and run `proxy-operator migrate`.",
        )),
        Seen::Failed(error) => Err(error.clone().into()),
        _ => Ok(()),
    }
}
