//! The platform and the agents, judged as the operator judges them, so that it need not be running.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::{Checked, Finding, Reader, name_of};
use crate::{
    agents::{self, Agents},
    cluster::{kind, string},
    discover::Infrastructure,
    manifests::Owned,
    plan::{self, Plan},
    text::list,
};

pub async fn object(
    api: Reader<'_>,
    group: &str,
    namespace: Option<&str>,
) -> Result<Value, Finding> {
    let all = kind::http01_proxy(group).all();
    let query = namespace.map_or(all.clone(), |namespace| all.within(namespace));
    let mut objects = api.list_if_served(&query).await?.ok_or_else(|| {
        Finding::fail(
            format!("This cluster has no kind HTTP01Proxy in group {group}."),
            "Install the chart, or give its group with --api-group.",
        )
    })?;
    let names = list(objects.iter().map(name_of));
    objects.retain(|object| object["status"]["conditions"][0]["reason"] != "WrongNamespace");
    match objects.len() {
        1 => Ok(objects.remove(0)),
        0 => Err(Finding::fail(
            "There is no HTTP01Proxy in the operator's namespace.",
            "Create one there, named default; the chart's notes print it.",
        )),
        _ => Err(Finding::fail(
            format!("Several objects could be the proxy: {names}."),
            "Delete those outside the operator's namespace, or choose one with --namespace.",
        )),
    }
}

/// Before there is an object, this shows what the smallest one would get.
pub async fn plan(api: Reader<'_>, object: Option<&Value>) -> Result<Plan, Finding> {
    let smallest = json!({"spec": {"mode": "DefaultDeployment"}});
    let spec = plan::spec_of(object.unwrap_or(&smallest))?;
    let query = kind::INFRASTRUCTURE.named("cluster");
    let found = match object {
        Some(_) => api.list_if_served(&query).await?.unwrap_or_default(),
        None => api.list(&query).await?,
    };
    Ok(plan::plan(spec, Infrastructure(found.first()))?)
}

pub fn describe(plan: &Plan) -> Finding {
    let (hosts, api, ingress) = (list(&plan.hosts), list(&plan.api_vips), list(&plan.ingress_vips));
    Finding::pass(format!("{hosts} at {api}; the ingress at {ingress}."))
}

/// Also gives the node address of each ready agent.
pub async fn agents(api: Reader<'_>, object: Result<Value, Finding>) -> (Checked, Vec<IpAddr>) {
    let agents = match observe(api, object).await {
        Ok(agents) => agents,
        Err(finding) => return (Err(finding), Vec::new()),
    };
    let finding = match agents.problem.clone() {
        Some(problem) => problem.into(),
        None if agents.all_ready() => Finding::pass(agents.summary()),
        None => Finding::fail(agents.summary(), "Wait for the rollout, and check again."),
    };
    (Ok(finding), agents.addresses)
}

async fn observe(api: Reader<'_>, object: Result<Value, Finding>) -> Result<Agents, Finding> {
    let object = object?;
    let namespace = string(&object["metadata"]["namespace"]);
    let daemon_set = api.list(&Owned::DaemonSet.query(namespace)).await?.pop().ok_or_else(|| {
        Finding::fail(
            format!("No agents are deployed in namespace {namespace}."),
            format!(
                "See `kubectl -n {namespace} describe http01proxy default`. If it has no status, \
                 check that the operator runs there."
            ),
        )
    })?;
    match agents::foreign(&daemon_set) {
        Some(problem) => Err(problem.into()),
        None => Ok(agents::observe(api.cluster()?, &daemon_set).await?),
    }
}
