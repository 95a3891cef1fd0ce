//! cert-manager's Challenges: ours, and other namespaces' that hold ours up.

use std::slice;

use kube::ResourceExt;
use model::{
    Certificate, Challenge, Problem, decide::challenges, full_name, is_host, sanitized, some_of,
};
use proxy_common::settings::HostName;

use super::issuance;
use crate::{Checked, Reading, fail, listed};

pub fn none_is_stuck(reading: &Reading, host: &HostName) -> Checked {
    let all = listed(&reading.surroundings.challenges)?;
    let namespace = &reading.location.certificate_namespace;
    // With no namespace of our own, each Challenge for the host is taken as ours.
    let is_ours =
        |challenge: &&Challenge| namespace.is_none() || challenge.metadata.namespace == *namespace;
    let (ours, others): (Vec<_>, Vec<_>) =
        all.iter().filter(|challenge| is_host(&challenge.spec.dns_name, host)).partition(is_ours);

    let rivals = others.into_iter().filter(|rival| rival.is_open() || rival.status.processing);
    if let Some(rival) = rivals.max_by_key(|rival| rival.status.processing) {
        return Err(blocked_by(rival, reading, host));
    }

    // A failed Challenge can outlive the renewal that made up for it.
    let certificates = issuance::certificates(reading, host);
    let is_settled =
        !certificates.is_empty() && certificates.iter().all(|certificate| certificate.is_settled());
    let ours = Vec::from_iter(
        ours.into_iter().filter(|challenge| !(challenge.has_failed() && is_settled)).cloned(),
    );
    let handshakes = reading.probes.certificates.as_deref().unwrap_or_default();
    match (
        challenges::problem(&ours, &reading.snapshot, handshakes),
        ours.iter().find(|challenge| challenge.is_open()),
    ) {
        (Some(problem), _) => Err(problem),
        (None, Some(open)) => {
            Ok(format!("{} A new one needs a minute or two.", challenges::describe(open)))
        }
        (None, None) => Ok(format!("No Challenge for {host} is waiting or has failed.")),
    }
}

fn blocked_by(rival: &Challenge, reading: &Reading, host: &HostName) -> Problem {
    let is_its_certificate = |certificate: &&Certificate| {
        certificate.namespace() == rival.namespace() && certificate.is_for(slice::from_ref(host))
    };
    let certificates = reading.surroundings.certificates.items().iter().filter(is_its_certificate);
    let orders = rival
        .owner_references()
        .iter()
        .map(|owner| sanitized(&format!("{} {}", owner.kind, owner.name)));
    let owners = some_of(
        certificates
            .map(|certificate| format!("Certificate {}", certificate.name_any()))
            .chain(orders),
    );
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
