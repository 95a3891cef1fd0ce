//! The NetworkPolicies. They follow the agents that exist and not the plan, so they still fit when
//! a new DaemonSet is refused or its rollout is stuck.

use std::net::IpAddr;

use k8s_openapi::{
    api::{
        core::v1::PodSpec,
        networking::v1::{
            IPBlock, NetworkPolicy, NetworkPolicyEgressRule, NetworkPolicyIngressRule,
            NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
        },
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use proxy_common::settings::{DEFAULT_ADMIN_PORT, flag};

use super::{metadata, selector};
use crate::{ALLOW_POLICY, DENY_POLICY, ProxyObject, Snapshot, strings};

pub fn deny_policy(owner: &ProxyObject) -> NetworkPolicy {
    NetworkPolicy { metadata: metadata(DENY_POLICY, owner), spec: Some(deny_all()) }
}

pub fn allow_policy(owner: &ProxyObject, snapshot: &Snapshot) -> NetworkPolicy {
    let daemon_set = snapshot.daemon_set.found().and_then(|daemon_set| daemon_set.spec.as_ref());
    let template = daemon_set.and_then(|spec| spec.template.spec.as_ref());
    let pods = snapshot.pods.items().iter().filter_map(|pod| pod.spec.as_ref());
    let mut egress = Vec::new();
    for rule in template.into_iter().chain(pods).filter_map(to_the_ingress) {
        if !egress.contains(&rule) {
            egress.push(rule);
        }
    }
    let ports = Some(vec![tcp(80), tcp(DEFAULT_ADMIN_PORT)]);
    let spec = NetworkPolicySpec {
        ingress: Some(vec![NetworkPolicyIngressRule { ports, from: None }]),
        egress: Some(egress).filter(|rules| !rules.is_empty()),
        ..deny_all()
    };
    NetworkPolicy { metadata: metadata(ALLOW_POLICY, owner), spec: Some(spec) }
}

/// Whether `live` has every rule of `wanted`, and so blocks nothing that the agents need.
pub fn permits(live: &NetworkPolicy, wanted: &NetworkPolicy) -> bool {
    fn has_all<T: PartialEq>(live: &Option<Vec<T>>, wanted: &Option<Vec<T>>) -> bool {
        wanted.iter().flatten().all(|rule| live.iter().flatten().any(|present| present == rule))
    }
    live.spec.as_ref().zip(wanted.spec.as_ref()).is_some_and(|(live, wanted)| {
        live.pod_selector == wanted.pod_selector
            && has_all(&live.ingress, &wanted.ingress)
            && has_all(&live.egress, &wanted.egress)
    })
}

fn deny_all() -> NetworkPolicySpec {
    NetworkPolicySpec {
        pod_selector: selector().into(),
        policy_types: Some(strings(["Ingress", "Egress"])),
        ..NetworkPolicySpec::default()
    }
}

/// `None` for an agent in account mode, which opens no connection.
fn to_the_ingress(pod: &PodSpec) -> Option<NetworkPolicyEgressRule> {
    let arguments = pod.containers.first()?.args.as_ref()?;
    let value =
        |flag| arguments.iter().find_map(|argument| argument.strip_prefix(&format!("--{flag}=")));
    if value(flag::ACCOUNT).is_some() {
        return None;
    }
    let peer = |vip: &str| {
        let vip: IpAddr = vip.parse().ok()?;
        let cidr = format!("{vip}/{}", if vip.is_ipv4() { 32 } else { 128 });
        let ip_block = Some(IPBlock { cidr, except: None });
        Some(NetworkPolicyPeer { ip_block, ..NetworkPolicyPeer::default() })
    };
    Some(NetworkPolicyEgressRule {
        to: Some(value(flag::INGRESS_VIP)?.split(',').map(peer).collect::<Option<_>>()?),
        ports: Some(vec![tcp(value(flag::INGRESS_PORT)?.parse::<u16>().ok()?)]),
    })
}

pub fn tcp(port: impl Into<i32>) -> NetworkPolicyPort {
    let (protocol, port) = (Some("TCP".to_owned()), Some(IntOrString::Int(port.into())));
    NetworkPolicyPort { protocol, port, end_port: None }
}
