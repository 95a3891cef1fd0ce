//! Whether NetworkPolicies let the ingress reach a solver's pod.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        core::v1::Namespace,
        networking::v1::{NetworkPolicy, NetworkPolicyPeer, NetworkPolicyPort},
    },
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use model::{SOLVER_LABEL, SOLVER_PORT, full_name, some_of};

use super::issuance::Issuance;
use crate::{Checked, fail, listed, skip};

/// Policies add up, so the best answer that any of them gives is the one that holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Admits {
    No,
    Perhaps,
    Yes,
}

pub fn is_reachable(issuance: Issuance) -> Checked {
    let survey = issuance.survey;
    let mut labels = issuance.solver()?.pod_template.metadata.labels.clone().unwrap_or_default();
    labels.insert(SOLVER_LABEL.to_owned(), "true".to_owned());
    for hash in ["http-domain", "http-token"] {
        labels.insert(format!("acme.cert-manager.io/{hash}"), "0".to_owned());
    }
    let isolates = |policy: &&NetworkPolicy| {
        policy.spec.as_ref().is_some_and(|spec| {
            spec.policy_types.as_ref().is_none_or(|types| types.iter().any(|it| it == "Ingress"))
                && selects(spec.pod_selector.clone(), &labels)
        })
    };
    let policies = Vec::from_iter(listed(&survey.network_policies)?.iter().filter(isolates));
    if policies.is_empty() {
        return Ok("No NetworkPolicy applies to a solver's pod.".to_owned());
    }

    let specs = policies.iter().flat_map(|policy| &policy.spec);
    let rules = specs.flat_map(|spec| spec.ingress.iter().flatten());
    let rules = rules.filter(|rule| match rule.ports.as_deref() {
        None | Some([]) => true,
        Some(ports) => ports.iter().any(is_solver_port),
    });
    let routers = survey.router_namespaces.items();
    let answers = rules.flat_map(|rule| match rule.from.as_deref() {
        None | Some([]) => Some(Admits::Yes),
        Some(peers) => peers.iter().map(|peer| admits(peer, routers)).max(),
    });
    let names = some_of(policies.iter().map(|policy| full_name(*policy)));
    match answers.max().unwrap_or(Admits::No) {
        Admits::Yes => Ok(format!("The ingress may reach port {SOLVER_PORT} of a solver's pod.")),
        Admits::Perhaps => Err(skip(format!(
            "NetworkPolicy {names} lets only some callers reach a solver's pod. See that the \
             ingress is one of them."
        ))),
        Admits::No => Err(fail(
            format!("NetworkPolicy {names} keeps the ingress from a solver's pod."),
            format!(
                "Add a policy that opens TCP port {SOLVER_PORT} of pods labelled {SOLVER_LABEL}, as \
                 `proxy-operator certificate order --forward` does, or use account mode."
            ),
        )),
    }
}

/// `routers` is empty except on OpenShift, as elsewhere an ingress controller can run anywhere.
fn admits(peer: &NetworkPolicyPeer, routers: &[Namespace]) -> Admits {
    let some_pods = peer.pod_selector.as_ref().is_some_and(|it| *it != LabelSelector::default());
    let has_router = |selector: &LabelSelector| {
        routers.iter().any(|namespace| selects(Some(selector.clone()), namespace.labels()))
    };
    match (&peer.ip_block, &peer.namespace_selector) {
        (Some(_), _) => Admits::Perhaps,
        (_, Some(all)) if *all == LabelSelector::default() && !some_pods => Admits::Yes,
        _ if routers.is_empty() => Admits::Perhaps,
        (_, Some(selector)) if has_router(selector) && some_pods => Admits::Perhaps,
        (_, Some(selector)) if has_router(selector) => Admits::Yes,
        _ => Admits::No,
    }
}

fn is_solver_port(port: &NetworkPolicyPort) -> bool {
    let is_right = match &port.port {
        None => true,
        Some(IntOrString::String(name)) => name == "http",
        Some(IntOrString::Int(first)) => {
            (*first..=port.end_port.unwrap_or(*first)).contains(&SOLVER_PORT)
        }
    };
    is_right && port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP")
}

fn selects(selector: Option<LabelSelector>, labels: &BTreeMap<String, String>) -> bool {
    Selector::try_from(selector.unwrap_or_default()).is_ok_and(|selector| selector.matches(labels))
}
