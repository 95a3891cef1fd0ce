//! How the agents are, judged from their DaemonSet, its pods and its Events.

mod pod;

use std::{collections::BTreeMap, net::IpAddr};

use jiff::SignedDuration;
use k8s_openapi::{
    api::{
        apps::v1::DaemonSet,
        core::v1::{Event, Pod},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube_core::ResourceExt;

use self::pod::AgentPod;
use super::{Problem, Verdict, manifests};
use crate::{AGENT, ConditionType, DAEMON_SET, Reason, Snapshot, api, sanitized};

const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(5);

/// Their names, by their addresses.
pub type Nodes = BTreeMap<IpAddr, String>;

#[derive(Clone, Debug)]
pub struct Agents {
    pub wanted: i32,
    pub ready: i32,
    /// Pods are being started or replaced, and nothing is known to be wrong.
    pub is_rolling: bool,
    /// What needs a person.
    pub problem: Option<Problem>,
    /// The rollout has come to a halt, although no pod shows a fault.
    pub stuck: Option<Problem>,
    /// A pod is unready and has not run out of time. No event will say when it does.
    pub is_waiting: bool,
    /// Those whose agent is ready.
    pub nodes: Nodes,
}

impl Agents {
    pub fn addresses(&self) -> Vec<IpAddr> {
        self.nodes.keys().copied().collect()
    }

    pub fn all_ready(&self) -> bool {
        self.wanted > 0 && self.ready >= self.wanted
    }

    pub fn summary(&self) -> String {
        format!("{} of {} agents are ready.", self.ready, self.wanted)
    }

    pub fn verdict(&self) -> Verdict {
        let wait = |reason: Reason, fix| Verdict::Bad(reason.problem(self.summary(), fix));
        match self.problem.as_ref().or(self.stuck.as_ref()) {
            Some(problem) => Verdict::Bad(problem.clone()),
            None if self.all_ready() => Reason::AsExpected.good(self.summary()),
            None if self.is_rolling => {
                wait(Reason::RollingOut, "Wait for the rollout, and check again.")
            }
            None => wait(Reason::AgentsNotReady, "If that lasts, check the unready pod's node."),
        }
    }
}

/// Why a DaemonSet of our name is not ours. Unlike a label, its selector cannot be edited away.
pub fn foreign(daemon_set: &DaemonSet) -> Option<Problem> {
    let mut owners = daemon_set.owner_references().iter();
    let is_foreign =
        daemon_set.spec.as_ref().is_none_or(|spec| spec.selector != manifests::selector())
            || owners.any(|owner| owner.controller == Some(true) && owner.kind != api::KIND);
    is_foreign.then(|| {
        Reason::ForeignDaemonSet.problem(
            format!("DaemonSet {DAEMON_SET} belongs to something else, and is left alone."),
            "Stop what manages it, and delete it.",
        )
    })
}

/// Says so while the agents belong to an `HTTP01Proxy` of another API group. That object has their
/// settings and their account, so they are left as they are.
pub fn unmigrated(snapshot: &Snapshot) -> Option<Problem> {
    earlier_owner(snapshot.daemon_set.found()?)?;
    Some(Reason::MigrationPending.problem(
        "The agents serve on, but belong to an earlier release's HTTP01Proxy.",
        "Run `proxy-operator migrate`.",
    ))
}

/// The `HTTP01Proxy` of another API group that owns this object.
pub fn earlier_owner(object: &impl ResourceExt) -> Option<&OwnerReference> {
    let mut owners = object.owner_references().iter();
    owners.find(|owner| owner.kind == api::KIND && owner.api_version != api::API_VERSION)
}

/// `None` unless the snapshot has a DaemonSet of ours.
pub fn assess(snapshot: &Snapshot) -> Option<Agents> {
    let daemon_set =
        snapshot.daemon_set.found().filter(|daemon_set| foreign(daemon_set).is_none())?;
    let status = daemon_set.status.clone().unwrap_or_default();
    let (wanted, ready) = (status.desired_number_scheduled, status.number_ready);
    let is_current = daemon_set.metadata.generation == status.observed_generation;
    let lacks_pods = !is_current || status.updated_number_scheduled.unwrap_or(0) < wanted;

    // A deleted pod stays for as long as its node is down, and the DaemonSet no longer counts on it.
    let staying =
        snapshot.pods.items().iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    let pods: Vec<_> = staying.map(|pod| AgentPod::new(pod, snapshot.now)).collect();

    let refused = refusal(daemon_set, snapshot.pods.items(), snapshot.pod_refusals.items());
    let problem = (refused.filter(|_| lacks_pods))
        .or_else(|| pods.iter().find_map(AgentPod::problem))
        .or_else(|| (is_current && wanted == 0).then(|| no_matching_nodes(snapshot)));
    let is_starting = pods.len() < wanted as usize || pods.iter().any(AgentPod::is_starting);
    let is_rolling = problem.is_none() && (lacks_pods || (ready < wanted && is_starting));
    Some(Agents {
        wanted,
        ready,
        is_rolling,
        stuck: stuck(snapshot).filter(|_| is_rolling),
        problem,
        is_waiting: pods.iter().any(AgentPod::is_waiting),
        nodes: pods.iter().filter_map(AgentPod::serving_node).collect(),
    })
}

fn stuck(snapshot: &Snapshot) -> Option<Problem> {
    let proxy = snapshot.proxy.found()?;
    let rollout = proxy
        .status
        .condition(ConditionType::Progressing)
        .filter(|rollout| rollout.status == "True")?;
    let newest_pod = snapshot.pods.items().iter().filter_map(Pod::creation_timestamp).max();
    let last_step = newest_pod.max(Some(rollout.last_transition_time.clone()))?;
    (snapshot.now.duration_since(last_step.0) >= STUCK_AFTER).then(|| {
        Reason::RolloutStuck.problem(
            format!("The agents' rollout has started no pod for {STUCK_AFTER:#}, so some keep their old settings."),
            format!(
                "See `kubectl -n {} describe daemonset {DAEMON_SET}`, and check that kube-controller-manager runs.",
                proxy.namespace()
            ),
        )
    })
}

fn no_matching_nodes(snapshot: &Snapshot) -> Problem {
    let mut fix = "Give the nodes that can hold an API VIP the control-plane role, or set \
                   spec.nodeSelector and spec.tolerations to fit them."
        .to_owned();
    if let (Some(()), Some(proxy)) = (snapshot.scc_kind.found(), snapshot.proxy.found()) {
        fix += &format!(
            " If OpenShift has a default node selector, run `kubectl annotate --overwrite \
             namespace {} openshift.io/node-selector=`.",
            proxy.namespace()
        );
    }
    Reason::NoMatchingNodes.problem("No node can run an agent.", fix)
}

fn refusal(daemon_set: &DaemonSet, pods: &[Pod], refusals: &[Event]) -> Option<Problem> {
    let ours = refusals.iter().filter(|event| event.involved_object.uid == daemon_set.metadata.uid);
    let event = ours.max_by_key(|event| &event.last_timestamp)?;
    // Events outlive their cause, but a pod that was admitted since shows that it has gone.
    if pods.iter().filter_map(Pod::creation_timestamp).max() >= event.last_timestamp {
        return None;
    }
    let said = event.message.as_deref().unwrap_or_default();
    let fix = if said.contains("PodSecurity") {
        format!(
            "Run `kubectl label --overwrite namespace {} \
             pod-security.kubernetes.io/enforce=privileged`.",
            daemon_set.namespace().unwrap_or_default()
        )
    } else if said.contains("security context constraint") {
        format!("Let ServiceAccount {AGENT} use the chart's SCC, by the value scc.create=true.")
    } else {
        format!("Exempt ServiceAccount {AGENT} from the policy or quota that refuses them.")
    };
    // Each attempt has a new pod name, which would make each a new status.
    let cause = sanitized(said.split_once("is forbidden: ").map_or(said, |(_, cause)| cause));
    Some(Reason::PodsRefused.problem(format!("Agent pods are refused: {cause}."), fix))
}
