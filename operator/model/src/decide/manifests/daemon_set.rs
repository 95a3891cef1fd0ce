//! The DaemonSet, and where its pods run.

use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, DaemonSetSpec, DaemonSetUpdateStrategy, RollingUpdateDaemonSet},
        core::v1::{
            Affinity, EmptyDirVolumeSource, NodeAffinity, NodeSelector, NodeSelectorRequirement,
            NodeSelectorTerm, PodSpec, PodTemplateSpec, Toleration, Volume,
        },
    },
    apimachinery::pkg::{api::resource::Quantity, util::intstr::IntOrString},
};
use kube_core::ObjectMeta;

use super::{
    AgentOptions,
    container::{ADMIN_VOLUME, container},
    labels, metadata, selector,
};
use crate::{AGENT, AgentPlan, DAEMON_SET, ProxyObject, Snapshot};

const CONTROL_PLANE_ROLES: [&str; 2] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

pub fn daemon_set(
    plan: &AgentPlan,
    options: &AgentOptions,
    owner: &ProxyObject,
    snapshot: &Snapshot,
) -> DaemonSet {
    // MicroShift has SELinux and SCCs, but no Infrastructure.
    let is_openshift =
        snapshot.infrastructure.found().is_some() || snapshot.scc_kind.found().is_some();
    let spec = DaemonSetSpec {
        selector: selector(),
        // An old agent goes only once its successor on the same node is ready. One node changes at
        // a time, because with XDP on, NICs that reset together would pause etcd.
        update_strategy: Some(DaemonSetUpdateStrategy {
            type_: Some("RollingUpdate".to_owned()),
            rolling_update: Some(RollingUpdateDaemonSet {
                max_surge: Some(IntOrString::Int(1)),
                max_unavailable: Some(IntOrString::Int(0)),
            }),
        }),
        // Kubernetes keeps one timer for all of a DaemonSet's pods. It can fire too early for the
        // second of two that turn ready in quick succession, and the rollout then never ends.
        min_ready_seconds: None,
        revision_history_limit: Some(3),
        template: PodTemplateSpec {
            metadata: Some(ObjectMeta { labels: Some(labels()), ..ObjectMeta::default() }),
            spec: Some(pod(plan, options, is_openshift)),
        },
    };
    DaemonSet { metadata: metadata(DAEMON_SET, owner), spec: Some(spec), status: None }
}

fn pod(plan: &AgentPlan, options: &AgentOptions, is_openshift: bool) -> PodSpec {
    let spec = &plan.spec;
    let roles = CONTROL_PLANE_ROLES.map(|role| Toleration {
        key: Some(role.to_owned()),
        operator: Some("Exists".to_owned()),
        ..Toleration::default()
    });
    let has_selector = !spec.node_selector.is_empty();
    PodSpec {
        host_network: Some(true),
        service_account_name: Some(AGENT.to_owned()),
        automount_service_account_token: Some(false),
        enable_service_links: Some(false),
        priority_class_name: Some("system-cluster-critical".to_owned()),
        termination_grace_period_seconds: Some(15),
        node_selector: has_selector.then(|| spec.node_selector.clone()),
        affinity: (!has_selector).then(on_the_control_plane),
        tolerations: Some([&roles, &spec.tolerations[..]].concat()),
        image_pull_secrets: options.image_pull_secrets(),
        containers: vec![container(plan, options, is_openshift)],
        volumes: Some(vec![Volume {
            name: ADMIN_VOLUME.to_owned(),
            empty_dir: Some(EmptyDirVolumeSource {
                medium: Some("Memory".to_owned()),
                size_limit: Some(Quantity("1Mi".to_owned())),
            }),
            ..Volume::default()
        }]),
        ..PodSpec::default()
    }
}

pub fn on_the_control_plane() -> Affinity {
    let either_role = CONTROL_PLANE_ROLES.map(|role| NodeSelectorTerm {
        match_expressions: Some(vec![NodeSelectorRequirement {
            key: role.to_owned(),
            operator: "Exists".to_owned(),
            values: None,
        }]),
        match_fields: None,
    });
    let required = Some(NodeSelector { node_selector_terms: either_role.into() });
    let node_affinity = NodeAffinity {
        required_during_scheduling_ignored_during_execution: required,
        ..NodeAffinity::default()
    };
    Affinity { node_affinity: Some(node_affinity), ..Affinity::default() }
}
