//! How one agent's pod is.

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod, PodCondition};
use kube_core::ResourceExt;

use crate::{Problem, Reason, sanitized};

/// How long a pod may be unready before it needs a person.
const UNREADY_GRACE: SignedDuration = SignedDuration::from_mins(2);
/// What an agent says when the kernel answers EPERM.
const BPF_DENIED: &str = "may be denying bpf()";

pub struct AgentPod<'a> {
    pod: &'a Pod,
    now: Timestamp,
}

impl<'a> AgentPod<'a> {
    pub fn new(pod: &'a Pod, now: Timestamp) -> Self {
        Self { pod, now }
    }

    pub fn serving_node(&self) -> Option<(IpAddr, String)> {
        let address = self.pod.status.as_ref().filter(|_| self.is_ready())?.host_ip.as_ref()?;
        let name = self.pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
        Some((address.parse().ok()?, name.unwrap_or(address).clone()))
    }

    /// Whether it is new, as opposed to one that served and then turned unready.
    pub fn is_starting(&self) -> bool {
        let started = self.pod.status.as_ref().and_then(|status| status.start_time.as_ref());
        // The kubelet first marks a pod unready as it starts it, and both times are in seconds.
        let has_turned_unready = (self.unready_since().zip(started))
            .is_some_and(|(since, started)| since.duration_since(started.0).as_secs() > 1);
        !has_turned_unready && self.created().is_none_or(|created| self.is_recent(created))
    }

    /// Whether time alone can still change [`AgentPod::problem`].
    pub fn is_waiting(&self) -> bool {
        !self.is_ready()
            && self.problem().is_none_or(|problem| problem.reason == Reason::AgentsCrashing)
    }

    pub fn problem(&self) -> Option<Problem> {
        let since = self.unready_since()?;
        let name = self.pod.name_any();
        let namespace = self.pod.namespace().unwrap_or_default();
        let describe = format!("`kubectl -n {namespace} describe pod {name}`");
        if self.waiting_reason().contains("Image") {
            let container = self.pod.spec.as_ref().and_then(|spec| spec.containers.first());
            let image =
                container.and_then(|container| container.image.as_deref()).unwrap_or_default();
            return Some(Reason::ImageUnavailable.problem(
                format!("Pod {name} cannot get the image {image}."),
                "Check the chart's image values and pull secrets.",
            ));
        }
        if let Some(exit) = self.crash() {
            let log = exit.message.as_deref().unwrap_or_default();
            let words = [exit.reason.as_deref(), log.lines().last()].into_iter().flatten();
            let words = sanitized(&words.collect::<Vec<_>>().join(": "));
            let cause = format!("Pod {name} exited with code {} ({words}).", exit.exit_code);
            let fix = self.wider_profile().filter(|_| log.contains(BPF_DENIED));
            let fix = fix.map_or(format!("See {describe}."), str::to_owned);
            return Some(Reason::AgentsCrashing.problem(cause, fix));
        }
        (!self.is_recent(since)).then(|| {
            Reason::AgentsNotReady.problem(
                format!("Pod {name} has been unready for over {UNREADY_GRACE:#}."),
                format!("Check its node, and see {describe}."),
            )
        })
    }

    /// The exit that explains why it is unready. A pod remembers its last exit for ever, so a clean
    /// or an old one explains nothing unless the kubelet is still backing off from it.
    fn crash(&self) -> Option<&'a ContainerStateTerminated> {
        let container = self.container()?;
        let states = [&container.state, &container.last_state].into_iter().flatten();
        let exit = states.filter_map(|state| state.terminated.as_ref()).next()?;
        let is_recent = exit.finished_at.as_ref().is_none_or(|time| self.is_recent(time.0));
        (self.waiting_reason() == "CrashLoopBackOff" || (exit.exit_code != 0 && is_recent))
            .then_some(exit)
    }

    /// How to give it the next wider security profile, which only an administrator may choose.
    fn wider_profile(&self) -> Option<&'static str> {
        let security = self.pod.spec.as_ref()?.containers.first()?.security_context.as_ref()?;
        match security.seccomp_profile.as_ref().map(|profile| &*profile.type_) {
            _ if security.privileged == Some(true) => None,
            Some("Unconfined") => Some(
                "Seccomp is not the cause. Look for SELinux denials on its node or, as the last \
                 resort, set the chart's value agent.securityProfile=privileged.",
            ),
            _ => Some(
                "The default seccomp profile of CRI-O before 1.31 (OpenShift 4.16 and 4.17) denies \
                 bpf(). Set the chart's value agent.securityProfile=seccomp-unconfined.",
            ),
        }
    }

    fn is_ready(&self) -> bool {
        self.readiness().is_some_and(|condition| condition.status == "True")
    }

    fn unready_since(&self) -> Option<Timestamp> {
        let changed = self.readiness().and_then(|ready| ready.last_transition_time.as_ref());
        changed.map(|time| time.0).or(self.created()).filter(|_| !self.is_ready())
    }

    fn created(&self) -> Option<Timestamp> {
        self.pod.creation_timestamp().map(|time| time.0)
    }

    fn is_recent(&self, time: Timestamp) -> bool {
        self.now.duration_since(time) <= UNREADY_GRACE
    }

    fn readiness(&self) -> Option<&'a PodCondition> {
        self.pod
            .status
            .as_ref()?
            .conditions
            .as_ref()?
            .iter()
            .find(|condition| condition.type_ == "Ready")
    }

    fn container(&self) -> Option<&'a ContainerStatus> {
        self.pod.status.as_ref()?.container_statuses.as_ref()?.first()
    }

    fn waiting_reason(&self) -> &'a str {
        let waiting =
            self.container().and_then(|container| container.state.as_ref()?.waiting.as_ref());
        waiting.and_then(|waiting| waiting.reason.as_deref()).unwrap_or_default()
    }
}
