//! Whether a renewal that is under way has failed or is stuck.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;

use super::{
    Problem,
    renewal::{GRACE, RETRY},
};
use crate::{Chain, Challenge, Handshake, Reason, Snapshot, full_name, sanitized};

/// The first problem of our Challenges that no later attempt has overtaken.
pub fn problem(
    challenges: &[Challenge],
    snapshot: &Snapshot,
    handshakes: &[Handshake],
) -> Option<Problem> {
    // Challenges that succeed are deleted, so the status has the only trace of one.
    let accounts = snapshot.proxy.found().into_iter().flat_map(|proxy| proxy.status.accounts());
    let newest_seen = accounts.filter_map(|account| account.challenge_time.as_ref()).max();
    let succeeded =
        newest_seen.filter(|time| challenges.iter().all(|challenge| created(challenge) < time.0));

    let is_overtaken = |failed: &Challenge| {
        let name = &failed.spec.dns_name;
        let retries =
            challenges.iter().filter(|challenge| challenge.spec.dns_name == *name).map(created);
        let served = handshakes.iter().filter(|handshake| handshake.host == *name);
        let mut later = retries
            .chain(served.flat_map(|handshake| &handshake.result).map(Chain::not_before))
            .chain(succeeded.map(|time| time.0));
        later.any(|time| time > created(failed))
    };
    challenges.iter().find_map(|challenge| {
        problem_of(challenge, snapshot.now)
            .filter(|_| !(challenge.has_failed() && is_overtaken(challenge)))
    })
}

fn problem_of(challenge: &Challenge, now: Timestamp) -> Option<Problem> {
    if challenge.has_failed() {
        return Some(Reason::ChallengeFailed.problem(describe(challenge), RETRY));
    }
    let fix = if challenge.status.processing {
        "It has waited for over ten minutes. Correct that cause; `proxy-operator check` may name it."
    } else {
        "cert-manager has not begun on it in ten minutes. `proxy-operator check` shows whether \
         cert-manager runs, and whether another namespace's Challenge blocks this one. Others' \
         Challenges can also fill all of its slots."
    };
    (challenge.is_open() && now.duration_since(created(challenge)) >= GRACE)
        .then(|| Reason::ChallengeStuck.problem(describe(challenge), fix))
}

/// Why the solver's pod of an open Challenge does not start. That matters only when forwarding.
pub fn stuck_solver(challenge: &Challenge, pods: &[Pod]) -> Option<Problem> {
    let is_its_solver = |pod: &&Pod| {
        pod.metadata.deletion_timestamp.is_none()
            && pod.owner_references().iter().any(|owner| owner.name == challenge.name_any())
    };
    let pod = pods.iter().find(is_its_solver).filter(|_| challenge.is_open())?;
    let status = pod.status.as_ref()?;
    let mut conditions = status.conditions.iter().flatten();
    let unscheduled =
        conditions.find(|condition| condition.reason.as_deref() == Some("Unschedulable"));
    let states = status.container_statuses.iter().flatten().flat_map(|container| &container.state);
    let failing = states.flat_map(|state| &state.waiting).find(|waiting| {
        waiting.reason.as_ref().is_some_and(|reason| reason != "ContainerCreating")
    });
    let why = match (unscheduled, failing) {
        (Some(condition), _) => condition.message.as_ref(),
        (None, Some(waiting)) => waiting.message.as_ref().or(waiting.reason.as_ref()),
        (None, None) => return None,
    };
    let why = sanitized(why.map_or("it cannot be scheduled", |why| why.trim_end_matches('.')));
    Some(Reason::ChallengeStuck.problem(
        format!("The solver's pod {} does not start: {why}.", full_name(pod)),
        "Correct that, as in the podTemplate of the Issuer's solver, and delete the Challenge. Or \
         use account mode, which needs no pod.",
    ))
}

/// When each Challenge will count as stuck.
pub fn deadlines(snapshot: &Snapshot) -> impl Iterator<Item = Timestamp> {
    let open = snapshot.challenges.items().iter().filter(|challenge| challenge.is_open());
    open.flat_map(|challenge| created(challenge).checked_add(GRACE))
}

/// Its state and cert-manager's reason, as one sentence.
pub fn describe(challenge: &Challenge) -> String {
    let said = |text: &str, unsaid| sanitized(if text.is_empty() { unsaid } else { text });
    format!(
        "Challenge {} is {}: {}.",
        full_name(challenge),
        said(&challenge.status.state, "new"),
        said(challenge.status.reason.trim_end_matches('.'), "cert-manager gives no reason")
    )
}

fn created(challenge: &Challenge) -> Timestamp {
    challenge.creation_timestamp().map_or(Timestamp::MAX, |time| time.0)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        Seen,
        decide::{
            status::until_next_change,
            testing::{API_PEM, found, from_json, proxy, served, undeployed},
        },
    };

    fn challenge(host: &str, state: &str, created: &str) -> Value {
        json!({
            "metadata": {"namespace": "home", "name": "c", "creationTimestamp": format!("{created}:00Z")},
            "spec": {"dnsName": format!("{host}.example.com")},
            "status": {"state": state, "reason": "the CA\nsaid no"},
        })
    }

    /// It is noon on 2030-01-01, and the newest Challenge that the operator has seen is from `seen`.
    fn snapshot(challenges: &[Value], seen: &str) -> Snapshot {
        let mut proxy = proxy(json!({}));
        proxy.status = from_json(json!({"account": {"challengeTime": format!("{seen}:00Z")}}));
        let challenges = found(challenges.into());
        Snapshot { proxy: Seen::Found(proxy), challenges, ..undeployed(json!({})) }
    }

    fn judge(snapshot: &Snapshot, handshakes: &[Handshake]) -> Option<Problem> {
        problem(snapshot.challenges.items(), snapshot, handshakes)
    }

    #[test]
    fn a_challenge_is_a_problem_once_it_has_failed_or_waited_ten_minutes() {
        for (state, created, reason) in [
            ("pending", "2030-01-01T11:51", None),
            ("pending", "2030-01-01T11:50", Some(Reason::ChallengeStuck)),
            ("", "2030-01-01T11:50", Some(Reason::ChallengeStuck)),
            ("valid", "2030-01-01T11:00", None),
            ("invalid", "2030-01-01T11:59", Some(Reason::ChallengeFailed)),
            ("errored", "2030-01-01T11:59", Some(Reason::ChallengeFailed)),
            ("expired", "2030-01-01T11:59", Some(Reason::ChallengeFailed)),
        ] {
            let problem = judge(&snapshot(&[challenge("api", state, created)], created), &[]);
            assert_eq!(problem.as_ref().map(|problem| problem.reason), reason, "{state} {created}");
            assert!(problem.is_none_or(|problem| problem.cause.ends_with(": the CA said no.")));
        }
    }

    #[test]
    fn a_failure_counts_until_a_later_attempt_overtakes_it() {
        let (then, later) = ("2029-11-30T00:00", "2030-01-01T11:59");
        let failed = || challenge("api", "invalid", then);
        for (case, challenges, seen, handshakes, counts) in [
            ("a retry", vec![failed(), challenge("api", "pending", later)], later, vec![], false),
            ("a retry that has gone", vec![failed()], later, vec![], false),
            ("a newer certificate", vec![failed()], then, vec![served(API_PEM)], false),
            (
                "another host",
                vec![failed(), challenge("other", "valid", later)],
                later,
                vec![],
                true,
            ),
        ] {
            assert_eq!(
                judge(&snapshot(&challenges, seen), &handshakes).is_some(),
                counts,
                "{case}"
            );
        }
    }

    #[test]
    fn the_controller_is_told_when_to_look_again() {
        let deadline = |state, created| {
            until_next_change(&snapshot(&[challenge("api", state, created)], created))
        };
        assert_eq!(deadline("pending", "2030-01-01T11:55"), Some(Duration::from_mins(5)));
        assert_eq!(deadline("pending", "2030-01-01T11:00"), None);
        assert_eq!(deadline("invalid", "2030-01-01T11:55"), None);
    }
}
