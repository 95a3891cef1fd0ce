//! Names what stood in the way of a path check.

use std::{io::ErrorKind, net::IpAddr};

use proxy_common::{
    probe::{Hint, PathCheck},
    settings::Account,
};

use super::{Mode, Problem, Target, Verdict};
use crate::{PathResult, PathResults, Reason, Truth, list};

pub fn judge(vip: IpAddr, result: &PathResult, target: &Target) -> Verdict {
    match result {
        PathResult::NotRoutable => Reason::FamilyNotRoutable
            .unknown(format!("There is no route to {vip} from here, so it is not checked.")),
        PathResult::Agent(answer) => answered(vip, answer, target),
        PathResult::Stranger { status } => Verdict::Bad(stranger(vip, *status)),
        PathResult::Unconnected { error, is_held } => {
            Verdict::Bad(unconnected(vip, *error, *is_held))
        }
    }
}

pub fn judge_each(results: &PathResults, target: &Target) -> Vec<(IpAddr, Verdict)> {
    results.iter().map(|(vip, result)| (*vip, judge(*vip, result, target))).collect()
}

/// The verdict on all VIPs together: the first failure, or else what is known of each.
pub fn overall(verdicts: &[(IpAddr, Verdict)]) -> Verdict {
    let first = |truth| {
        verdicts.iter().map(|(_, verdict)| verdict).find(|verdict| verdict.truth() == truth)
    };
    if let Some(failure) = first(Truth::False) {
        return failure.clone();
    }
    let (unroutable, probed): (Vec<_>, Vec<_>) =
        verdicts.iter().partition(|(_, verdict)| verdict.reason() == Reason::FamilyNotRoutable);
    let mut sentences: Vec<_> = probed.iter().map(|(_, verdict)| verdict.message()).collect();
    if !unroutable.is_empty() {
        sentences.push(format!(
            "The operator's pod has no route to {}. Run `proxy-operator check` from a host that has one.",
            list(unroutable.iter().map(|(vip, _)| vip))
        ));
    }
    match (first(Truth::Unknown), first(Truth::True)) {
        (Some(unknown), _) => unknown.reason().unknown(sentences.join(" ")),
        (None, Some(good)) => good.reason().good(sentences.join(" ")),
        (None, None) => Reason::NotChecked.unknown("There is no API VIP to check."),
    }
}

fn answered(vip: IpAddr, answer: &PathCheck, target: &Target) -> Verdict {
    let actual = match answer {
        PathCheck::UnknownHost => target.mode.clone(),
        PathCheck::Passed(_) | PathCheck::IngressDown(_) | PathCheck::Busy => Mode::Forwarding,
        PathCheck::AccountPending => Mode::Account(Account::Pending),
        PathCheck::Account(thumbprint) => Mode::Account(Account::Known(thumbprint.clone())),
    };
    if target.mode != Mode::Unknown && target.mode != actual {
        let (does_now, should) = (does(&actual), does(&target.mode));
        return Verdict::Bad(Reason::WrongResponder.problem(
            format!("The agent at {vip} {does_now}, but should be one that {should}."),
            "Check that the agents' rollout has finished, and that no other agent runs on the node \
             that holds that address.",
        ));
    }
    let note = |hint: &Option<Hint>| {
        hint.map(|hint| format!(" Note that {}.", hint.explanation())).unwrap_or_default()
    };
    match answer {
        PathCheck::Passed(hint) => {
            Reason::ChallengePasses.good(format!("A challenge to {vip} reaches the ingress.{}", note(hint)))
        }
        PathCheck::Account(_) => Reason::ChallengePasses.good(format!("The agent at {vip} {}.", does(&actual))),
        PathCheck::AccountPending => Reason::WaitingForChallenge.good(format!(
            "The agent at {vip} is reached. It answers 503 until the Issuer's first Challenge shows \
             which ACME account to answer for."
        )),
        PathCheck::Busy => Reason::AgentBusy
            .unknown(format!("The agent at {vip} is too busy to ask the ingress, as in a flood.")),
        PathCheck::IngressDown(hint) => Verdict::Bad(Reason::IngressDown.problem(
            format!("The agent at {vip} got no reply from the ingress that a CA could use.{}", note(hint)),
            "Check the routers, and that spec.ingressVIPs, spec.ingressPort and \
             spec.ingressProxyProtocol fit them.",
        )),
        PathCheck::UnknownHost => Verdict::Bad(Reason::HostNotServed.problem(
            format!("The agent at {vip} does not serve {}.", list(target.hosts.first())),
            "Check spec.hosts, and that the agents' rollout has finished.",
        )),
    }
}

fn does(mode: &Mode) -> String {
    match mode {
        Mode::Forwarding | Mode::Unknown => "forwards to the ingress".to_owned(),
        Mode::Account(Account::Pending) => "waits to be told its ACME account".to_owned(),
        Mode::Account(Account::Known(thumbprint)) => {
            format!("answers for ACME account {thumbprint}")
        }
    }
}

fn stranger(vip: IpAddr, status: Option<u16>) -> Problem {
    let did = match status {
        Some(status) => format!("answered with HTTP {status}"),
        None => "took the connection but spoke no HTTP".to_owned(),
    };
    Reason::WrongResponder.problem(
        format!("Something other than the agent {did} on port 80 of {vip}."),
        "On the node that holds it, look for a leftover redirect in `nft list ruleset`, or a \
         router with no agent beside it.",
    )
}

fn unconnected(vip: IpAddr, error: ErrorKind, is_held: Option<bool>) -> Problem {
    match (error, is_held) {
        (_, Some(false)) | (ErrorKind::HostUnreachable, None) => Reason::VIPNotHeld.problem(
            format!("No node with an agent holds {vip}."),
            "Check keepalived or kube-vip, and that spec.nodeSelector covers every node that can \
             hold it.",
        ),
        (ErrorKind::ConnectionRefused, _) => Reason::NothingListens.problem(
            format!("Port 80 of {vip} refuses connections."),
            "On the node that holds it, check that an agent runs, and look for a reject or \
             redirect rule in `nft list ruleset`.",
        ),
        _ => Reason::PacketsDropped.problem(
            format!("Packets to port 80 of {vip} are dropped."),
            "Allow that port in the nodes' firewall, and in any firewall or egress policy on the way.",
        ),
    }
}
