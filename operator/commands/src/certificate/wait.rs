//! What a command waits for, and what one look at the cluster says of it.

use cluster::Query;
use model::{
    CertificateRequest, Chain, Challenge, ClusterOperator, ConditionType, Issuer, IssuerName,
    NamedCertificate, Reason::*, Truth, date, decide::renewal, list, sanitized,
};
use proxy_common::settings::HostName;

use self::Progress::{Done, Pending};
use super::{Installation, NAME, installation::PARKED, named, plain};
use crate::{Error, Result, connection::OUT_OF_REACH};

const NOT_SEEN: &str = "cert-manager has not acted on it yet.";
const AGAIN: &str = "Correct the cause, and run this command again.";

#[derive(Debug)]
pub enum Awaited {
    Agents,
    Account,
    Certificate,
    /// No rollout of the API servers is under way.
    Idle,
    Served {
        hosts: Vec<HostName>,
    },
    Parked,
    Withdrawn {
        secret: String,
        hosts: Vec<HostName>,
    },
    Copier(plain::CopierWait),
}

/// What waiting cannot mend is an error.
#[derive(Debug, PartialEq)]
pub enum Progress {
    Done(String),
    Pending(String),
}

impl Awaited {
    /// What it is, and how long it usually takes.
    pub fn description(&self) -> (&'static str, &'static str) {
        const ROLLOUT: &str = "about five minutes for each control-plane node";
        match self {
            Self::Agents => ("the HTTP01Proxy to be ready", "about a minute"),
            Self::Account => ("the account", "a few seconds"),
            Self::Certificate => ("the certificate", "about a minute"),
            Self::Idle | Self::Parked => ("the API servers to restart", ROLLOUT),
            Self::Served { .. } => ("the API to serve the certificate", ROLLOUT),
            Self::Withdrawn { .. } => ("the cluster's own certificate", ROLLOUT),
            Self::Copier(awaited) => awaited.description(),
        }
    }

    /// `None` if it needs no handshake, and otherwise the names beyond the usual ones.
    pub fn hosts(&self) -> Option<&[HostName]> {
        match self {
            Self::Served { hosts } | Self::Withdrawn { hosts, .. } => Some(hosts),
            Self::Parked | Self::Copier(_) => Some(&[]),
            Self::Agents | Self::Account | Self::Certificate | Self::Idle => None,
        }
    }

    pub fn progress(&self, found: &Installation) -> Result<Progress> {
        let progress = match self {
            Self::Agents => agents(found),
            Self::Account => account(found),
            Self::Certificate => certificate(found),
            Self::Idle => rollout(found, "No rollout is under way.".into()),
            Self::Parked => parked(found),
            Self::Served { hosts } => served(found, hosts),
            Self::Withdrawn { secret, hosts } => withdrawn(found, secret, hosts),
            Self::Copier(awaited) => awaited.progress(found),
        };
        // A plan waits only for an API that was in reach, so a VIP that is silent now is restarting.
        progress.map_err(|error| Error {
            is_transient: error.is_transient || error.cause.contains(OUT_OF_REACH),
            ..error
        })
    }
}

fn agents(found: &Installation) -> Result<Progress> {
    let proxy = found.proxy.as_ref().ok_or_else(|| deleted("The HTTP01Proxy"))?;
    let ready = proxy.status.condition(ConditionType::Ready);
    let Some(ready) = ready.filter(|ready| ready.observed_generation == proxy.metadata.generation)
    else {
        return Ok(Pending("The operator has not acted on the HTTP01Proxy yet.".into()));
    };
    let message = sanitized(&ready.message);
    match proxy.status.state(ConditionType::Ready) {
        // Where the operator's pod cannot reach any VIP, it will never know more.
        Some((Truth::True, _) | (_, FamilyNotRoutable)) => Ok(Done(message)),
        Some((_, InvalidSpec | ForeignDaemonSet | MigrationPending | Unmanaged | Removed)) => {
            Err(Error::new(message, AGAIN))
        }
        _ => Ok(Pending(message)),
    }
}

fn account(found: &Installation) -> Result<Progress> {
    let Issuer { metadata, status, .. } = found.issuer.as_ref().ok_or(deleted("The Issuer"))?;
    let Some(ready) = status.conditions.current("Ready", metadata) else {
        return Ok(Pending(NOT_SEEN.into()));
    };
    let cause = format!("cert-manager has no account at the CA: {}", sanitized(&ready.message));
    let done = Done("cert-manager has an account at the CA.".into());
    if ready.is_true() { Ok(done) } else { Err(Error::new(cause, AGAIN)) }
}

fn certificate(found: &Installation) -> Result<Progress> {
    found.issuer.as_ref().ok_or_else(|| deleted("The Issuer"))?;
    let certificate = found.certificate.as_ref().ok_or_else(|| deleted("The Certificate"))?;
    let chain =
        found.chain().filter(|chain| chain.not_after() > found.now && !found.awaits_new_ca());
    if let Some(chain) = chain.filter(|_| certificate.is_settled()) {
        let (title, from, until) = (found.secret_title(), chain.issuer(), date(chain.not_after()));
        return Ok(Done(format!("{title} is from {from}, and valid until {until}.")));
    }

    // A Challenge has the CA's own words, which the Certificate's conditions lack.
    let issuer = IssuerName { namespace: found.namespace.clone(), name: NAME.to_owned() };
    let challenges = found.objects.list(&Query::<Challenge>::all());
    let telling =
        challenges.items().iter().filter(|it| it.is_from(&issuer) && !it.status.reason.is_empty());
    let newest = telling.max_by_key(|challenge| &challenge.metadata.creation_timestamp);
    let reason =
        |has_failed| Some(&*newest.filter(|it| it.has_failed() == has_failed)?.status.reason);
    if let Some(message) = certificate.failure() {
        let why = sanitized(reason(true).unwrap_or(message));
        return Err(Error::new(format!("The order failed: {why}"), AGAIN));
    }
    let requests = found.objects.list(&Query::<CertificateRequest>::all());
    if let Some(problem) = renewal::unapproved(certificate, requests.items()) {
        return Ok(Pending(problem.to_string()));
    }
    let issuing = certificate.status.conditions.get("Issuing").filter(|issuing| issuing.is_true());
    let news = reason(false).or(issuing.map(|issuing| &*issuing.message));
    Ok(Pending(sanitized(news.unwrap_or(NOT_SEEN))))
}

fn served(found: &Installation, hosts: &[HostName]) -> Result<Progress> {
    found.our_entry().ok_or_else(|| undone("taken our entry out of"))?;
    let ours = found.chain().ok_or_else(|| deleted(&found.secret_title()))?;
    for host in hosts {
        let served = found.served(host.as_str())?;
        if !ours.has_same_leaf(served) {
            return Ok(still_serves(host, served));
        }
    }
    rollout(found, format!("The API serves the certificate for {}.", list(hosts)))
}

fn parked(found: &Installation) -> Result<Progress> {
    if found.our_entry().is_some() {
        return Err(undone("put our entry back into"));
    } else if found.entries().iter().all(|entry| entry.secret() != found.secret_name()) {
        return Err(undone("taken our parked entry out of"));
    }
    let ours = found.chain().ok_or_else(|| deleted(&found.secret_title()))?;
    if !ours.has_same_leaf(found.served(PARKED)?) {
        return Ok(Pending("The API has yet to restart with our entry parked.".into()));
    }
    rollout(found, "Every API server has our entry parked.".into())
}

fn withdrawn(found: &Installation, secret: &str, hosts: &[HostName]) -> Result<Progress> {
    if found.entries().iter().any(|entry| entry.secret() == secret) {
        return Err(undone("put our entry back into"));
    }
    let own = found.served(&found.own_name())?;
    for host in hosts {
        let served = found.served(host.as_str())?;
        let is_back = match named::successor(found, host.as_str()) {
            Some(next) => served.has_same_leaf(&next),
            None if found.chain().is_some_and(|ours| ours.has_same_leaf(served)) => false,
            // The Secret may be gone or renewed, so differing from it proves too little.
            None => served.issuer() == own.issuer() || found.api_name().as_ref() != Some(host),
        };
        if !is_back {
            return Ok(still_serves(host, served));
        }
    }
    // An API server from before the last change serves the entry that took our place, or ours.
    let parked = found.served(PARKED)?;
    let mut secrets = found.entries().iter().map(NamedCertificate::secret).chain([secret]);
    if secrets.any(|it| found.chain_in(it).is_some_and(|chain| chain.has_same_leaf(parked))) {
        return Ok(Pending("The API has yet to restart without our entry.".into()));
    }
    rollout(found, "The API no longer serves our certificate.".into())
}

/// Whether the rollout has ended, which a handshake with one API server cannot show. Call it only
/// once the API shows the change, as before that OpenShift may not have begun.
fn rollout(found: &Installation, done: String) -> Result<Progress> {
    let operator = found.objects.find(&Query::<ClusterOperator>::all())?.unwrap_or_default();
    let report = |type_, status: &str| {
        let condition = operator.status.conditions.get(type_).filter(|it| it.status == status)?;
        let message = sanitized(&condition.message);
        Some(format!("ClusterOperator kube-apiserver has {type_}={status}: {message}"))
    };
    let busy = report("Progressing", "True").or(report("Available", "False"));
    // That may have nothing to do with us, so it is no reason to wait.
    let degraded = report("Degraded", "True").map(|report| format!(" {report}"));
    Ok(busy.map_or(Done(done + &degraded.unwrap_or_default()), Pending))
}

fn still_serves(host: &HostName, chain: &Chain) -> Progress {
    Pending(format!("{host} still has a certificate from {}.", chain.issuer()))
}

fn deleted(title: &str) -> Error {
    Error::new(format!("{title} has been deleted."), AGAIN)
}

fn undone(how: &str) -> Error {
    let fix = "If a GitOps tool manages that object, make the change there. --dry-run prints it.";
    Error::new(format!("Someone has {how} APIServer/cluster."), fix)
}
