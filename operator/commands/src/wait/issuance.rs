//! What `order` and `renew` wait for.

use model::{
    CERTIFICATE_NAME as NAME, ConditionType, Issuer, IssuerName, ProxyObject,
    Reason::*,
    Truth, date,
    decide::{challenges, renewal},
    sanitized,
};

use super::{
    AGAIN,
    Progress::{self, Done, Pending},
    deleted,
};
use crate::{Reading, Result, fail};

const NOT_SEEN: &str = "cert-manager has not acted on it yet.";

pub fn agents(reading: &Reading) -> Result<Progress> {
    let proxy = reading.proxy().ok_or_else(|| deleted("The HTTP01Proxy"))?;
    let ready = proxy.status.condition(ConditionType::Ready);
    let Some(ready) = ready.filter(|ready| ready.observed_generation == proxy.metadata.generation)
    else {
        return Ok(Pending("The operator has not acted on the HTTP01Proxy yet.".into()));
    };
    let message = sanitized(&ready.message);
    match proxy.status.state(ConditionType::Ready) {
        // Where the operator's pod cannot reach any VIP, it will never know more.
        Some((Truth::True, _) | (_, FamilyNotRoutable)) => Ok(Done(String::new())),
        Some((_, InvalidSpec | ForeignDaemonSet | MigrationPending | Unmanaged | Removed)) => {
            Err(fail(message, AGAIN))
        }
        _ => Ok(Pending(message)),
    }
}

pub fn account(reading: &Reading) -> Result<Progress> {
    let Issuer { metadata, status, .. } = reading.issuer().ok_or(deleted("The Issuer"))?;
    let Some(ready) = status.conditions.current("Ready", metadata) else {
        return Ok(Pending(NOT_SEEN.into()));
    };
    if ready.is_true() {
        return Ok(Done(String::new()));
    }
    Err(fail(
        format!("cert-manager has no account at the CA: {}", sanitized(&ready.message)),
        AGAIN,
    ))
}

pub fn certificate(reading: &Reading) -> Result<Progress> {
    reading.issuer().ok_or_else(|| deleted("The Issuer"))?;
    let certificate = reading.certificate().ok_or_else(|| deleted("The Certificate"))?;
    let chain = reading
        .chain()
        .filter(|chain| chain.not_after() > reading.now() && !reading.awaits_new_ca());
    if let Some(chain) = chain.filter(|_| certificate.is_settled()) {
        let (title, from, until) =
            (reading.secret_title(), chain.issuer(), date(chain.not_after()));
        return Ok(Done(format!("{title} is from {from}, and valid until {until}.")));
    }

    // A Challenge has the CA's own words, which the Certificate's conditions lack.
    let (issuance, namespace) = (&reading.issuance, reading.namespace().to_owned());
    let issuer = IssuerName { namespace, name: NAME.to_owned() };
    let ours = issuance.challenges.items().iter().filter(|challenge| challenge.is_from(&issuer));
    let pods = issuance.solver_pods.items();
    if let Some(problem) =
        ours.clone().find_map(|challenge| challenges::stuck_solver(challenge, pods))
        && reading.proxy().is_some_and(ProxyObject::forwards)
    {
        return Err(problem);
    }
    let telling = ours.filter(|challenge| !challenge.status.reason.is_empty());
    let newest = telling.max_by_key(|challenge| &challenge.metadata.creation_timestamp);
    let reason = |has_failed| {
        Some(&*newest.filter(|challenge| challenge.has_failed() == has_failed)?.status.reason)
    };
    if let Some(message) = certificate.failure() {
        let why = sanitized(reason(true).unwrap_or(message));
        return Err(fail(format!("The order failed: {why}"), AGAIN));
    }
    if let Some(problem) = renewal::unapproved(certificate, issuance.requests.items()) {
        return Ok(Pending(problem.to_string()));
    }
    let issuing = certificate.status.conditions.get("Issuing").filter(|issuing| issuing.is_true());
    let news = reason(false).or(issuing.map(|issuing| &*issuing.message));
    Ok(Pending(sanitized(news.unwrap_or(NOT_SEEN))))
}
