//! How the agents are, judged from their DaemonSet, its pods and its Events.

use std::net::IpAddr;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::{
    api::{self, Outcome, Reason},
    cluster::{ApiError, Cluster, Query, items, kind, string},
    manifests::{self, AGENT, DAEMON_SET, NAME_LABEL},
    text::quoted,
};

/// How long a pod may be unready before that is a problem and not a rollout.
const PATIENCE: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Debug, Default)]
pub struct Agents {
    pub wanted: i64,
    pub ready: i64,
    /// Pods are being started or replaced, and nothing is known to be wrong.
    pub is_rolling: bool,
    pub problem: Option<Outcome>,
    /// The node address of each ready agent.
    pub addresses: Vec<IpAddr>,
}

impl Agents {
    pub fn all_ready(&self) -> bool {
        self.wanted > 0 && self.ready >= self.wanted
    }

    pub fn summary(&self) -> String {
        format!("{} of {} agents are ready.", self.ready, self.wanted)
    }
}

pub fn pods(namespace: &str) -> Query {
    kind::POD.all().within(namespace).labels(&format!("{NAME_LABEL}={AGENT}"))
}

/// A pod that admission refuses leaves no trace but such an Event.
pub fn refusals(namespace: &str) -> Query {
    let fields = format!("involvedObject.name={DAEMON_SET},reason=FailedCreate");
    kind::CORE_EVENT.all().within(namespace).fields(&fields)
}

/// Why a DaemonSet of our name is not ours. Unlike a label, its selector cannot be edited away.
pub fn foreign(daemon_set: &Value) -> Option<Outcome> {
    let is_stranger = |owner: &Value| owner["controller"] == true && owner["kind"] != api::KIND;
    let is_foreign = daemon_set["spec"]["selector"] != manifests::selector()
        || items(&daemon_set["metadata"]["ownerReferences"]).any(is_stranger);
    is_foreign.then(|| {
        Reason::ForeignDaemonSet.failure(format!(
            "DaemonSet {DAEMON_SET} belongs to something else, and is left alone. Stop what \
             manages it, such as the cert-manager operator's HTTP01Proxy feature, and delete it."
        ))
    })
}

pub async fn observe(cluster: &Cluster, daemon_set: &Value) -> Result<Agents, ApiError> {
    let namespace = string(&daemon_set["metadata"]["namespace"]);
    let pods = cluster.list(&pods(namespace)).await?;
    let refusals = cluster.list(&refusals(namespace)).await?;
    Ok(assess(daemon_set, &pods, &refusals, Timestamp::now()))
}

fn assess(daemon_set: &Value, pods: &[Value], refusals: &[Value], now: Timestamp) -> Agents {
    let count = |field: &str| daemon_set["status"][field].as_i64().unwrap_or(0);
    let (wanted, ready) = (count("desiredNumberScheduled"), count("numberReady"));
    let is_current = daemon_set["metadata"]["generation"] == count("observedGeneration");
    let lacks_pods = !is_current || count("updatedNumberScheduled") < wanted;

    let refused = lacks_pods.then(|| refusal(daemon_set, pods, refusals)).flatten();
    let problem = refused.or_else(|| pods.iter().find_map(|pod| trouble(pod, now))).or_else(|| {
        (is_current && wanted == 0).then(|| {
            Reason::NoMatchingNodes.failure(
                "No node can run an agent. Give the nodes that can hold an API VIP the \
                 control-plane role, or set spec.nodeSelector and spec.tolerations to fit them.",
            )
        })
    });
    let is_rolling = problem.is_none() && (lacks_pods || count("numberAvailable") < wanted);
    let serving = pods.iter().filter(|pod| readiness(pod)["status"] == "True");
    let addresses = serving.flat_map(|pod| string(&pod["status"]["hostIP"]).parse()).collect();
    Agents { wanted, ready, is_rolling, problem, addresses }
}

fn refusal(daemon_set: &Value, pods: &[Value], refusals: &[Value]) -> Option<Outcome> {
    let metadata = &daemon_set["metadata"];
    let ours = refusals.iter().filter(|event| event["involvedObject"]["uid"] == metadata["uid"]);
    let event = ours.max_by_key(|event| time(&event["lastTimestamp"]))?;
    // Events outlive their cause, but a pod that was admitted since shows that it has gone.
    let admitted = pods.iter().filter_map(|pod| time(&pod["metadata"]["creationTimestamp"])).max();
    if admitted >= time(&event["lastTimestamp"]) {
        return None;
    }
    let (namespace, said) = (string(&metadata["namespace"]), string(&event["message"]));
    let fix = if said.contains("PodSecurity") {
        format!(
            "Run `kubectl label --overwrite namespace {namespace} \
             pod-security.kubernetes.io/enforce=privileged`."
        )
    } else if said.contains("security context constraint") {
        format!("Let ServiceAccount {AGENT} use the chart's SCC, by the value scc.create=true.")
    } else {
        format!("Exempt ServiceAccount {AGENT} from the policy or quota that refuses them.")
    };
    // Each attempt has a new pod name, which would make each a new status.
    let cause = quoted(said.split_once("is forbidden: ").map_or(said, |(_, cause)| cause));
    Some(Reason::PodsRefused.failure(format!("Agent pods are refused. {fix} The refusal: {cause}")))
}

fn trouble(pod: &Value, now: Timestamp) -> Option<Outcome> {
    let readiness = readiness(pod);
    if readiness["status"] == "True" {
        return None;
    }
    let name = string(&pod["metadata"]["name"]);
    let describe =
        format!("kubectl -n {} describe pod {name}", string(&pod["metadata"]["namespace"]));
    let container = &pod["status"]["containerStatuses"][0];
    let is_leaving = !pod["metadata"]["deletionTimestamp"].is_null();

    if !is_leaving && string(&container["state"]["waiting"]["reason"]).contains("Image") {
        return Some(Reason::ImageUnavailable.failure(format!(
            "Pod {name} cannot get the image {}. Check the chart's image values and pull secrets.",
            string(&pod["spec"]["containers"][0]["image"])
        )));
    }
    let mut exits = ["state", "lastState"].into_iter().map(|state| &container[state]["terminated"]);
    if !is_leaving && let Some(exit) = exits.find(|exit| !exit.is_null()) {
        let last_words = quoted(string(&exit["message"]).lines().last().unwrap_or_default());
        return Some(Reason::AgentsCrashing.failure(format!(
            "Pod {name} exited with code {} ({}). See `{describe}`. {last_words}",
            exit["exitCode"],
            string(&exit["reason"]),
        )));
    }
    let since = time(&readiness["lastTransitionTime"])
        .or_else(|| time(&pod["metadata"]["creationTimestamp"]))?;
    (now.duration_since(since) > PATIENCE).then(|| {
        Reason::AgentsNotReady.failure(format!(
            "Pod {name} has been unready for over {PATIENCE:#}. Check its node, and see `{describe}`."
        ))
    })
}

fn readiness(pod: &Value) -> &Value {
    let mut conditions = items(&pod["status"]["conditions"]);
    conditions.find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null)
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(created: &str, container: Value) -> Value {
        json!({
            "metadata": {"name": "p", "creationTimestamp": format!("2030-01-01T{created}Z")},
            "status": {"containerStatuses": [container]},
        })
    }

    fn problem(pods: &[Value], refusals: &[Value]) -> Option<Outcome> {
        let daemon_set = json!({
            "metadata": {"generation": 1, "uid": "ours"},
            "status": {"observedGeneration": 1, "desiredNumberScheduled": 3},
        });
        assess(&daemon_set, pods, refusals, "2030-01-01T12:00:00Z".parse().unwrap()).problem
    }

    #[test]
    fn a_pod_is_a_problem_once_it_has_failed_or_is_late() {
        let waiting = |reason| json!({"state": {"waiting": {"reason": reason}}});
        let crashed = json!({"lastState": {"terminated": {"exitCode": 1}}});
        for (pod, reason) in [
            (pod("11:59:00", waiting("ContainerCreating")), None),
            (pod("11:57:00", waiting("ContainerCreating")), Some(Reason::AgentsNotReady)),
            (pod("11:59:00", waiting("ImagePullBackOff")), Some(Reason::ImageUnavailable)),
            (pod("11:59:00", crashed), Some(Reason::AgentsCrashing)),
        ] {
            assert_eq!(problem(&[pod], &[]).map(|problem| problem.reason), reason);
        }
    }

    #[test]
    fn a_refusal_counts_until_a_pod_is_admitted() {
        let refusal = |uid| {
            [json!({
                "involvedObject": {"uid": uid},
                "lastTimestamp": "2030-01-01T11:59:00Z",
                "message": "pods \"x\" is forbidden: unable to validate against any security context constraint",
            })]
        };
        let message = problem(&[], &refusal("ours")).unwrap().message;
        assert!(message.contains("scc.create=true"), "{message}");
        assert_eq!(problem(&[pod("11:59:30", json!({}))], &refusal("ours")), None);
        assert_eq!(problem(&[], &refusal("an earlier DaemonSet's")), None);
    }
}
