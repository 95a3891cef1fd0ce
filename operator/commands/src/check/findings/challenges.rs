//! cert-manager's Challenges: ours, and other namespaces' that hold ours up.

use std::{cmp::Reverse, collections::BTreeMap, slice};

use kube::ResourceExt;
use model::{Certificate, Challenge, decide::challenges, full_name, is_host, sanitized, some_of};
use proxy_common::settings::HostName;

use super::{cert_manager::flag, issuance};
use crate::{Checked, Finding, check::Survey, fail, listed};

/// cert-manager's default for `--max-concurrent-challenges`.
const SLOTS: usize = 60;

pub fn none_is_stuck(survey: &Survey, host: &HostName) -> Checked {
    let all = listed(&survey.challenges)?;
    let namespace = &survey.location.certificate_namespace;
    // With no namespace of our own, each Challenge for the host is taken as ours.
    let is_ours =
        |challenge: &&Challenge| namespace.is_none() || challenge.metadata.namespace == *namespace;
    let (ours, others): (Vec<_>, Vec<_>) =
        all.iter().filter(|it| is_host(&it.spec.dns_name, host)).partition(is_ours);

    let rivals = others.into_iter().filter(|it| it.is_open() || it.status.processing);
    if let Some(rival) = rivals.max_by_key(|it| it.status.processing) {
        return Err(blocked_by(rival, survey, host));
    }
    if !ours.iter().any(|challenge| challenge.status.processing) {
        has_free_slot(survey, all)?;
    }

    // A failed Challenge can outlive the renewal that made up for it.
    let certificates = issuance::certificates(survey, host);
    let is_settled = !certificates.is_empty() && certificates.iter().all(|it| it.is_settled());
    let ours =
        Vec::from_iter(ours.into_iter().filter(|it| !(it.has_failed() && is_settled)).cloned());
    let handshakes = survey.probes.certificates.as_deref().unwrap_or_default();
    match (
        challenges::problem(&ours, &survey.snapshot, handshakes),
        ours.iter().find(|it| it.is_open()),
    ) {
        (Some(problem), _) => Err(problem.into()),
        (None, Some(open)) => {
            Ok(format!("{} A new one needs a minute or two.", challenges::describe(open)))
        }
        (None, None) => Ok(format!("No Challenge for {host} is waiting or has failed.")),
    }
}

fn blocked_by(rival: &Challenge, survey: &Survey, host: &HostName) -> Finding {
    let is_its_certificate =
        |it: &&Certificate| it.namespace() == rival.namespace() && it.is_for(slice::from_ref(host));
    let certificates = survey.certificates.items().iter().filter(is_its_certificate);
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

fn has_free_slot(survey: &Survey, challenges: &[Challenge]) -> Result<(), Finding> {
    let slots = flag(&survey.cert_manager, "max-concurrent-challenges");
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
