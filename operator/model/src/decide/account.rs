//! Learns an Issuer's ACME account from its Challenges, whose keys end in the account's thumbprint.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube_core::ResourceExt;
use proxy_common::settings::Thumbprint;

use super::Problem;
use crate::{
    Challenge, IssuerName, OPERATOR, READER_ROLE, Reason, Seen, Snapshot, api::AccountStatus,
};

/// What was known of this Issuer, brought up to date by any Challenge that has not been seen yet.
///
/// A Challenge that succeeds vanishes and one that fails lingers. So the newest one that exists may
/// be older than the one that we learnt from, and may have a key that has since been replaced.
pub fn learn(issuer: IssuerName, snapshot: &Snapshot) -> AccountStatus {
    let stored = snapshot.proxy.found().and_then(|proxy| proxy.status.account.clone());
    let mut known = stored.filter(|it| it.issuer.as_ref() == Some(&issuer)).unwrap_or_default();

    let mut unseen: Vec<_> = (snapshot.issuer_challenges.items().iter())
        .filter(|challenge| challenge.is_from(&issuer) && is_unseen(challenge, &known))
        .filter_map(|challenge| Some((challenge, thumbprint(challenge)?)))
        .collect();
    // Of two from the same second, one that has failed is the more likely to have an old key.
    unseen.sort_by_key(|(challenge, _)| (challenge.creation_timestamp(), !challenge.has_failed()));
    for (challenge, thumbprint) in unseen {
        if known.challenge_time != challenge.creation_timestamp() {
            known.challenge_time = challenge.creation_timestamp();
            known.challenges.clear();
        }
        known.challenges.push(challenge.name_any());
        known.thumbprint = Some(thumbprint.to_string());
    }
    AccountStatus { issuer: Some(issuer), ..known }
}

fn is_unseen(challenge: &Challenge, known: &AccountStatus) -> bool {
    let created: Option<Time> = challenge.creation_timestamp();
    created > known.challenge_time
        || (created == known.challenge_time && !known.challenges.contains(&challenge.name_any()))
}

fn thumbprint(challenge: &Challenge) -> Option<Thumbprint> {
    let spec = Some(&challenge.spec).filter(|spec| spec.type_ == "HTTP-01")?;
    let thumbprint: Thumbprint = spec.key.rsplit_once('.')?.1.parse().ok()?;
    (!spec.token.is_empty() && thumbprint.key_authorization(&spec.token) == spec.key)
        .then_some(thumbprint)
}

/// Why the Challenges of the spec's Issuer cannot be read.
pub fn problem(snapshot: &Snapshot) -> Option<Problem> {
    let proxy = snapshot.proxy.found()?;
    let issuer = proxy.issuer()?;
    let (theirs, ours) = (&issuer.namespace, proxy.namespace());
    match snapshot.issuer_challenges {
        Seen::Forbidden(_) => Some(Reason::ChallengesForbidden.problem(
            format!(
                "The operator may not list and watch Challenges in namespace {theirs}, so it cannot \
                 follow the account of Issuer {issuer}."
            ),
            format!(
                "Run `kubectl -n {theirs} create role {READER_ROLE} --verb=list,watch \
                 --resource=challenges.acme.cert-manager.io,certificates.cert-manager.io,\
                 issuers.cert-manager.io` and `kubectl -n {theirs} create \
                 rolebinding {READER_ROLE} --role={READER_ROLE} \
                 --serviceaccount={ours}:{OPERATOR}`."
            ),
        )),
        Seen::KindNotServed => Some(Reason::CertManagerMissing.problem(
            format!(
                "The cluster has no CRD challenges.acme.cert-manager.io, so the operator cannot \
                 follow the account of Issuer {issuer}."
            ),
            "Install cert-manager, or give spec.account.thumbprint in place of the Issuer.",
        )),
        Seen::NotRead | Seen::Found(_) | Seen::Absent | Seen::Failed(_) => None,
    }
}
