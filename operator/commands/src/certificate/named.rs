//! The list of named certificates in `APIServer/cluster`, in which one entry is ours.
//!
//! OpenShift names each certificate's file by its place in that list. A running API server reloads
//! a file at once, and keeps the names that it had for it until its restart. So no entry may move to
//! a place that is still served for a name in use. Ours is first parked under a name that nobody
//! calls, and after that rollout the last entry takes its place.

use cluster::Query;
use model::{
    ApiServer, Chain, NamedCertificate, SecretName, covers, is_host, sanitized, secret, strings,
};
use proxy_common::settings::HostName;
use serde_json::json;

use super::{Installation, installation::PARKED};
use crate::{Change, Error, Result};

/// The API server's operator serves no more, although the CRD takes 32.
const MAX_ENTRIES: usize = 10;

pub fn add(found: &Installation, hosts: &[HostName]) -> Result<Change> {
    if let Some((secret, host)) = rivals(found, hosts).first() {
        let cause = format!("APIServer/cluster already serves Secret {secret} for {host}.");
        let fix = "Remove that name with `oc edit apiserver cluster`, once your kubeconfig trusts \
                   the cluster's own CA.";
        return Err(Error::new(cause, fix));
    }
    if others(found).count() >= MAX_ENTRIES {
        let cause = format!("APIServer/cluster already has {MAX_ENTRIES} entries, its limit.");
        return Err(Error::new(cause, "Remove one with `oc edit apiserver cluster`."));
    }
    let (names, name) = (strings(hosts), found.secret_name().to_owned());
    let mut entries = found.entries().to_vec();
    // An entry keeps its place, because any change of the list restarts the API servers.
    match entries.iter_mut().find(|entry| entry.secret() == name) {
        Some(entry) => entry.names = names,
        None => entries.push(NamedCertificate { names, serving_certificate: SecretName { name } }),
    }
    Ok(change_to(found, entries))
}

/// How our entry leaves the list.
pub enum Removal {
    /// It is the last, so nothing moves.
    Direct(Change),
    /// `park` changes nothing if it is parked already. `finish` is `None` if the last entry cannot
    /// take its place, as it would then win a name from an entry that now comes before it.
    Parked { park: Change, finish: Option<Box<Change>> },
    /// An API server cannot start with an entry whose Secret is unusable, even a parked one.
    Forced(Change),
}

/// `None` if our Secret is not listed.
pub fn remove(found: &Installation) -> Option<Removal> {
    let is_ours = |entry: &NamedCertificate| entry.secret() == found.secret_name();
    let (mut parked, mut rest) = (found.entries().to_vec(), found.entries().to_vec());
    let ours = rest.iter().rposition(is_ours)?;
    let keeps_precedence = rest[ours + 1..].split_last().is_none_or(|(last, overtaken)| {
        !overtaken.iter().any(|entry| are_rivals(found, entry, last))
    });
    if keeps_precedence {
        rest.swap_remove(ours);
    }
    // Someone may have listed our Secret twice.
    rest.retain(|entry| !is_ours(entry));
    if found.entries()[..rest.len()].iter().all(|entry| !is_ours(entry)) {
        return Some(Removal::Direct(change_to(found, rest)));
    } else if !is_usable(found) {
        return Some(Removal::Forced(change_to(found, rest)));
    }
    parked
        .iter_mut()
        .filter(|entry| is_ours(entry))
        .for_each(|entry| entry.names = strings([PARKED]));
    let is_safe = keeps_precedence && rest.len() + 1 == parked.len();
    let (old, new) = (with_entries(found, parked.clone()), with_entries(found, rest));
    let park = change_to(found, parked);
    let finish = is_safe.then(|| Box::new(park.followed_by(&json!(old), &json!(new))));
    Some(Removal::Parked { park, finish })
}

/// Whether an API server can start with our Secret.
fn is_usable(found: &Installation) -> bool {
    found.chain().zip(found.secret(found.secret_name())).is_some_and(|(chain, stored)| {
        matches!(chain.matches_key(secret::entry(&stored, "tls.key")), Ok(true))
    })
}

/// Whether their order decides who gets a name. A listed name wins over a certificate's own,
/// wherever they stand.
fn are_rivals(found: &Installation, a: &NamedCertificate, b: &NamedCertificate) -> bool {
    let names = |entry: &NamedCertificate| match entry.names.is_empty() {
        true => Some(found.chain_in(entry.secret())?.names()),
        false => Some(entry.names.clone()),
    };
    let share_one = |(a, b): (Vec<String>, Vec<String>)| {
        a.iter().any(|name| b.iter().any(|other| name.eq_ignore_ascii_case(other)))
    };
    a.names.is_empty() == b.names.is_empty() && names(a).zip(names(b)).is_none_or(share_one)
}

/// The other Secrets that are listed for one of the hosts. A wildcard does not count, as an exact
/// name wins over it.
pub fn rivals(found: &Installation, hosts: &[HostName]) -> Vec<(String, HostName)> {
    let rival = |entry: &NamedCertificate| {
        let host = hosts.iter().find(|host| entry.names.iter().any(|name| is_host(name, host)))?;
        Some((sanitized(entry.secret()), host.clone()))
    };
    others(found).filter_map(rival).collect()
}

/// Another named certificate, such as a wildcard, that will be served for `host` in place of ours.
pub fn successor(found: &Installation, host: &str) -> Option<Chain> {
    let listing = others(found).filter(|entry| entry.names.iter().any(|name| covers(name, host)));
    let entries = listing.chain(others(found).filter(|entry| entry.names.is_empty()));
    let mut chains = entries.filter_map(|entry| found.chain_in(entry.secret()));
    chains.find(|chain| chain.name_covering(host).is_some())
}

fn others(found: &Installation) -> impl Iterator<Item = &NamedCertificate> {
    found.entries().iter().filter(|entry| entry.secret() != found.secret_name())
}

fn change_to(found: &Installation, entries: Vec<NamedCertificate>) -> Change {
    let (old, new) = (found.api_server.as_ref(), with_entries(found, entries));
    found.objects.change(Query::named("cluster"), old, &new)
}

fn with_entries(found: &Installation, entries: Vec<NamedCertificate>) -> ApiServer {
    let mut api_server = found.api_server.clone().unwrap_or_default();
    api_server.spec.serving_certs.named_certificates = entries;
    api_server
}
