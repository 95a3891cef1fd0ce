//! The renewal by the rule of the `RenewalHealthy` condition, and whether the operator watches it.

use model::{
    ApiServer, ConditionType, Reason, Verdict, decide::renewal, full_name, is_host, sanitized,
};
use proxy_common::settings::HostName;
use serde_json::json;

use super::issuance::{self, Issuance};
use crate::{Checked, change::is_ours, check::Survey, fail, from_verdict, skip, warn};

const ORDER: &str = "Run `proxy-operator certificate order` again with the same flags. For a \
                     Certificate of your own, see \"Watching the Certificate\" in docs/api.md.";

pub fn is_on_time(Issuance { survey, certificate, .. }: Issuance) -> Checked {
    let unapproved = renewal::unapproved(certificate, survey.requests.items());
    match (renewal::judge(certificate, survey.snapshot.now), unapproved) {
        (Verdict::Bad(stuck), Some(why)) => {
            Err(fail(format!("{} {}", stuck.cause, why.cause), why.fix))
        }
        (Verdict::Good(Reason::Issuing, message), why) => {
            Err(skip(message + &why.map(|why| format!(" {}", why.cause)).unwrap_or_default()))
        }
        (verdict, _) => from_verdict(verdict),
    }
}

/// Only the spec can tell a deleted Certificate from another ACME client.
pub fn none_is_missing(survey: &Survey, of_each: Vec<Checked>) -> Vec<Checked> {
    let named = survey.snapshot.proxy.found().and_then(|proxy| proxy.certificate());
    let missing = named.and_then(|named| renewal::missing(&named, &survey.snapshot.certificate));
    missing.map_or(of_each, |problem| vec![Err(problem.into())])
}

pub fn is_watched(survey: &Survey, hosts: &[HostName]) -> Checked {
    let proxy = survey.snapshot.proxy.found().ok_or_else(|| skip("It needs the HTTP01Proxy."))?;
    let Some(named) = proxy.certificate() else {
        let has_certificate = |host| !issuance::certificates(survey, host).is_empty();
        // The Certificate may be gone already, while the API still serves what `order` got.
        let entries = survey.api_server.found().map_or(&[][..], ApiServer::named_certificates);
        let mut listed = entries.iter().flat_map(|entry| &entry.names);
        let is_orphaned = (proxy.issuer().is_some() || is_ours(&json!(proxy)))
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
