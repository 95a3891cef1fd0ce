//! One look at each thing that an order waits for, and the nudge that starts a renewal.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::json;

use super::objects;
use crate::{
    api::{self, IssuerName, Reason},
    certificate::{
        change::with,
        failure::Failure,
        progress::WaitState,
        session::Session,
        setup::{NAME, Setup},
    },
    cluster::{Object, Query},
    kinds::{
        cert_manager::Challenge,
        issuance::{Certificate, Issuer},
    },
    text::sanitized,
    x509::Chain,
};

const NOT_SEEN_BY_CERT_MANAGER: &str = "cert-manager has not acted on it yet.";
const AGAIN: &str = "Correct the cause, and run this command again.";

/// Gives the condition's message.
pub async fn proxy_ready(
    session: &Session,
    setup: &Setup,
    group: &str,
) -> Result<WaitState<String>, Failure> {
    let namespace = setup.operator_namespace.as_deref().unwrap_or_default();
    let proxy = read(session, Query::proxies(group).name(api::NAME).within(namespace)).await?;
    let mut conditions = proxy.status.conditions.iter();
    let ready = conditions
        .find(|it| it.type_ == "Ready" && it.observed_generation == proxy.metadata.generation);
    Ok(match ready {
        None => WaitState::Waiting("The operator has not acted on the HTTP01Proxy yet.".to_owned()),
        // Where the operator's pod cannot reach any VIP, it will never know more.
        Some(it) if it.status == "True" || it.reason == Reason::FamilyNotRoutable.to_string() => {
            WaitState::Done(sanitized(&it.message))
        }
        Some(it) => WaitState::Waiting(sanitized(&it.message)),
    })
}

/// Gives the account's URI.
pub async fn account(session: &Session, setup: &Setup) -> Result<WaitState<String>, Failure> {
    let issuer = read(session, Query::<Issuer>::named(NAME).within(&setup.namespace)).await?;
    Ok(match issuer.status.conditions.current("Ready", &issuer.metadata) {
        None => WaitState::Waiting(NOT_SEEN_BY_CERT_MANAGER.to_owned()),
        Some(ready) if ready.is_true() => WaitState::Done(issuer.status.acme.uri.clone()),
        Some(ready) => {
            let cause =
                format!("cert-manager has no account at the CA: {}", sanitized(&ready.message));
            WaitState::Failed(Failure::new(cause, AGAIN))
        }
    })
}

pub async fn certificate(
    session: &Session,
    setup: &Setup,
    replaces: Option<&str>,
) -> Result<WaitState<Chain>, Failure> {
    let home = &setup.namespace;
    let certificate = read(session, Query::<Certificate>::named(NAME).within(home)).await?;
    let ready = certificate.status.conditions.current("Ready", &certificate.metadata);
    if ready.is_some_and(|it| it.is_true())
        && !certificate.is_issuing()
        && certificate.failure().is_none()
    {
        let chain = setup.read_chain(session, setup.secret_name()).await?;
        if let Some(chain) = chain.filter(|chain| Some(&*chain.serial_number()) != replaces) {
            return Ok(WaitState::Done(chain));
        }
    }

    // A Challenge has the CA's own words, which the Certificate's conditions lack.
    let issuer = IssuerName { namespace: home.clone(), name: NAME.to_owned() };
    let is_telling = |it: &Challenge| it.is_from(&issuer) && !it.status.reason.is_empty();
    let challenges = session.cluster.list_where(&Query::all().within(home), &is_telling).await;
    let newest = challenges.items().iter().max_by_key(|it| &it.metadata.creation_timestamp);
    Ok(match certificate.failure() {
        Some(message) => {
            let why = newest.filter(|it| it.has_failed()).map_or(message, |it| &it.status.reason);
            WaitState::Failed(Failure::new(format!("The order failed: {}", sanitized(why)), AGAIN))
        }
        None => {
            let challenge = newest.filter(|it| !it.has_failed()).map(|it| &it.status.reason);
            let issuing = certificate.status.conditions.get("Issuing").map(|it| &it.message);
            WaitState::Waiting(sanitized(
                challenge.or(issuing).map_or(NOT_SEEN_BY_CERT_MANAGER, |it| it),
            ))
        }
    })
}

/// Sets the condition `Issuing`, as `cmctl renew` does.
pub async fn renew(session: &Session, setup: &Setup) -> Result<(), Failure> {
    let [at, _] = objects::certificate_and_issuer(&setup.namespace);
    let mut attempts_left = 5;
    loop {
        let stored = session.stored(&at).await?.unwrap_or_default();
        let mut conditions = stored["status"]["conditions"].as_array().cloned().unwrap_or_default();
        if conditions.iter().any(|it| it["type"] == "Issuing" && it["status"] == "True") {
            return Ok(());
        }
        conditions.retain(|condition| condition["type"] != "Issuing");
        conditions.push(json!({
            "type": "Issuing",
            "status": "True",
            "reason": "ManuallyTriggered",
            "message": "proxy-operator certificate order asked for a new certificate",
            "lastTransitionTime": Time(Timestamp::now()),
            "observedGeneration": stored["metadata"]["generation"],
        }));
        let mut patch = with(at.clone(), json!({"status": {"conditions": conditions}}));
        patch["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
        match session.cluster.merge_json_status(&patch).await {
            // cert-manager wrote the same list meanwhile.
            Err(error) if error.code == Some(409) && attempts_left > 0 => attempts_left -= 1,
            other => return Ok(other?),
        }
    }
}

async fn read<K: Object>(session: &Session, query: Query<K>) -> Result<K, Failure> {
    let found = session.cluster.find(&query).await.known()?.cloned();
    found.ok_or_else(|| Failure::new(format!("{query} has been deleted."), AGAIN))
}
