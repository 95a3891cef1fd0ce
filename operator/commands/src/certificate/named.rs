//! The list of named certificates in `APIServer/cluster`, in which one entry is ours.

use cluster::Query;
use model::{Chain, NamedCertificate, SecretName, covers, is_host, sanitized, secret, strings};
use proxy_common::settings::HostName;

use super::Installation;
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

/// `None` if our Secret is not listed.
pub fn remove(found: &Installation) -> Option<Change> {
    found.our_entry().map(|_| change_to(found, others(found).cloned().collect()))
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
    let mut chains = entries.filter_map(|entry| secret::chain(&found.secret(entry.secret())?).ok());
    chains.find(|chain| chain.name_covering(host).is_some())
}

fn others(found: &Installation) -> impl Iterator<Item = &NamedCertificate> {
    found.entries().iter().filter(|entry| entry.secret() != found.secret_name())
}

fn change_to(found: &Installation, entries: Vec<NamedCertificate>) -> Change {
    let mut api_server = found.api_server.clone().unwrap_or_default();
    api_server.spec.serving_certs.named_certificates = entries;
    found.objects.change(Query::named("cluster"), found.api_server.as_ref(), &api_server)
}
