//! cert-manager's Challenges: ours, and other namespaces' that hold ours up.

use std::{cmp::Reverse, collections::BTreeMap};

use kube::ResourceExt;
use proxy_common::settings::HostName;

use super::{
    cert_manager::flag,
    finding::{Checked, Finding, fail, listed},
    issuance,
};
use crate::{
    decide::challenges::{describe, problem_of},
    kinds::{cert_manager::Challenge, is_host, issuance::Certificate},
    snapshot::Snapshot,
    text::{full_name, sanitized, some_of},
};

/// cert-manager's default for `--max-concurrent-challenges`.
const SLOTS: usize = 60;

pub fn none_is_stuck(snapshot: &Snapshot, host: &HostName) -> Checked {
    let all = listed(&snapshot.admin.challenges)?;
    let home = &snapshot.admin.home.namespace;
    // With no namespace of our own, each Challenge for the host is taken as ours.
    let is_ours = |challenge: &&Challenge| home.is_none() || challenge.metadata.namespace == *home;
    let (ours, others): (Vec<_>, Vec<_>) =
        all.iter().filter(|it| is_host(&it.spec.dns_name, host)).partition(is_ours);

    let rivals = others.into_iter().filter(|it| it.is_open() || it.status.processing);
    if let Some(rival) = rivals.max_by_key(|it| it.status.processing) {
        return Err(blocked_by(rival, snapshot, host));
    }
    if !ours.iter().any(|challenge| challenge.status.processing) {
        has_free_slot(snapshot, all)?;
    }

    // A failed Challenge can outlive the renewal that made up for it.
    let certificates = issuance::certificates(snapshot, host);
    let is_settled = !certificates.is_empty() && certificates.iter().all(|it| it.is_settled());
    let newest = ours.into_iter().max_by_key(|it| it.creation_timestamp());
    let Some(challenge) = newest.filter(|it| it.is_open() || (it.has_failed() && !is_settled))
    else {
        return Ok(format!("No Challenge for {host} is waiting or has failed."));
    };
    Err(match problem_of(challenge, snapshot.now) {
        Some(problem) => problem.into(),
        None => fail(
            describe(challenge),
            "A new one needs a minute or two. If it stays, correct the other failures here.",
        ),
    })
}

fn blocked_by(rival: &Challenge, snapshot: &Snapshot, host: &HostName) -> Finding {
    let is_its_certificate = |certificate: &&Certificate| {
        certificate.namespace() == rival.namespace()
            && certificate.names().any(|name| is_host(name, host))
    };
    let certificates = snapshot.admin.certificates.items().iter().filter(is_its_certificate);
    let orders =
        rival.owner_references().iter().map(|it| sanitized(&format!("{} {}", it.kind, it.name)));
    let owners =
        some_of(certificates.map(|it| format!("Certificate {}", it.name_any())).chain(orders));
    let (name, namespace) = (full_name(rival), rival.namespace().unwrap_or_default());
    let cause = format!(
        "Challenge {name} is for {host} too, and cert-manager works on one for a name at a time."
    );
    let delete = match owners.as_str() {
        "" => "Nothing owns it, so delete it".to_owned(),
        _ => format!("Delete what owns it in namespace {namespace}, or it comes back: {owners}"),
    };
    fail(cause, format!("{delete}. Then reserve the name with an admission policy."))
}

fn has_free_slot(snapshot: &Snapshot, challenges: &[Challenge]) -> Result<(), Finding> {
    let slots = flag(&snapshot.admin.cert_manager, "max-concurrent-challenges");
    let slots = slots.and_then(|number| number.parse().ok()).unwrap_or(SLOTS);
    let mut counts = BTreeMap::<_, usize>::new();
    for challenge in challenges.iter().filter(|challenge| challenge.status.processing) {
        *counts.entry(challenge.namespace().unwrap_or_default()).or_default() += 1;
    }
    if counts.values().sum::<usize>() < slots {
        return Ok(());
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let users = some_of(
        counts.iter().map(|(namespace, count)| format!("{count} in namespace {namespace}")),
    );
    Err(fail(
        format!("Other Challenges fill all {slots} of cert-manager's slots: {users}."),
        "Delete the Certificates whose Challenges are stuck. A ResourceQuota on \
         count/challenges.acme.cert-manager.io keeps a namespace from taking them all.",
    ))
}
