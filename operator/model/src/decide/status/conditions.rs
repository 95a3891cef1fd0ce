//! The conditions of the agents and of the path, and `Degraded`.

use super::{Pass, outcome::CertificateConditions, stored::stored};
use crate::{
    ConditionType, Decision, Problem, Reason, Status, Target, Truth, Verdict,
    decide::{
        account,
        agents::{self, Agents},
        cluster_proxy, path,
    },
};

/// `earlier` is the old status if it was about the same path. Its results stand until a probe
/// replaces them, so that a restart of the operator does not make `Ready` flap.
pub fn all(pass: &Pass, earlier: Option<&Status>) -> Vec<(ConditionType, Verdict)> {
    let obstacle = match pass.decision {
        Decision::Deploy(_) => None,
        Decision::Remove(problem) | Decision::LeaveRunning(problem) => Some(problem),
    };
    let Some(target) = Target::of(pass.decision, pass.snapshot) else {
        return obstacle.map(without_agents).unwrap_or_default();
    };
    let agents = agents::assess(pass.snapshot);
    let path = path_verified(pass, &target, agents.as_ref(), earlier);
    let cluster_proxy = cluster_proxy_verified(pass, &target, &path, earlier);
    let outcome = CertificateConditions::of(pass, earlier);
    let account_problem = account::problem(pass.snapshot).or_else(|| match pass.decision {
        Decision::Deploy(plan) => account::cluster_issuer(plan, pass.snapshot),
        Decision::Remove(_) | Decision::LeaveRunning(_) => None,
    });

    let ready = match (obstacle, &agents) {
        (Some(problem), _) => not_ready(problem),
        (None, None) => {
            Verdict::new(Truth::False, Reason::RollingOut, "There is no DaemonSet yet.")
        }
        (None, Some(agents)) if !agents.all_ready() => too_few(agents),
        (None, Some(_)) => ready(pass, &target, &path, account_problem.as_ref(), earlier),
    };
    let agents_problem =
        agents.as_ref().and_then(|agents| agents.problem.as_ref().or(agents.stuck.as_ref()));
    let problem = obstacle.or(pass.apply_problem).or(account_problem.as_ref()).or(agents_problem);
    // A cause comes before its effects: a broken path fails a Challenge, and that delays renewal.
    let problem = problem.or(path.problem()).or(outcome.problem());
    let mut all = vec![
        (ConditionType::Ready, ready),
        (ConditionType::Degraded, health(problem)),
        (ConditionType::Progressing, rollout(agents.as_ref())),
        (ConditionType::PathVerified, path),
        (ConditionType::ClusterProxyVerified, cluster_proxy),
    ];
    all.extend(outcome.conditions());
    all
}

/// The conditions when there is nothing to probe.
fn without_agents(problem: &Problem) -> Vec<(ConditionType, Verdict)> {
    let is_intended = matches!(problem.reason, Reason::Unmanaged | Reason::Removed);
    let unchecked = not_checked("See the Ready condition.");
    vec![
        (ConditionType::Ready, not_ready(problem)),
        (ConditionType::Degraded, health((!is_intended).then_some(problem))),
        (ConditionType::Progressing, rollout(None)),
        (ConditionType::PathVerified, unchecked.clone()),
        (ConditionType::ClusterProxyVerified, unchecked.clone()),
        (ConditionType::CertificateCurrent, unchecked),
    ]
}

fn health(problem: Option<&Problem>) -> Verdict {
    problem.cloned().map_or(Reason::AsExpected.good("Nothing is wrong."), Verdict::Bad)
}

fn rollout(agents: Option<&Agents>) -> Verdict {
    match agents.filter(|agents| agents.is_rolling) {
        Some(agents) => Verdict::new(Truth::False, Reason::RollingOut, agents.summary()),
        None => Reason::AsExpected.good("No rollout is under way."),
    }
}

fn not_checked(message: &str) -> Verdict {
    Reason::NotChecked.unknown(message)
}

fn not_ready(problem: &Problem) -> Verdict {
    match problem.reason {
        Reason::Unmanaged => Reason::Unmanaged.unknown(problem.to_string()),
        _ => Verdict::Bad(problem.clone()),
    }
}

fn too_few(agents: &Agents) -> Verdict {
    match &agents.problem {
        Some(problem) => Verdict::Bad(problem.clone()),
        None => Verdict::new(Truth::False, agents.verdict().reason(), agents.summary()),
    }
}

/// `Ready` once every agent is.
fn ready(
    pass: &Pass,
    target: &Target,
    path: &Verdict,
    account_problem: Option<&Problem>,
    earlier: Option<&Status>,
) -> Verdict {
    let truth = match (path.reason(), account_problem) {
        (Reason::WaitingForChallenge, Some(problem)) => return Verdict::Bad(problem.clone()),
        (Reason::NotChecked, _) => Truth::False,
        // A pod of one address family must not keep a dual-stack proxy from being ready.
        (Reason::FamilyNotRoutable, _) => {
            let has_passed = match &pass.probes.path {
                Some(results) => path::judge_each(results, target)
                    .iter()
                    .any(|(_, verdict)| verdict.truth() == Truth::True),
                None => stored(earlier, ConditionType::Ready)
                    .is_some_and(|verdict| verdict.truth() == Truth::True),
            };
            if has_passed { Truth::True } else { Truth::Unknown }
        }
        _ => path.truth(),
    };
    Verdict::new(truth, path.reason(), path.message())
}

fn path_verified(
    pass: &Pass,
    target: &Target,
    agents: Option<&Agents>,
    earlier: Option<&Status>,
) -> Verdict {
    let before = stored(earlier, ConditionType::PathVerified);
    let verdict =
        pass.probes.path.as_ref().map(|results| path::overall(&path::judge_each(results, target)));
    // If the path is new or no agent has started, the VIP's node may just not have had its turn.
    let rolling = agents.filter(|agents| agents.is_rolling);
    let is_early = rolling.is_some_and(|agents| before.is_none() || agents.ready == 0);
    match (verdict, before) {
        (Some(Verdict::Bad(_)), _) if is_early => not_checked("The path waits for the rollout."),
        (Some(verdict), _) => verdict,
        (None, before) => before.unwrap_or_else(|| not_checked("The path has yet to be checked.")),
    }
}

fn cluster_proxy_verified(
    pass: &Pass,
    target: &Target,
    path: &Verdict,
    earlier: Option<&Status>,
) -> Verdict {
    let before = stored(earlier, ConditionType::ClusterProxyVerified);
    let unchecked = not_checked("It is checked once the path itself passes.");
    if pass.snapshot.read_error().is_some() {
        return before.unwrap_or(unchecked);
    }
    match cluster_proxy::needed(pass.snapshot.cluster_proxy.found(), &target.hosts) {
        Err(verdict) => verdict,
        // While the path itself fails, a probe through the proxy would blame the proxy.
        Ok(_) if path.truth() == Truth::False => unchecked,
        Ok(_) => {
            let verdict = pass.probes.cluster_proxy.as_ref().map(cluster_proxy::judge);
            verdict.or(before).unwrap_or(unchecked)
        }
    }
}
