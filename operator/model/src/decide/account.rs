//! Learns an Issuer's ACME account from its Challenges, whose keys end in the account's thumbprint.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube_core::ResourceExt;
use proxy_common::settings::{Account, AllowedAccount, HostName};

use super::{AgentPlan, Problem, renewal};
use crate::{
    Challenge, IssuerName, OPERATOR, READER_ROLE, Reason, Seen, Snapshot, api::AccountStatus,
    full_name, sanitized,
};

/// For forwarding: the account of each Issuer in the Certificate's namespace that has ordered one of
/// these hosts, for as long as that Issuer exists.
pub fn learn_all(hosts: &[HostName], snapshot: &Snapshot) -> Vec<AccountStatus> {
    let Some(namespace) = snapshot.challenge_namespace() else { return Vec::new() };
    let challenges = snapshot.challenges.items().iter().filter(|challenge| challenge.is_for(hosts));
    let names = match &snapshot.issuer_names {
        Seen::Found(names) => BTreeSet::from_iter(names),
        Seen::KindNotServed => BTreeSet::new(),
        // Nothing shows that one has gone.
        _ => stored(snapshot).filter_map(|account| Some(&account.issuer.as_ref()?.name)).collect(),
    };
    let issuers = names
        .into_iter()
        .map(|name| IssuerName { namespace: namespace.clone(), name: name.clone() });
    let accounts = issuers.map(|issuer| learn(issuer, challenges.clone(), snapshot));
    accounts.filter(|account| account.thumbprint.is_some()).collect()
}

/// What was known of this Issuer, brought up to date by any Challenge that has not been seen yet.
///
/// A Challenge that succeeds vanishes and one that fails lingers. So the newest one that exists may
/// be older than the one that we learnt from, and may have a key that has since been replaced.
pub fn learn<'a>(
    issuer: IssuerName,
    challenges: impl IntoIterator<Item = &'a Challenge>,
    snapshot: &Snapshot,
) -> AccountStatus {
    let known = stored(snapshot).find(|account| account.issuer.as_ref() == Some(&issuer));
    let mut known = known.cloned().unwrap_or_default();

    let mut unseen: Vec<_> = (challenges.into_iter())
        .filter(|challenge| challenge.is_from(&issuer) && is_unseen(challenge, &known))
        .filter_map(|challenge| Some((challenge, challenge.account()?)))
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

fn stored(snapshot: &Snapshot) -> impl Iterator<Item = &AccountStatus> {
    snapshot.proxy.found().into_iter().flat_map(|proxy| proxy.status.accounts())
}

/// Why the Challenges cannot be read that an account is to be learnt from.
pub fn problem(snapshot: &Snapshot) -> Option<Problem> {
    let (proxy, namespace) = (snapshot.proxy.found()?, snapshot.challenge_namespace()?);
    // The renewal has a reason of its own for the same missing Role.
    let learns = (proxy.forwards() && !renewal::is_forbidden(snapshot)) || proxy.issuer().is_some();
    let is_forbidden = matches!(snapshot.challenges, Seen::Forbidden(_))
        || matches!(snapshot.issuer_names, Seen::Forbidden(_));
    if learns && is_forbidden {
        return Some(Reason::ChallengesForbidden.problem(
            format!(
                "The operator may not list and watch cert-manager's kinds in namespace {namespace}, \
                 so it cannot learn which ACME account is yours."
            ),
            how_to_grant(&namespace, proxy.namespace()),
        ));
    }
    let issuer = proxy.issuer().filter(|_| matches!(snapshot.challenges, Seen::KindNotServed))?;
    Some(Reason::CertManagerMissing.problem(
        format!(
            "The cluster has no CRD challenges.acme.cert-manager.io, so the operator cannot \
             follow the account of Issuer {issuer}."
        ),
        "Install cert-manager, or give spec.account.thumbprint in place of the Issuer.",
    ))
}

pub fn how_to_grant(theirs: &str, ours: &str) -> String {
    format!(
        "Run `kubectl -n {theirs} create role {READER_ROLE} --verb=list,watch \
         --resource=challenges.acme.cert-manager.io,certificates.cert-manager.io,\
         issuers.cert-manager.io` and `kubectl -n {theirs} create rolebinding {READER_ROLE} \
         --role={READER_ROLE} --serviceaccount={ours}:{OPERATOR}`."
    )
}

/// Names a Challenge of ours that will not pass, as a ClusterIssuer's account is never learnt.
pub fn cluster_issuer(plan: &AgentPlan, snapshot: &Snapshot) -> Option<Problem> {
    let allowed = &plan.settings.allowed_accounts;
    if allowed.is_empty() || allowed.contains(&AllowedAccount::Any) {
        return None;
    }
    snapshot.challenges.items().iter().find_map(|challenge| {
        let (issuer, account) = (&challenge.spec.issuer_ref, challenge.account()?);
        let is_allowed = allowed.contains(&AllowedAccount::Only(Account::Known(account.clone())));
        (issuer.is_cluster_issuer() && challenge.is_for(&plan.settings.hosts) && !is_allowed).then(|| {
            Reason::ClusterIssuerUsed.problem(
                format!(
                    "Challenge {} is from ClusterIssuer {}. Every namespace can order with its account, so agents refuse it.",
                    full_name(challenge),
                    sanitized(&issuer.name)
                ),
                format!(
                    "Use an Issuer. Or, if every namespace may have the API's certificate, add {account} to spec.allowedAccounts."
                ),
            )
        })
    })
}
