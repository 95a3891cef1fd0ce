//! Whether another namespace can use cert-manager to get the API's certificate.

use model::{Certificate, covers, full_name, is_host, sanitized, some_of};
use proxy_common::settings::HostName;

use crate::{Checked, Reading, fail, listed, warn};

pub fn is_ours(reading: &Reading, host: &HostName) -> Checked {
    let covers_host =
        |certificate: &&Certificate| certificate.names().any(|name| covers(name, host.as_str()));
    let certificates = listed(&reading.surroundings.certificates)?.iter().filter(covers_host);
    let (ours, others): (Vec<_>, Vec<_>) = certificates.partition(|certificate| {
        certificate.metadata.namespace == reading.location.certificate_namespace
    });
    let (rivals, wildcards): (Vec<_>, Vec<_>) = others
        .into_iter()
        .partition(|certificate| certificate.names().any(|name| is_host(name, host)));
    let names = |certificates: Vec<&Certificate>| some_of(certificates.into_iter().map(full_name));

    if !rivals.is_empty() {
        let place = match &reading.location.certificate_namespace {
            Some(namespace) => format!("A namespace other than {namespace} has"),
            None => "Several namespaces have".to_owned(),
        };
        return Err(fail(
            format!(
                "{place} a Certificate for {host}: {}. Whoever holds its key can pose as the API, \
                 and its Challenges block yours.",
                names(rivals)
            ),
            "Delete it and its Secret, and have the CA revoke what it issued. If it is yours, name \
             its namespace with --certificate-namespace.",
        ));
    }
    if let Some(shared) =
        ours.iter().find(|certificate| certificate.spec.issuer_ref.is_cluster_issuer())
    {
        let (name, issuer) = (full_name(*shared), sanitized(&shared.spec.issuer_ref.name));
        return Err(fail(
            format!(
                "Certificate {name} comes from ClusterIssuer {issuer}. Every namespace can order {host} with \
                 that account, and the CA may reuse your authorization and ask for no challenge."
            ),
            "Use an Issuer with an account of its own, and bind the name to that account with a CAA \
             record. `proxy-operator certificate order` creates one.",
        ));
    }
    if !wildcards.is_empty() {
        return Err(warn(
            format!(
                "The wildcard of Certificate {} covers {host}, so whoever holds its key can pose as the API.",
                names(wildcards)
            ),
            "Narrow its names, unless only administrators can read that namespace's Secrets.",
        ));
    }
    Ok(match &reading.location.certificate_namespace {
        Some(namespace) => format!("No namespace but {namespace} has a Certificate for {host}."),
        None => format!("No namespace has a Certificate for {host}."),
    })
}
