//! Other Certificates for our hosts, which an order stops from being renewed.

use kube::ResourceExt;
use model::{CERTIFICATE_NAME as NAME, Seen, full_name, sanitized};

use super::agents::{Agents, Mode, answers_for_our_issuer};
use crate::{Reading, Result, reservation::acme};

pub fn questions(reading: &Reading, agents: &Agents) -> Result<Vec<String>> {
    let (claims, hosts) = (&reading.surroundings.claims, &agents.target.hosts);
    let starts_account_mode = agents.mode() == Mode::Account && !answers_for_our_issuer(reading);
    let starts_policy = !matches!(claims.policies, Seen::KindNotServed)
        && hosts.iter().any(|host| acme::judge(claims, host).is_err());
    let mut questions = Vec::new();
    for rival in reading.surroundings.certificates.known()?.into_iter().flatten() {
        let from = &rival.spec.issuer_ref;
        let is_stopped = match rival.namespace().as_deref() == Some(reading.namespace()) {
            true if rival.name_any() == NAME || from.is_issuer_named(NAME) => false,
            true => starts_account_mode,
            false => starts_account_mode || starts_policy,
        };
        if is_stopped && rival.is_for(hosts) {
            questions.push(format!(
                "Certificate {} orders one of our hosts from another Issuer, {}. It will no longer be renewed.",
                full_name(rival),
                sanitized(&from.name)
            ));
        }
    }
    Ok(questions)
}
