//! Reads what is left of an earlier release. Until 0.3.0 the API's group was Red Hat's, or one that
//! the administrator chose.

use cluster::{Cluster, Query, Selection, observe};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Pod, PodSpec},
};
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use model::{NAME_LABEL, OPERATOR, Seen, api};

use crate::{
    Result,
    console::Console,
    fail,
    reading::{earlier::groups, missing_kind},
    wait::Progress,
};

#[derive(Default)]
pub struct Earlier {
    pub namespace: String,
    /// Those that have a CRD of ours.
    pub groups: Vec<String>,
    /// The `HTTP01Proxy` in each of those groups that has one.
    pub proxies: Vec<(Selection, DynamicObject)>,
    /// The one in today's group.
    pub current: Option<DynamicObject>,
    /// What an operator has made, with the DaemonSet last.
    pub owned: Vec<(Selection, DynamicObject)>,
}

impl Earlier {
    pub async fn read(cluster: &Cluster, namespace: &str) -> Result<Self> {
        let current = cluster.find(&Query::of(observe::proxy(namespace).selection)).await;
        if let Seen::KindNotServed = current {
            return Err(missing_kind());
        }
        let groups = groups(cluster).await.known()?.cloned().unwrap_or_default();
        for group in &groups {
            refuse_other_namespaces(cluster, group, namespace).await?;
        }
        let proxies = groups.iter().map(|group| proxy(group, namespace));
        let agents = observe::AgentQueries::new(namespace);
        let owned = [
            agents.service_account.selection,
            agents.allow_policy.selection,
            agents.deny_policy.selection,
            agents.daemon_set.selection,
        ];
        Ok(Self {
            namespace: namespace.to_owned(),
            proxies: existing(cluster, proxies).await?,
            current: current.known()?.cloned(),
            owned: existing(cluster, owned).await?,
            groups,
        })
    }
}

fn proxy(group: &str, namespace: &str) -> Selection {
    let kind = GroupVersionKind::gvk(group, api::VERSION, api::KIND);
    let resource = ApiResource::from_gvk_with_plural(&kind, api::PLURAL);
    Selection { resource, ..observe::proxy(namespace).selection }
}

/// The CRD would take such an object with it, and any agents that it has.
async fn refuse_other_namespaces(cluster: &Cluster, group: &str, namespace: &str) -> Result<()> {
    let anywhere = Selection { namespace: None, ..proxy(group, namespace) };
    let found = cluster.list(&Query::of(anywhere)).await;
    let mut namespaces = found.known()?.into_iter().flatten().flat_map(ResourceExt::namespace);
    match namespaces.find(|other| other != namespace) {
        Some(other) => Err(fail(
            format!("There is an HTTP01Proxy of {group} in namespace {other}, not {namespace}."),
            format!(
                "Give --namespace {other} if the operator is there, or else delete that object."
            ),
        )),
        None => Ok(()),
    }
}

async fn existing(
    cluster: &Cluster,
    places: impl IntoIterator<Item = Selection>,
) -> Result<Vec<(Selection, DynamicObject)>> {
    let mut found = Vec::new();
    for place in places {
        if let Some(object) = cluster.find(&Query::of(place.clone())).await.known()? {
            found.push((place, object.clone()));
        }
    }
    Ok(found)
}

/// An earlier operator would take the agents back, and the garbage collector would then delete them.
pub async fn wait_for_new_operator(
    cluster: &Cluster,
    namespace: &str,
    console: &mut Console<'_>,
) -> Result<()> {
    let deployment = cluster.find(&Query::<Deployment>::named(OPERATOR).within(namespace)).await;
    let template =
        deployment.known()?.and_then(|found| found.spec.as_ref()?.template.spec.as_ref());
    if template.is_some_and(is_earlier_operator) {
        let cause = "The operator is still of an earlier release.";
        return Err(fail(cause, "Upgrade the chart, and run this command again."));
    }
    let pods = Query::<Pod>::all().within(namespace).labels(&format!("{NAME_LABEL}={OPERATOR}"));
    let pods = pods.fields("status.phase!=Failed,status.phase!=Succeeded");
    let progress = async || -> Result<Progress> {
        let pods = cluster.list(&pods).await.known()?.cloned().unwrap_or_default();
        Ok(match pods.iter().find(|pod| pod.spec.as_ref().is_some_and(is_earlier_operator)) {
            Some(pod) => {
                Progress::Pending(format!("Pod {} is of an earlier release.", pod.name_any()))
            }
            None => Progress::Done("No earlier operator runs.".into()),
        })
    };
    if let Progress::Pending(cause) = progress().await?
        && !console.wait(("the earlier operator to stop", "a few seconds"), progress).await?
        && !console.options.dry_run
    {
        return Err(fail(cause, "Run this command again once it has stopped."));
    }
    Ok(())
}

/// Each earlier chart passed this flag.
fn is_earlier_operator(pod: &PodSpec) -> bool {
    let mut arguments = pod.containers.iter().flat_map(|container| container.args.iter().flatten());
    arguments.any(|argument| argument.starts_with("--api-group"))
}
