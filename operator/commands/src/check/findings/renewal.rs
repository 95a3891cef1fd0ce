//! The renewal by the rule of the `RenewalHealthy` condition, and whether the operator watches it.

use model::{
    ConditionType, Reason, Verdict,
    decide::{renewal, tampering},
    full_name, is_host, sanitized,
};
use proxy_common::settings::HostName;

use super::issuance::{self, HostCertificate};
use crate::{Checked, Reading, fail, from_verdict, skip, warn, write::is_ours};

const ORDER: &str = "Run `proxy-operator certificate order`. For a \
                     Certificate of your own, see \"Watching the Certificate\" in docs/api.md.";

pub fn is_on_time(HostCertificate { reading, certificate, .. }: HostCertificate) -> Checked {
    let unapproved = renewal::unapproved(certificate, reading.issuance.requests.items());
    match (renewal::judge(certificate, reading.snapshot.now), unapproved) {
        (Verdict::Bad(stuck), Some(why)) => {
            Err(fail(format!("{} {}", stuck.cause, why.cause), why.fix))
        }
        (Verdict::Good(Reason::Issuing, message), why) => {
            Err(skip(message + &why.map(|why| format!(" {}", why.cause)).unwrap_or_default()))
        }
        (verdict, _) => from_verdict(verdict),
    }
}

/// Only the spec tells what has changed, or a deleted Certificate from another ACME client.
pub fn of_named(reading: &Reading, of_each: Vec<Checked>) -> Vec<Checked> {
    let named = reading.snapshot.proxy.found().and_then(|proxy| proxy.certificate());
    let missing = named.and_then(|named| renewal::missing(&named, &reading.snapshot.certificate));
    missing.or(tampering::problem(&reading.snapshot)).map_or(of_each, |problem| vec![Err(problem)])
}

pub fn is_watched(reading: &Reading, hosts: &[HostName]) -> Checked {
    let proxy = reading.snapshot.proxy.found().ok_or_else(|| skip("It needs the HTTP01Proxy."))?;
    let Some(named) = proxy.certificate() else {
        let has_certificate = |host| !issuance::certificates(reading, host).is_empty();
        // The Certificate may be gone already, while the API still serves what `order` got.
        let mut listed = reading.entries().iter().flat_map(|entry| &entry.names);
        let is_orphaned = (proxy.issuer().is_some() || is_ours(&proxy.metadata))
            && listed.any(|name| hosts.iter().any(|host| is_host(name, host)));
        let uses_cert_manager = hosts.iter().any(has_certificate) || is_orphaned;
        let cause = format!("HTTP01Proxy {} names no Certificate", full_name(proxy));
        return Err(match uses_cert_manager {
            true => warn(format!("{cause}, so a renewal that is dead would go unnoticed."), ORDER),
            false => skip(format!("{cause}.")),
        });
    };
    let name = sanitized(&format!("{}/{}", named.namespace, named.name));
    // We read with other rights than the operator's, so only its status shows what it may not do.
    match proxy.status.state(ConditionType::RenewalHealthy) {
        Some((_, Reason::CertificatesForbidden)) => Err(fail(
            format!(
                "The operator may not read Certificate {name}, so it cannot watch its renewal."
            ),
            ORDER,
        )),
        Some(_) => Ok(format!("The operator watches Certificate {name}.")),
        None => Err(skip(format!("The operator has said nothing of Certificate {name}."))),
    }
}
